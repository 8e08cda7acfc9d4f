#include "program/graph/layout_rules.h"

#include <algorithm>

#include "contract/shape_rules.h"

namespace tilewright::gen {
namespace {

// As the rules take them.
std::vector<std::int64_t> partly_known(const Shape& sizes) {
  using detail::kDynamic;
  std::vector<std::int64_t> values;
  for (const Scalar size : sizes) {
    // The least integer means "unknown" to the rules, and its neighbour is just as invalid.
    values.push_back(size->is_constant() ? std::max(size->value, kDynamic + 1) : kDynamic);
  }
  return values;
}

}  // namespace

std::string amounts_fault(const Shape& source, const Shape& low, const Shape& high) {
  std::int64_t padded[kMaxRank];
  return detail::infer_padded_shape(partly_known(source), partly_known(low), partly_known(high), padded,
                                    detail::Sizes::partly_known)
      .message();
}

std::string tiling_fault(const Shape& source, const Tiling& tiling, const Shape& tiles) {
  std::int64_t packed[kMaxRank];
  return detail::infer_packed_shape(
             "pack", partly_known(source),
             {widened(tiling.inner_dims_pos), partly_known(tiles), widened(tiling.outer_dims_perm)}, packed,
             detail::Sizes::partly_known)
      .message();
}

std::string transpose_fault(const Shape& source, const Dims& permutation) {
  const std::vector<std::int64_t> any_shape(source.size(), detail::kDynamic);
  return detail::check_transpose_shapes(partly_known(source), widened(permutation), any_shape,
                                        detail::Sizes::partly_known)
      .message();
}

std::string layout_fault(const Check& check) {
  using namespace detail;
  const std::vector<std::int64_t> values = partly_known(check.sizes);
  const List sizes = values;
  if (check.kind == Check::Kind::pad) {
    const std::size_t rank = sizes.size() / 4;
    return check_pad_shapes(sizes.first(rank), sizes.subspan(rank, rank), sizes.subspan(2 * rank, rank),
                            sizes.last(rank), Sizes::partly_known)
        .message();
  }
  const std::vector<std::int64_t> positions = widened(check.tiling.inner_dims_pos);
  const std::vector<std::int64_t> permutation = widened(check.tiling.outer_dims_perm);
  const List plain = sizes.first(check.rank);
  const List packed = sizes.subspan(check.rank + check.tile_count);
  // The packed shape ends with the tiles, so it may know one that is dynamic.
  std::vector<std::int64_t> tiles(sizes.begin() + check.rank, sizes.begin() + check.rank + check.tile_count);
  for (std::size_t i = 0; i < tiles.size() && packed.size() == plain.size() + tiles.size(); ++i) {
    if (tiles[i] == kDynamic) tiles[i] = packed[plain.size() + i];
  }
  const TilingLists tiling = {positions, tiles, permutation};
  const Status status = check.kind == Check::Kind::pack
                            ? check_pack_shapes(plain, tiling, packed, check.has_padding, Sizes::partly_known)
                            : check_unpack_shapes(plain, tiling, packed, Sizes::partly_known);
  return status.message();
}

}  // namespace tilewright::gen
