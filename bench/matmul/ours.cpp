// tilewright as an app calls it: the public, checked entry point, with the library's own pool and workspace.
#include <stdexcept>

#include "harness/require.h"
#include "matmul/problem.h"
#include "tilewright/matmul.h"

namespace tilewright::bench {
namespace {

template <class L, class R, class O>
bool add_typed(const Problem& problem, Case& to) {
  const Variant& variant = problem.variant;
  if (variant.lhs != kElementType<L> || variant.rhs != kElementType<R> || variant.out != kElementType<O>) {
    return false;
  }
  detail::OptionsFor<R> options;
  if (variant.is_layer()) {
    options.bias = view(problem.bias.data<const float>(), {problem.n});
    options.activation = variant.activation;
    if constexpr (std::is_integral_v<R>)
      options.rhs_scale = view(problem.scales.data<const float>(), {problem.n});
  }
  const auto lhs = problem.lhs.view<const L>();
  const auto out = problem.out.view<O>();
  const auto add = [&](const char* kernel, const auto& rhs) {
    const Result<std::size_t> workspace = matmul_workspace_bytes(lhs, *rhs, out, options);
    require(workspace.status());
    to.workspace_bytes = *workspace / default_threads();
    to.contenders.push_back({kOurs, Role::ours, kernel, [=] { require(matmul(lhs, *rhs, out, options)); }});
  };
  if (variant.prepacked) {
    Result<PackedRhs<R>> packed = pack_rhs(problem.rhs.view<const R>());
    require(packed.status());
    add("matmul, prepacked", std::make_shared<PackedRhs<R>>(std::move(*packed)));
  } else {
    add("matmul", std::make_shared<View<const R, 2>>(problem.rhs.view<const R>()));
  }
  return true;
}

}  // namespace

void add_tilewright(const Problem& problem, [[maybe_unused]] Case& to) {
#if TILEWRIGHT_BENCH_TYPE_f32
  if (add_typed<float, float, float>(problem, to)) return;
#endif
#if TILEWRIGHT_BENCH_TYPE_f64
  if (add_typed<double, double, double>(problem, to)) return;
#endif
#if TILEWRIGHT_BENCH_TYPE_f16
  if (add_typed<Float16, Float16, float>(problem, to)) return;
#endif
#if TILEWRIGHT_BENCH_TYPE_bf16
  if (add_typed<BFloat16, BFloat16, float>(problem, to) ||
      add_typed<BFloat16, BFloat16, BFloat16>(problem, to) ||
      add_typed<float, BFloat16, float>(problem, to)) {
    return;
  }
#endif
#if TILEWRIGHT_BENCH_TYPE_i8
  using std::int32_t, std::int8_t, std::uint8_t;
  if (add_typed<uint8_t, int8_t, int32_t>(problem, to) || add_typed<int8_t, int8_t, int32_t>(problem, to) ||
      add_typed<uint8_t, int8_t, uint8_t>(problem, to)) {
    return;
  }
#endif
  throw std::runtime_error(std::string("TILEWRIGHT_TYPES leaves out ") + name_of(problem.variant.rhs));
}

}  // namespace tilewright::bench
