// Matrix multiplication. It takes these element types:
//
//   lhs           rhs    summed in   out
//   f32           f32    f32         f32
//   f64           f64    f64         f64
//   f16 or f32    f16    f32         f32 or f16
//   bf16 or f32   bf16   f32         f32 or bf16
//   i8, u8, f32   i8     i32         i32, f32, i8 or u8; with QuantizedOptions
//
// An operand is a matrix, or a batch of matrices whose first dimension is the batch. To use the same input
// for every matrix of out, pass a single matrix, a batch of one, or a batch whose first stride is 0. A view
// of rank 4 has two batch dimensions, as grouped attention heads do, and each of them works in that way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tilewright/matmul_options.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/status.h"

namespace tilewright {

/// The tile sizes of an mmt4d. A tile of the lhs is m x k, one of the rhs is n x k, and one of out is m x n.
struct TileShape {
  /// The rows of a tile of out.
  std::int64_t m = 0;
  /// The columns of a tile of out.
  std::int64_t n = 0;
  /// The extent of the inputs' tiles along the dimension that is summed.
  std::int64_t k = 0;
};

namespace detail {

template <class... Types>
constexpr bool is_one_of(ElementType type, Types... types) {
  return ((type == types) || ...);
}

/// Whether a rhs of this type holds integers that stand for real numbers, and takes QuantizedOptions.
constexpr bool is_quantized(ElementType rhs) {
  enum Options { matmul_options, quantized_options };
#define TILEWRIGHT_ROW(type, options, ...) \
  if (rhs == ElementType::type) return options##_options == quantized_options;
  TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
  return false;
}

/// The table at the top of this file. Sums are stored as they are, narrowed to the rhs's type, or quantized.
constexpr bool multiplies(ElementType lhs, ElementType rhs, ElementType out) {
  using enum ElementType;
  const bool is_converted = is_quantized(rhs) ? is_one_of(out, f32, i8, u8) : out == rhs;
#define TILEWRIGHT_ROW(type, options, sum, ...) \
  if (rhs == (type)) return is_one_of(lhs, __VA_ARGS__) && (out == (sum) || is_converted);
  TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
  return false;
}

template <class L, class R, class O>
concept MatmulTypes = !std::is_const_v<O> && multiplies(kElementType<L>, kElementType<R>, kElementType<O>);

template <class R>
using OptionsFor = std::conditional_t<is_quantized(kElementType<R>), QuantizedOptions, MatmulOptions>;

template <class R>
inline constexpr OptionsFor<R> kDefaultOptions{};

/// A plain or a packed rhs.
struct AnyRhs {
  template <class T, std::size_t Rank>
  AnyRhs(const View<T, Rank>& view) : plain(view) {}
  explicit AnyRhs(const AnyView& view) : plain(view) {}
  explicit AnyRhs(const PackedMatrix& matrix) : packed(&matrix) {}
  template <class T>
  AnyRhs(const PackedRhs<T>& matrix) : packed(&static_cast<const PackedMatrix&>(matrix)) {}

