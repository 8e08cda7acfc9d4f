// Prepared calls. Each is one of three kinds of plan, after a pointer to the function that runs it.
#include "tilewright/prepared_matmul.h"

#include <cstdlib>
#include <new>

#include "matmul/direct.h"
#include "matmul/float_call.h"
#include "matmul/kernel_calls.h"
#include "matmul/quantized_call.h"
#include "os/float_state.h"
#include "os/memory.h"

namespace tilewright::detail {
namespace {

/// For a product that takes the short way, in a few calls of kernels.
struct Recorded : Prepared {
  static Status multiply(const Prepared& prepared, const void* lhs, const void* rhs, void* out) noexcept {
    static_cast<const Recorded&>(prepared).calls.replay(address_of(lhs), address_of(rhs), address_of(out));
    return {};
  }

  KernelCalls calls;
};

/// For any other product that takes the short way.
struct Direct : Prepared {
  template <int kBytes>
  static Status multiply(const Prepared& prepared, const void* lhs, const void* rhs, void* out) noexcept {
    run_directly<kBytes>(static_cast<const Direct&>(prepared).product, address_of(lhs), address_of(rhs),
                         address_of(out));
    return {};
  }

  DirectProduct product;
};

/// For a product that needs the walker. `Call` is a FloatCall or a QuantizedCall.
template <class Call>
struct Walked : Prepared {
  Walked(const MatmulTable& table, const typename Call::Options& given)
      : Prepared{multiply}, options(given), call(table, options, Purpose::prepare) {}

  static Status multiply(const Prepared& prepared, const void* lhs, const void* rhs, void* out) noexcept {
    const Call& call = static_cast<const Walked&>(prepared).call;
    const os::RoundingToNearest rounding(call.rounds_to_nearest());
    return call.request.run_at(address_of(lhs), address_of(rhs), address_of(out));
  }

  typename Call::Options options;
  Call call;
};

template <class Plan>
using Owned = std::unique_ptr<Plan, Free>;

/// Null if there is no memory.
template <class Plan, class... Arguments>
Owned<Plan> allocate(const Arguments&... arguments) {
  static_assert(std::is_trivially_destructible_v<Plan>);
  void* memory = os::allocate_lines(sizeof(Plan));
  return Owned<Plan>(memory != nullptr ? new (memory) Plan(arguments...) : nullptr);
}

template <class Plan>
Result<const Prepared*> hand_over(Owned<Plan> plan) {
  if (!plan)
    return Status::error(StatusCode::out_of_memory, "prepare_matmul: cannot allocate %zu bytes",
                         sizeof(Plan));
  return plan.release();
}

template <class Call>
Result<const Prepared*> prepare_walk(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                     const AnyView& out, const typename Call::Options& options) {
  Owned<Walked<Call>> walked = allocate<Walked<Call>>(table, options);
  if (walked) TILEWRIGHT_TRY(walked->call.plan(lhs, rhs, out));
  return hand_over(std::move(walked));
}

template <int kBytes>
Result<const Prepared*> prepare_direct(const DirectProduct& product) {
  Recorded recorded = {{Recorded::multiply}, {}};
  if (recorded.calls.record<kBytes>(product)) return hand_over(allocate<Recorded>(recorded));
  return hand_over(allocate<Direct>(Direct{{Direct::multiply<kBytes>}, product}));
}

Status refuse(const Prepared& /*self*/, const void* /*lhs*/, const void* /*rhs*/, void* /*out*/) noexcept {
  return Status::error(StatusCode::invalid_argument, "matmul: this call has not been prepared");
}

}  // namespace

constinit const Prepared kNotPrepared = {refuse};

Result<const Prepared*> prepare_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                       const AnyView& out, const MatmulOptions& options) noexcept {
  // The long way makes every check, whichever way the calls will take.
  const Result<const Prepared*> walk = prepare_walk<FloatCall>(table, lhs, rhs, out, options);
  DirectProduct product = {};
  if (!walk.ok() || !only_multiplies(options) ||
      !plan_directly(table, lhs, rhs, out, options.beta != 0, options.context, product))
    return walk;
  Free()(*walk);
  return table.rhs == ElementType::f32 ? prepare_direct<4>(product) : prepare_direct<8>(product);
}

Result<const Prepared*> prepare_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                       const AnyView& out, const QuantizedOptions& options) noexcept {
  return prepare_walk<QuantizedCall>(table, lhs, rhs, out, options);
}

}  // namespace tilewright::detail
