// oneDNN's reorder, created outside the timing. It enters with its own name for a layout, and, where the
// tiles divide the shape, with the layout as strides of a tensor of higher rank.
#include "layout/problem.h"

#if TILEWRIGHT_BENCH_ONEDNN

#include <oneapi/dnnl/dnnl.hpp>

namespace tilewright::bench {
namespace {

using dnnl::memory;

void add_reorder(const LayoutProblem& problem, const memory::desc& plain, const memory::desc& packed,
                 void* source, void* out, Case& to) {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const bool packing = problem.operation == Operation::pack;
  const memory from(packing ? plain : packed, engine, source), into(packing ? packed : plain, engine, out);
  const dnnl::reorder::primitive_desc description(from, into);
  const auto run = [primitive = dnnl::reorder(description), stream = dnnl::stream(engine), from, into] {
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, into.get()}};
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive.get(), stream.get(), 2, arguments),
                            "oneDNN's reorder failed");
  };
  to.contenders.push_back({"oneDNN", Role::shown, description.impl_info_str(), run});
}

}  // namespace

void add_onednn_reorders(const LayoutProblem& problem, void* source, void* out, Case& to) {
  // It has no reorder of f64 on a CPU.
  if (problem.operation == Operation::border || problem.type == ElementType::f64) return;
  const memory::data_type type = problem.type == ElementType::f32    ? memory::data_type::f32
                                 : problem.type == ElementType::bf16 ? memory::data_type::bf16
                                                                     : memory::data_type::s8;
  const Extents plain_strides = problem.strides();
  Extents shape, strides;
  for (const std::int64_t dim : problem.permutation) {
    shape.push_back(problem.shape[dim]);
    strides.push_back(plain_strides[dim]);
  }
  const auto add_named = [&](const Extents& tiles, memory::format_tag tag, const Extents& dims,
                             const Extents& steps) {
    if (problem.tiles == tiles) add_reorder(problem, {dims, type, steps}, {dims, type, tag}, source, out, to);
  };
  using enum memory::format_tag;
  add_named({16}, aBcd16b, shape, strides);
  add_named({8, 1}, Ab8a, shape, strides);
  add_named({16, 1}, Abc16a, {shape[0], shape[1], 1}, {strides[0], strides[1], 1});
  add_named({16, 2}, BA16b2a, {shape[1], shape[0]}, {strides[1], strides[0]});
  add_named({16, 4}, BA16b4a, {shape[1], shape[0]}, {strides[1], strides[0]});
  add_named({32, 32}, AB32a32b, shape, strides);

  if (problem.source_bytes() != problem.out_bytes()) return;
  for (std::size_t t = 0; t < problem.tiles.size(); ++t) {
    const auto outer =
        std::ranges::find(problem.permutation, problem.positions[t]) - problem.permutation.begin();
    strides.push_back(strides[outer]);
    strides[outer] *= problem.tiles[t];
  }
  shape = problem.other_shape();
  add_reorder(problem, {shape, type, strides}, {shape, type, Extents()}, source, out, to);
}

}  // namespace tilewright::bench

#else

void tilewright::bench::add_onednn_reorders(const LayoutProblem&, void*, void*, Case&) {}

#endif