  AnyView plain;
  const PackedMatrix* packed = nullptr;
};

struct Tiles {
  ElementType type;
  View<const void, 4> view;
};

template <class T>
Tiles tiles_of(const View<T, 4>& view) {
  return {kElementType<T>, {view.data, view.shape, view.strides}};
}

// Given `workspace_bytes`, each of these reports the size there and touches no operand.
Status matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
              const MatmulOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Status matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
              const QuantizedOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Status nested_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                     const MatmulOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Status nested_matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                     const QuantizedOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Status mmt4d(const MatmulTable& table, const Tiles& lhs, const Tiles& rhs, const Tiles& out,
             const Mmt4dOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Result<TileShape> preferred_tile(const MatmulTable& table, ElementType lhs) noexcept;

/// Whether an operand has two batch dimensions. An app links the code for those only if one has.
template <std::size_t... Ranks>
inline constexpr bool kIsNested = ((Ranks == 4) || ...);

template <std::size_t... Ranks, class Options>
Status matmul_of_ranks(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                       const Options& options, std::size_t* workspace_bytes = nullptr) noexcept {
  if constexpr (kIsNested<Ranks...>) {
    return nested_matmul(table, lhs, rhs, out, options, workspace_bytes);
  } else {
    return matmul(table, lhs, rhs, out, options, workspace_bytes);
  }
}

inline Result<std::size_t> size_if_ok(const Status& status, const std::size_t& bytes) {
  if (!status.ok()) return status;
  return bytes;
}

}  // namespace detail

/// Multiplies an m x k lhs by a k x n rhs, applies whatever `options` asks for, and stores the m x n result
/// in `out`.
template <class L, class R, class O, std::size_t LhsRank, std::size_t RhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Status matmul(const View<L, LhsRank>& lhs, const View<R, RhsRank>& rhs, const View<O, Rank>& out,
              const detail::OptionsFor<R>& options = detail::kDefaultOptions<R>) noexcept {
  return detail::matmul_of_ranks<LhsRank, RhsRank, Rank>(detail::table_for<R>(), lhs, rhs, out, options);
}

/// The same with a packed rhs, which saves packing it in every call. A row of `out` then has the same bits
/// however many other rows and threads the call has.
template <class L, class R, class O, std::size_t LhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Status matmul(const View<L, LhsRank>& lhs, const PackedRhs<R>& rhs, const View<O, Rank>& out,
              const detail::OptionsFor<R>& options = detail::kDefaultOptions<R>) noexcept {
  return detail::matmul_of_ranks<LhsRank, Rank>(detail::table_for<R>(), lhs, rhs, out, options);
}

/// The size of the workspace that matmul needs for the same arguments, or 0 if it needs none. No operand is
/// touched, so the views may have null data.
template <class L, class R, class O, std::size_t LhsRank, std::size_t RhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Result<std::size_t> matmul_workspace_bytes(const View<L, LhsRank>& lhs, const View<R, RhsRank>& rhs,
                                           const View<O, Rank>& out,
                                           const detail::OptionsFor<R>& options = {}) noexcept {
  std::size_t bytes = 0;
  return detail::size_if_ok(
      detail::matmul_of_ranks<LhsRank, RhsRank, Rank>(detail::table_for<R>(), lhs, rhs, out, options, &bytes),
      bytes);
}

template <class L, class R, class O, std::size_t LhsRank, std::size_t Rank>
  requires detail::MatmulTypes<L, R, O>
Result<std::size_t> matmul_workspace_bytes(const View<L, LhsRank>& lhs, const PackedRhs<R>& rhs,
                                           const View<O, Rank>& out,
                                           const detail::OptionsFor<R>& options = {}) noexcept {
  std::size_t bytes = 0;
  return detail::size_if_ok(
      detail::matmul_of_ranks<LhsRank, Rank>(detail::table_for<R>(), lhs, rhs, out, options, &bytes), bytes);
}

/// A matmul whose operands are all packed into tiles, as in MLIR's linalg.mmt4d. Capitals pick a tile, and
/// lower-case letters pick an element in it:
///
///   out[M, N, m, n] += sum over K and k of lhs[M, K, m, k] * rhs[N, K, n, k]
///
/// Any tile sizes and strides work. With an i8 rhs, the lhs must be i8 or u8, and out must be i32.
template <class L, class R, class O>
  requires detail::MatmulTypes<L, R, O>
Status mmt4d(const View<L, 4>& lhs, const View<R, 4>& rhs, const View<O, 4>& out,
             const Mmt4dOptions& options = {}) noexcept {
  using detail::tiles_of;
  return detail::mmt4d(detail::table_for<R>(), tiles_of(lhs), tiles_of(rhs), tiles_of(out), options);
}

/// The size of the workspace that mmt4d needs for the same arguments. The views may have null data.
template <class L, class R, class O>
  requires detail::MatmulTypes<L, R, O>
Result<std::size_t> mmt4d_workspace_bytes(const View<L, 4>& lhs, const View<R, 4>& rhs, const View<O, 4>& out,
                                          const Mmt4dOptions& options = {}) noexcept {
  using detail::tiles_of;
  std::size_t bytes = 0;
  return detail::size_if_ok(
      detail::mmt4d(detail::table_for<R>(), tiles_of(lhs), tiles_of(rhs), tiles_of(out), options, &bytes),
      bytes);
}

/// The tile sizes with which mmt4d is fastest on this CPU, for an lhs of type L and a rhs of type R.
template <class L, class R = L>
Result<TileShape> preferred_tile() noexcept {
  return detail::preferred_tile(detail::table_for<R>(), kElementType<L>);
}

}  // namespace tilewright
