// A matmul that is checked and planned once, and then run many times on other data of the same shapes. That
// saves tens of nanoseconds on a plain product, and hundreds on one with options, so it is for small
// matrices.
#pragma once

#include <memory>

#include "tilewright/matmul.h"

namespace tilewright {
namespace detail {

/// The start of a block from malloc, whose other contents only `run` knows.
struct Prepared {
  Status (*run)(const Prepared& self, const void* lhs, const void* rhs, void* out) noexcept;
};

/// Refuses every call.
extern const Prepared kNotPrepared;

Result<const Prepared*> prepare_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                       const AnyView& out, const MatmulOptions& options) noexcept;
Result<const Prepared*> prepare_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs,
                                       const AnyView& out, const QuantizedOptions& options) noexcept;

inline const void* bytes_of_rhs(const void* elements) { return elements; }
template <class T>
const void* bytes_of_rhs(const PackedRhs<T>* packed) {
  return packed->data();
}

}  // namespace detail

/// What prepare_matmul returns. L and O are the element types of the lhs and of out, and R is that of the
/// rhs, or a PackedRhs. It never changes, so threads may share it unless its context has a workspace. It can
/// be moved but not copied.
template <class L, class R, class O>
class PreparedMatmul {
 public:
  /// Makes one that refuses every call.
  PreparedMatmul() = default;
  /// For the library's use: see prepare_matmul.
  explicit PreparedMatmul(const detail::Prepared* owned) : owned_(owned) {}

  /// Runs the matmul, with the same bits as matmul() gives. Nothing is checked: each pointer must have the
  /// elements that its view had, a packed rhs must have the same layout, and out must overlap no input. It
  /// can fail only if the library cannot allocate a workspace.
  Status operator()(const L* lhs, const R* rhs, O* out) const noexcept {
    const auto& prepared =
        owned_ ? *static_cast<const detail::Prepared*>(owned_.get()) : detail::kNotPrepared;
    return prepared.run(prepared, lhs, detail::bytes_of_rhs(rhs), out);
  }

 private:
  std::unique_ptr<const void, detail::Free> owned_;
};

namespace detail {

template <class L, class R, class O>
Result<PreparedMatmul<std::remove_const_t<L>, R, O>> typed(const Result<const Prepared*>& prepared) {
  if (!prepared.ok()) return prepared.status();
  return PreparedMatmul<std::remove_const_t<L>, R, O>(*prepared);
}

}  // namespace detail

/// Checks the arguments as matmul does, and decides how to run it. It computes nothing, and the three views
/// may have null data. The options are copied, but not the arrays that they point to, such as a bias, which
/// every call reads afresh. A residual or a gate that is out itself stays so when a call has another out.
/// There may be one batch dimension, but not two.
template <class L, class R, class O, std::size_t LhsRank, std::size_t RhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Result<PreparedMatmul<std::remove_const_t<L>, std::remove_const_t<R>, O>> prepare_matmul(
    const View<L, LhsRank>& lhs, const View<R, RhsRank>& rhs, const View<O, Rank>& out,
    const detail::OptionsFor<R>& options = {}) noexcept {
  return detail::typed<L, std::remove_const_t<R>, O>(
      detail::prepare_matmul(detail::table_for<R>(), lhs, rhs, out, options));
}

/// The same with a packed rhs. Each call may have another one with the same layout.
template <class L, class R, class O, std::size_t LhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Result<PreparedMatmul<std::remove_const_t<L>, PackedRhs<R>, O>> prepare_matmul(
    const View<L, LhsRank>& lhs, const PackedRhs<R>& rhs, const View<O, Rank>& out,
    const detail::OptionsFor<R>& options = {}) noexcept {
  return detail::typed<L, PackedRhs<R>, O>(
      detail::prepare_matmul(detail::table_for<R>(), lhs, rhs, out, options));
}

}  // namespace tilewright
