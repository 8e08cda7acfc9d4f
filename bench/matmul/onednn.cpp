// oneDNN: its GEMM functions, and its matmul primitive, which is created outside the timing with its
// scratchpad.
#include "matmul/problem.h"

#if TILEWRIGHT_BENCH_ONEDNN

#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>

namespace tilewright::bench {
namespace {

using dnnl::memory;

memory::data_type type_of(ElementType type) {
  switch (type) {
    case ElementType::f32: return memory::data_type::f32;
    case ElementType::f64: return memory::data_type::f64;
    case ElementType::bf16: return memory::data_type::bf16;
    case ElementType::i8: return memory::data_type::s8;
    case ElementType::u8: return memory::data_type::u8;
    case ElementType::i32: return memory::data_type::s32;
    default: throw std::logic_error("the benchmark does not give oneDNN this type");
  }
}

memory::desc describe(const Matrix& matrix) {
  return {{matrix.rows, matrix.columns},
          type_of(matrix.type),
          memory::dims{matrix.row_stride(), matrix.column_stride()}};
}

dnnl::primitive_attr attributes_of(const Variant& variant) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (!variant.is_layer()) return attributes;
  dnnl::post_ops steps;
  const bool relu = variant.activation == Activation::relu;
  steps.append_eltwise(relu ? dnnl::algorithm::eltwise_relu : dnnl::algorithm::eltwise_gelu_erf, 0, 0);
  attributes.set_post_ops(steps);
  if (variant.rhs == ElementType::i8) attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 1 << 1);
  return attributes;
}

void add_primitive(const Problem& problem, Case& to) {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const Variant& variant = problem.variant;
  const memory::desc any_layout({problem.k, problem.n}, type_of(variant.rhs), memory::format_tag::any);
  const dnnl::matmul::primitive_desc description(
      engine, describe(problem.lhs), variant.prepacked ? any_layout : describe(problem.rhs),
      variant.is_layer() ? describe(problem.bias) : memory::desc(), describe(problem.out),
      attributes_of(variant), /*allow_empty=*/true);
  // The reference implementation is there for testing, and would take minutes.
  if (!description || std::string_view(description.impl_info_str()).starts_with("ref")) return;

  dnnl::stream stream(engine);
  const auto wrap = [](const Matrix& matrix) { return memory(describe(matrix), engine, matrix.data()); };
  memory weights = wrap(problem.rhs);
  if (variant.prepacked) {
    memory packed(description.weights_desc(), engine);
    dnnl::reorder(weights, packed).execute(stream, weights, packed);
    stream.wait();
    weights = packed;
  }
  std::vector<std::pair<int, memory>> operands = {
      {DNNL_ARG_SRC, wrap(problem.lhs)},
      {DNNL_ARG_WEIGHTS, weights},
      {DNNL_ARG_DST, wrap(problem.out)},
      {DNNL_ARG_SCRATCHPAD, memory(description.scratchpad_desc(), engine)}};
  if (variant.is_layer()) operands.emplace_back(DNNL_ARG_BIAS, wrap(problem.bias));
  if (variant.is_layer() && variant.rhs == ElementType::i8) {
    const memory::desc vector({problem.n}, memory::data_type::f32, memory::format_tag::a);
    operands.emplace_back(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                          memory(vector, engine, problem.scales.data()));
  }
  // The C entry point, because the C++ one builds this list again on each call.
  std::vector<dnnl_exec_arg_t> arguments;
  arguments.reserve(operands.size());
  for (const auto& [role, operand] : operands) arguments.push_back({role, operand.get()});
  const auto run = [primitive = dnnl::matmul(description), stream, operands, arguments] {
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive.get(), stream.get(),
                                                   static_cast<int>(arguments.size()), arguments.data()),
                            "oneDNN's matmul failed");
  };
  to.contenders.push_back({"oneDNN", Role::peer, description.impl_info_str(), run});
}

void add_gemm(const Problem& p, Case& to) {
  const char trans_a = p.lhs.transposed ? 'T' : 'N';
  const char trans_b = p.rhs.transposed ? 'T' : 'N';
  const auto add = [&](const char* kernel, auto call) {
    const auto run = [call] { dnnl::error::wrap_c_api(call(), "oneDNN's GEMM failed"); };
    to.contenders.push_back({"oneDNN-gemm", Role::peer, kernel, run});
  };
  const auto integer_call = [&](auto* gemm, const auto* lhs) {
    return [=, &p] {
      const std::int32_t offset = 0;
      return gemm(trans_a, trans_b, 'F', p.m, p.n, p.k, 1, lhs, p.lhs.leading, 0, p.rhs.data<std::int8_t>(),
                  p.rhs.leading, 0, 0, p.out.data<std::int32_t>(), p.out.leading, &offset);
    };
  };
  if (p.lhs.type == ElementType::u8)
    add("u8s8s32", integer_call(dnnl_gemm_u8s8s32, p.lhs.data<std::uint8_t>()));
  if (p.lhs.type == ElementType::i8)
    add("s8s8s32", integer_call(dnnl_gemm_s8s8s32, p.lhs.data<std::int8_t>()));
  if (p.rhs.type == ElementType::f32) {
    add("sgemm", [=, &p] {
      return dnnl_sgemm(trans_a, trans_b, p.m, p.n, p.k, 1, p.lhs.data<float>(), p.lhs.leading,
                        p.rhs.data<float>(), p.rhs.leading, 0, p.out.data<float>(), p.out.leading);
    });
  }
}

}  // namespace

void add_onednn(const Problem& problem, const Session& session, Case& to) {
  if (session.wants_contender("oneDNN")) add_primitive(problem, to);
  if (!problem.variant.is_layer()) add_gemm(problem, to);
}

}  // namespace tilewright::bench

#else

void tilewright::bench::add_onednn(const Problem&, const Session&, Case&) {}

#endif
