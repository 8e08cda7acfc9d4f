// The suites that time the stock library's matmul.
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "matmul/problem.h"

namespace tilewright::bench {
namespace {

using enum ElementType;

enum class Shapes { all, of_models };

/// Models have no layers like these. A group of any other name, from the user's own file, is kept.
bool is_synthetic(const Shape& shape) {
  return shape.group == "small" || shape.group == "square" || shape.group == "ragged";
}

Suite against_peers(const std::string& name, const std::string& title, const Variant& variant, Shapes shapes,
                    const std::vector<Conditions>& runs = every_condition()) {
  const auto run = [=](Session& session) {
    for (const Shape& shape : session.shapes()) {
      if (shapes == Shapes::of_models && is_synthetic(shape)) continue;
      measure_beside_peers(Problem(shape, variant), session);
    }
  };
  Suite suite{name, title, variant.rhs == i8 ? "GOP/s" : "GFLOP/s", {kOurs, "oneDNN"}, run};
  if (!variant.is_layer()) suite.columns = all_matmul_columns();
  suite.peak = variant.rhs == f32    ? Peak::f32
               : variant.rhs == f64  ? Peak::f64
               : variant.rhs == bf16 ? Peak::bf16
                                     : Peak::int8;
  suite.runs = runs;
  suite.amx_matters = variant.rhs == bf16 || variant.rhs == i8;
  return suite;
}

/// One of our calls beside another of ours that stands as the peer, each on its own problem.
Case pair_up(Case first, Case second, const std::string& second_name) {
  Contender other = second.contenders.front();
  other.name = second_name;
  other.role = Role::peer;
  first.contenders.push_back(other);
  first.clear = [a = first.clear, b = second.clear] {
    a();
    b();
  };
  first.check = [a = first.check, b = second.check](const Contender& contender) {
    return contender.role == Role::ours ? a(contender) : b(contender);
  };
  return first;
}

/// Our call on several packed copies of the rhs in a row, as in a model's layers.
Case layers_of(const Problem& problem, std::int64_t copies) {
  Case layers = problem.to_case();
  for (std::int64_t i = 0; i < copies; ++i) add_tilewright(problem, layers);
  const auto run = [all = layers.contenders] {
    for (const Contender& layer : all) layer.run();
  };
  layers.contenders.resize(1);
  layers.contenders.front().run = run;
  layers.work *= static_cast<double>(copies);
  return layers;
}

void run_bf16_weights(Session& session) {
  const std::int64_t beyond_cache = std::max<std::int64_t>(3 * sysconf(_SC_LEVEL3_CACHE_SIZE), 128 << 20);
  for (const Shape& shape : session.shapes()) {
    if (shape.m != 1) continue;
    const Problem narrow(shape, {.rhs = bf16, .prepacked = true});
    const Problem wide(shape, {.prepacked = true});
    const std::int64_t copies = beyond_cache / std::max<std::int64_t>(narrow.rhs.bytes(), 1 << 16) + 1;
    session.measure(pair_up(layers_of(narrow, copies), layers_of(wide, copies), "f32 weights"));
  }
}

void run_aliasing(Session& session) {
  for (const Shape& shape : session.shapes()) {
    if (std::max(shape.n, shape.k) > 1024) continue;
    const Problem aliased(shape, {.leading = [](std::int64_t) -> std::int64_t { return 1024; }});
    const Problem spread(shape, {.leading = [](std::int64_t) -> std::int64_t { return 1040; }});
    session.measure(pair_up(layers_of(aliased, 1), layers_of(spread, 1), "stride 1040"));
  }
}

std::int64_t power_of_two(std::int64_t length) { return std::bit_ceil(static_cast<std::uint64_t>(length)); }

std::vector<Suite> matmul_suites() {
  std::vector<Suite> all = {
      against_peers("f32", "f32 matmul", {}, Shapes::all),
      against_peers("f32-prepacked", "f32, rhs prepacked where a library can", {.prepacked = true},
                    Shapes::all),
      against_peers("f32-lhs-t", "f32, lhs transposed", {.transpose_lhs = true}, Shapes::all),
      against_peers("f32-rhs-t", "f32, rhs transposed", {.transpose_rhs = true}, Shapes::all),
      against_peers("f32-pow2", "f32, leading dimensions rounded up to powers of two",
                    {.leading = power_of_two}, Shapes::all, {{}}),
      {"f32-aliasing",
       "f32, row strides of 1024 against our own with 1040",
       "GFLOP/s",
       {kOurs, "stride 1040"},
       run_aliasing,
       Peak::f32},
  };
  const std::pair<std::string, Variant> types[] = {{"f64", {f64, f64, f64}},
                                                   {"bf16", {bf16, bf16, f32}},
                                                   {"u8i8", {u8, i8, i32}},
                                                   {"i8i8", {i8, i8, i32}}};
  for (auto [name, variant] : types) {
    const std::string title =
        std::string(name_of(variant.lhs)) + " x " + name_of(variant.rhs) + " into " + name_of(variant.out);
    all.push_back(against_peers(name, title, variant, Shapes::of_models));
    variant.prepacked = true;
    all.push_back(against_peers(name + "-prepacked", title + ", rhs prepacked where a library can", variant,
                                Shapes::of_models));
  }
  const auto add_layer = [&](const char* name, const char* title, Variant variant, Activation activation) {
    variant.prepacked = true;
    variant.activation = activation;
    all.push_back(against_peers(name, title, variant, Shapes::of_models));
  };
  add_layer("layer-f32", "prepacked f32 with bias and GELU, fused", {}, Activation::gelu_erf);
  add_layer("layer-f32-relu", "prepacked f32 with bias and ReLU, fused", {}, Activation::relu);
  add_layer("layer-bf16", "prepacked bf16 with bias and GELU into bf16, fused", {bf16, bf16, bf16},
            Activation::gelu_erf);
  add_layer("layer-int8", "prepacked u8 x i8 with column scales, bias and ReLU into u8, fused", {u8, i8, u8},
            Activation::relu);
  all.push_back({"bf16-weights",
                 "M = 1, bf16 weights against our f32 weights, both beyond the cache",
                 "GFLOP/s",
                 {kOurs, "f32 weights"},
                 run_bf16_weights});
  return all;
}

const bool kAdded = add_suites(matmul_suites());

}  // namespace

void measure_beside_peers(const Problem& problem, Session& session) {
  Case measured = problem.to_case();
  add_tilewright(problem, measured);
  add_blas_libraries(problem, session, measured);
  add_onednn(problem, session, measured);
  add_libxsmm(problem, measured);
  session.measure(std::move(measured));
}

std::vector<std::string> all_matmul_columns() {
  return {kOurs, "OpenBLAS", "BLIS", "MKL", "oneDNN", "oneDNN-gemm", "libxsmm"};
}

}  // namespace tilewright::bench
