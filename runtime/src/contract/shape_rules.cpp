#include "contract/shape_rules.h"

#include <algorithm>

#include "support/region.h"

namespace tilewright::detail {
namespace {

constexpr StatusCode kInvalid = StatusCode::invalid_argument;

int count_of(List list) { return static_cast<int>(std::min<std::size_t>(list.size(), 1 << 30)); }

[[gnu::cold]] ListText shape_text(List shape) { return {shape.data(), count_of(shape)}; }
[[gnu::cold]] ListText list_text(List list) { return {list.data(), count_of(list), ", "}; }

bool all_at_least(List list, int64_t least, Sizes sizes) {
  for (const int64_t value : list) {
    if (value < least && (value != kDynamic || sizes == Sizes::known)) return false;
  }
  return true;
}

bool may_equal(List a, List b) {
  return std::ranges::equal(a, b,
                            [](int64_t x, int64_t y) { return x == y || x == kDynamic || y == kDynamic; });
}

/// What stops `dims` from being distinct dimensions of a tensor of `rank`, or null.
const char* fault_in_dims(List dims, int rank) {
  unsigned seen = 0;
  for (const int64_t dim : dims) {
    if (dim < 0 || dim >= rank) return "has a position that is out of range for";
    if ((seen >> dim & 1) != 0) return "repeats a dimension of";
    seen |= 1U << dim;
  }
  return nullptr;
}

const char* fault_in_permutation(List dims, int rank) {
  const bool valid = count_of(dims) == rank && fault_in_dims(dims, rank) == nullptr;
  return valid ? nullptr : "is not a permutation of the dimensions of";
}

[[gnu::cold]] Status refuse_attribute(const char* operation, const char* attribute, List values,
                                      const char* fault, List shape) {
  return Status::error(kInvalid, "%s: %s = [%s] %s the shape %s", operation, attribute,
                       list_text(values).c_str(), fault, shape_text(shape).c_str());
}

int64_t tile_of(const TilingLists& tiling, int dim) {
  const int index = tile_index_of(tiling, dim);
  return index < 0 ? 1 : tiling.tiles[index];
}

Status check_packed_shape(const char* operation, List plain, const TilingLists& tiling, List packed,
                          Sizes sizes) {
  int64_t least[kMaxRank];
  TILEWRIGHT_TRY(infer_packed_shape(operation, plain, tiling, least, sizes));
  const std::size_t rank = plain.size() + tiling.tiles.size();
  if (packed.size() != rank) {
    return Status::error(kInvalid,
                         "%s: the packed shape %s has rank %zu, but %s with inner_tiles = [%s] has rank %zu",
                         operation, shape_text(packed).c_str(), packed.size(), shape_text(plain).c_str(),
                         list_text(tiling.tiles).c_str(), rank);
  }
  TILEWRIGHT_TRY(check_shape(operation, "the packed shape", packed, sizes));
  if (!may_equal(packed.subspan(plain.size()), tiling.tiles)) {
    return Status::error(kInvalid,
                         "%s: the packed shape %s does not end with inner_tiles = [%s]; %s packs into %s",
                         operation, shape_text(packed).c_str(), list_text(tiling.tiles).c_str(),
                         shape_text(plain).c_str(), shape_text({least, rank}).c_str());
  }
  for (std::size_t d = 0; d < plain.size(); ++d) {
    if (packed[d] == kDynamic || packed[d] >= least[d]) continue;
    return Status::error(kInvalid,
                         "%s: the packed shape %s is too small: %s with inner_tiles = [%s] needs at least %s",
                         operation, shape_text(packed).c_str(), shape_text(plain).c_str(),
                         list_text(tiling.tiles).c_str(), shape_text({least, rank}).c_str());
  }
  return {};
}

}  // namespace

Status check_shape(const char* operation, const char* name, List shape, Sizes sizes) {
  if (shape.size() > kMaxRank) {
    return Status::error(kInvalid, "%s: %s has more than %d dimensions", operation, name, kMaxRank);
  }
  if (all_at_least(shape, 0, sizes)) return {};
  return Status::error(kInvalid, "%s: %s is %s but an extent is negative", operation, name,
                       shape_text(shape).c_str());
}

Status infer_packed_shape(const char* operation, List plain, const TilingLists& tiling, int64_t* packed,
                          Sizes sizes) {
  TILEWRIGHT_TRY(check_shape(operation, "the unpacked shape", plain, sizes));
  const auto& [positions, tiles, permutation] = tiling;
  const int rank = count_of(plain);
  if (!all_at_least(tiles, 1, sizes)) {
    return refuse_attribute(operation, "inner_tiles", tiles, "has a tile that is not positive, for", plain);
  }
  if (count_of(tiles) > rank) {
    return refuse_attribute(operation, "inner_tiles", tiles, "has more tiles than the rank of", plain);
  }
  if (positions.size() != tiles.size()) {
    return Status::error(
        kInvalid, "%s: inner_dims_pos = [%s] and inner_tiles = [%s] differ in length, for the shape %s",
        operation, list_text(positions).c_str(), list_text(tiles).c_str(), shape_text(plain).c_str());
  }
  if (const char* fault = fault_in_dims(positions, rank)) {
    return refuse_attribute(operation, "inner_dims_pos", positions, fault, plain);
  }
  if (const char* fault = permutation.empty() ? nullptr : fault_in_permutation(permutation, rank)) {
    return refuse_attribute(operation, "outer_dims_perm", permutation, fault, plain);
  }
  if (rank + count_of(tiles) > kMaxRank) {
    return Status::error(kInvalid, "%s: %s with inner_tiles = [%s] would have more than %d dimensions",
                         operation, shape_text(plain).c_str(), list_text(tiles).c_str(), kMaxRank);
  }
  for (int outer = 0; outer < rank; ++outer) {
    const int dim = plain_dim_of(tiling, outer);
    const int64_t tile = tile_of(tiling, dim);
    packed[outer] = plain[dim] == kDynamic || tile == kDynamic ? kDynamic : ceil_div(plain[dim], tile);
  }
  for (int i = 0; i < count_of(tiles); ++i) packed[rank + i] = tiles[i];
  return {};
}

Padding padding_of(List plain, const TilingLists& tiling, List packed) {
  Padding padding = Padding::not_needed;
  for (int outer = 0; outer < count_of(plain); ++outer) {
    const int dim = plain_dim_of(tiling, outer);
    const int64_t tile = tile_of(tiling, dim);
    if (packed[outer] == 0) return Padding::not_needed;
    Padding here = Padding::unknown;
    if (plain[dim] != kDynamic && tile != kDynamic) {
      const bool spare = packed[outer] != kDynamic && packed[outer] > plain[dim] / tile;
      if (spare || plain[dim] % tile != 0) {
        here = Padding::needed;
      } else if (packed[outer] != kDynamic) {
        here = Padding::not_needed;
      }
    } else if (plain[dim] != kDynamic && packed[outer] != kDynamic && plain[dim] % packed[outer] != 0) {
      here = Padding::needed;  // whatever the tile turns out to be
    }
    padding = std::max(padding, here);
  }
  return padding;
}

Status check_pack_shapes(List plain, const TilingLists& tiling, List packed, bool has_padding_value,
                         Sizes sizes) {
  TILEWRIGHT_TRY(check_packed_shape("pack", plain, tiling, packed, sizes));
  if (has_padding_value || padding_of(plain, tiling, packed) != Padding::needed) return {};
  return Status::error(
      kInvalid, "pack: padding_value is needed: %s with inner_tiles = [%s] does not fill the packed shape %s",
      shape_text(plain).c_str(), list_text(tiling.tiles).c_str(), shape_text(packed).c_str());
}

Status check_unpack_shapes(List plain, const TilingLists& tiling, List packed, Sizes sizes) {
  return check_packed_shape("unpack", plain, tiling, packed, sizes);
}

Status infer_padded_shape(List source, List low, List high, int64_t* padded, Sizes sizes) {
  TILEWRIGHT_TRY(check_shape("pad", "source", source, sizes));
  const auto check_amounts = [&](const char* name, List amounts) -> Status {
    if (amounts.size() != source.size()) {
      return refuse_attribute("pad", name, amounts, "does not have one amount for each dimension of", source);
    }
    if (all_at_least(amounts, 0, sizes)) return {};
    return refuse_attribute("pad", name, amounts, "has a negative amount, for", source);
  };
  TILEWRIGHT_TRY(check_amounts("low", low));
  TILEWRIGHT_TRY(check_amounts("high", high));
  for (std::size_t d = 0; d < source.size(); ++d) {
    if (source[d] == kDynamic || low[d] == kDynamic || high[d] == kDynamic) {
      padded[d] = kDynamic;
    } else if (__builtin_add_overflow(low[d], source[d], &padded[d]) ||
               __builtin_add_overflow(padded[d], high[d], &padded[d])) {
      return Status::error(kInvalid, "pad: %s with low = [%s] and high = [%s] is too large for any memory",
                           shape_text(source).c_str(), list_text(low).c_str(), list_text(high).c_str());
    }
  }
  return {};
}

Status check_pad_shapes(List source, List low, List high, List out, Sizes sizes) {
  int64_t extents[kMaxRank];
  TILEWRIGHT_TRY(infer_padded_shape(source, low, high, extents, sizes));
  TILEWRIGHT_TRY(check_shape("pad", "out", out, sizes));
  const List padded(extents, source.size());
  if (may_equal(padded, out)) return {};
  return Status::error(kInvalid, "pad: out is %s but %s with low = [%s] and high = [%s] is %s",
                       shape_text(out).c_str(), shape_text(source).c_str(), list_text(low).c_str(),
                       list_text(high).c_str(), shape_text(padded).c_str());
}

Status check_transpose_shapes(List source, List permutation, List out, Sizes sizes) {
  TILEWRIGHT_TRY(check_shape("transpose", "source", source, sizes));
  TILEWRIGHT_TRY(check_shape("transpose", "out", out, sizes));
  if (const char* fault = fault_in_permutation(permutation, count_of(source))) {
    return refuse_attribute("transpose", "permutation", permutation, fault, source);
  }
  int64_t extents[kMaxRank];
  for (std::size_t d = 0; d < source.size(); ++d) extents[d] = source[permutation[d]];
  const List transposed(extents, source.size());
  if (may_equal(transposed, out)) return {};
  return Status::error(kInvalid, "transpose: out is %s but %s with permutation = [%s] is %s",
                       shape_text(out).c_str(), shape_text(source).c_str(), list_text(permutation).c_str(),
                       shape_text(transposed).c_str());
}

}  // namespace tilewright::detail

namespace tilewright {

Result<Indices> packed_shape(const Indices& source_shape, const Tiling& tiling) noexcept {
  std::int64_t extents[kMaxRank];
  TILEWRIGHT_TRY(detail::infer_packed_shape("packed_shape", source_shape, detail::lists_of(tiling), extents));
  return Indices(detail::List(extents, source_shape.size() + tiling.inner_tiles.size()));
}

Result<bool> needs_padding(const Indices& source_shape, const Tiling& tiling) noexcept {
  std::int64_t extents[kMaxRank];
  const detail::TilingLists lists = detail::lists_of(tiling);
  TILEWRIGHT_TRY(detail::infer_packed_shape("needs_padding", source_shape, lists, extents));
  return detail::padding_of(source_shape, lists, extents) == detail::Padding::needed;
}

Result<Indices> padded_shape(const Indices& source_shape, const Indices& low, const Indices& high) noexcept {
  std::int64_t extents[kMaxRank];
  TILEWRIGHT_TRY(detail::infer_padded_shape(source_shape, low, high, extents));
  return Indices(detail::List(extents, source_shape.size()));
}

}  // namespace tilewright
