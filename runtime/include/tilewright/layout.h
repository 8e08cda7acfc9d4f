// Pack, unpack, pad, fill and transpose, with the meanings and the attribute names that MLIR gives them.
//
// Each operand is a View or a DynamicView, with any strides. `source` and `out` have the same element type,
// which may be any trivially copyable type of 1, 2, 4 or 8 bytes. The elements' bits are copied unchanged.
// Only convert_and_pack differs in that. None of these calls needs a workspace.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "tilewright/context.h"
#include "tilewright/dynamic_view.h"
#include "tilewright/element.h"
#include "tilewright/status.h"

namespace tilewright {

/// How to cut a tensor into tiles. The packed tensor has an outer dimension for each of the source's, which
/// counts tiles if that dimension is cut. The dimensions of one tile follow, in the order of inner_dims_pos.
/// docs/layouts.md has examples.
struct Tiling {
  /// The dimensions that are cut into tiles.
  Indices inner_dims_pos = {};
  /// The size of a tile along each of those dimensions.
  Indices inner_tiles = {};
  /// Reorders the outer dimensions: packed dimension j comes from dimension `outer_dims_perm[j]` of the
  /// source. If it is empty, the order stays.
  Indices outer_dims_perm = {};
};

namespace detail {

/// Every kernel and rule for one element size. An app links only the tables that it names.
struct MoveTable;
extern "C" const MoveTable tilewright_move_1, tilewright_move_2, tilewright_move_4, tilewright_move_8;

template <std::size_t Bytes>
const MoveTable& move_table() {
  if constexpr (Bytes == 1) return tilewright_move_1;
  if constexpr (Bytes == 2) return tilewright_move_2;
  if constexpr (Bytes == 4) return tilewright_move_4;
  if constexpr (Bytes == 8) return tilewright_move_8;
}

/// Copies that convert, from the first type to the second.
extern "C" const MoveTable tilewright_convert_f32_f16, tilewright_convert_f32_bf16,
    tilewright_convert_f16_f32, tilewright_convert_f16_bf16, tilewright_convert_bf16_f32,
    tilewright_convert_bf16_f16;

/// Null unless the two differ, and each is f32, f16 or bf16.
constexpr const MoveTable* conversions(ElementType from, ElementType to) {
  using enum ElementType;
  if (from == f32 && to == f16) return &tilewright_convert_f32_f16;
  if (from == f32 && to == bf16) return &tilewright_convert_f32_bf16;
  if (from == f16 && to == f32) return &tilewright_convert_f16_f32;
  if (from == f16 && to == bf16) return &tilewright_convert_f16_bf16;
  if (from == bf16 && to == f32) return &tilewright_convert_bf16_f32;
  if (from == bf16 && to == f16) return &tilewright_convert_bf16_f16;
  return nullptr;
}

constexpr bool is_convertible(ElementType type) {
  return type == ElementType::f32 || type == ElementType::f16 || type == ElementType::bf16;
}

using List = std::span<const std::int64_t>;

/// A borrowed view of any type. With no strides, it is dense.
struct Strided {
  const void* data;
  List shape;
  List strides;
};

/// A borrowed Tiling.
struct TilingLists {
  List positions;
  List tiles;
  List permutation;
};

template <class V>
using ElementOf = std::remove_pointer_t<decltype(V::data)>;

template <class V>
concept Output = !std::is_const_v<ElementOf<V>> && std::is_trivially_copyable_v<ElementOf<V>> &&
                 std::has_single_bit(sizeof(ElementOf<V>)) && sizeof(ElementOf<V>) <= 8;

template <class V, class Out>
concept InputFor = std::is_same_v<const ElementOf<V>, const ElementOf<Out>>;

template <class V>
Strided strided(const V& view) {
  return {view.data, view.shape, view.strides};
}

inline TilingLists lists_of(const Tiling& tiling) {
  return {tiling.inner_dims_pos, tiling.inner_tiles, tiling.outer_dims_perm};
}

// A `value` points to one element, at any alignment. Pack's may be null.
Status pack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
            const void* padding_value, const Context& context,
            const MoveTable* conversions = nullptr) noexcept;
Status unpack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
              const Context& context) noexcept;
Status transpose(const MoveTable& table, const Strided& source, const Strided& out, List permutation,
                 const Context& context) noexcept;
