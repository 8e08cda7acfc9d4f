#include "program/graph/layout_rules.h"

#include <algorithm>

#include "contract/shape_rules.h"

namespace tilewright::gen {

std::string layout_fault(const Check& check) {
  using namespace detail;
  std::vector<std::int64_t> values;
  for (const Scalar size : check.sizes) {
    // The least integer means "unknown" to the rules, and its neighbour is just as invalid.
    values.push_back(size->is_constant() ? std::max(size->value, kDynamic + 1) : kDynamic);
  }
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
  const TilingLists tiling = {positions, sizes.subspan(check.rank, check.tile_count), permutation};
  const List packed = sizes.subspan(check.rank + check.tile_count);
  const Status status = check.kind == Check::Kind::pack
                            ? check_pack_shapes(plain, tiling, packed, check.has_padding, Sizes::partly_known)
                            : check_unpack_shapes(plain, tiling, packed, Sizes::partly_known);
  return status.message();
}

}  // namespace tilewright::gen