Status pad(const MoveTable& table, const Strided& source, const Strided& out, List low, List high,
           const void* value, const Context& context) noexcept;
Status fill(const MoveTable& table, const Strided& out, const void* value, const Context& context) noexcept;

}  // namespace detail

/// The shape that packing a tensor of `source_shape` gives, with no spare tiles.
Result<Indices> packed_shape(const Indices& source_shape, const Tiling& tiling) noexcept;

/// Whether some tile would hang over the edge of the source, so that pack needs a padding value.
Result<bool> needs_padding(const Indices& source_shape, const Tiling& tiling) noexcept;

/// The shape that padding gives: low + source_shape + high, in each dimension.
Result<Indices> padded_shape(const Indices& source_shape, const Indices& low, const Indices& high) noexcept;

/// Copies `source` into tiles. `out` has the shape that packed_shape gives, or one with spare tiles. Elements
/// beyond the edge of the source get `padding_value`, which may be left out only if there are none.
template <detail::Output Out, detail::InputFor<Out> Source>
Status pack(const Source& source, const Out& out, const Tiling& tiling,
            const std::optional<detail::ElementOf<Out>>& padding_value = std::nullopt,
            const Context& context = {}) noexcept {
  return detail::pack(detail::move_table<sizeof *out.data>(), detail::strided(source), detail::strided(out),
                      detail::lists_of(tiling), padding_value ? &*padding_value : nullptr, context);
}

/// Packs as `pack` does, and converts each element on the way. The elements of `source` and of `out` are each
/// `float`, `Float16` or `BFloat16`. Numbers round to the nearest, with ties to even, and NaN stays NaN.
template <detail::Output Out, class Source>
Status convert_and_pack(const Source& source, const Out& out, const Tiling& tiling,
                        const std::optional<detail::ElementOf<Out>>& padding_value = std::nullopt,
                        const Context& context = {}) noexcept {
  constexpr ElementType kFrom = kElementType<detail::ElementOf<Source>>;
  constexpr ElementType kTo = kElementType<detail::ElementOf<Out>>;
  static_assert(detail::is_convertible(kFrom) && detail::is_convertible(kTo),
                "convert_and_pack takes float, Float16 and BFloat16");
  constexpr const detail::MoveTable* kConversions = detail::conversions(kFrom, kTo);
  return detail::pack(detail::move_table<sizeof *out.data>(), detail::strided(source), detail::strided(out),
                      detail::lists_of(tiling), padding_value ? &*padding_value : nullptr, context,
                      kConversions);
}

/// Undoes a pack: copies the tiles of `source` into the plain tensor `out`. Padding and spare tiles are not
/// read.
template <detail::Output Out, detail::InputFor<Out> Source>
Status unpack(const Source& source, const Out& out, const Tiling& tiling,
              const Context& context = {}) noexcept {
  return detail::unpack(detail::move_table<sizeof *out.data>(), detail::strided(source), detail::strided(out),
                        detail::lists_of(tiling), context);
}

/// Copies `source` with its dimensions reordered: dimension j of `out` is dimension `permutation[j]` of
/// `source`. The permutation {0, 1, ...} makes this a plain copy between any strides.
template <detail::Output Out, detail::InputFor<Out> Source>
Status transpose(const Source& source, const Out& out, const Indices& permutation,
                 const Context& context = {}) noexcept {
  return detail::transpose(detail::move_table<sizeof *out.data>(), detail::strided(source),
                           detail::strided(out), permutation, context);
}

/// Copies `source`, and surrounds it with `value`. Each dimension d gains `low[d]` elements before the source
/// and `high[d]` after it. The source may be empty.
template <detail::Output Out, detail::InputFor<Out> Source>
Status pad(const Source& source, const Out& out, const Indices& low, const Indices& high,
           const detail::ElementOf<Out>& value, const Context& context = {}) noexcept {
  return detail::pad(detail::move_table<sizeof *out.data>(), detail::strided(source), detail::strided(out),
                     low, high, &value, context);
}

/// Stores `value` in every element of `out`.
template <detail::Output Out>
Status fill(const Out& out, const detail::ElementOf<Out>& value, const Context& context = {}) noexcept {
  return detail::fill(detail::move_table<sizeof *out.data>(), detail::strided(out), &value, context);
}

}  // namespace tilewright
