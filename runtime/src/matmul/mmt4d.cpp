// The entry point for mmt4d, which is a matmul of operands that are already cut into tiles.
#include "contract/select.h"
#include "matmul/epilogue.h"
#include "matmul/request.h"

namespace tilewright::detail {
namespace {

constexpr const char* kOperation = "mmt4d";

Region region_of_tiles(const char* name, const Tiles& tiles) {
  return region_of(name, tiles.view, size_of(tiles.type));
}

/// Dimensions 0 and 2 are its rows, and 1 and 3 its columns.
Operand operand_of_tiles(const Tiles& tiles) {
  const auto& [data, shape, strides] = tiles.view;
  const auto axis = [&view = tiles.view](int d) {
    if (view.shape[d] * view.shape[d + 2] <= 1) return Axis{1};
    return view.shape[d] == 1 ? Axis{view.strides[d + 2]}
                              : tiled_axis(view.shape[d + 2], view.strides[d], view.strides[d + 2]);
  };
  return {address_of(data), tiles.type, false, axis(0), axis(1)};
}

}  // namespace

Status mmt4d(const MatmulTable& table, const Tiles& lhs, const Tiles& rhs, const Tiles& out,
             const Mmt4dOptions& options, std::size_t* workspace_bytes) noexcept {
  const bool exact_if_integer =
      !is_quantized(rhs.type) || (lhs.type != ElementType::f32 && out.type == ElementType::i32);
  if (rhs.type != table.rhs || !multiplies(lhs.type, rhs.type, out.type) || !exact_if_integer) {
    return Status::error(StatusCode::invalid_argument, "mmt4d: cannot multiply %s by %s into %s",
                         name_of(lhs.type), name_of(rhs.type), name_of(out.type));
  }
  const Region regions[] = {region_of_tiles("lhs", lhs), region_of_tiles("rhs", rhs),
                            region_of_tiles("out", out)};
  const auto& a = lhs.view.shape;
  const auto& b = rhs.view.shape;
  if (a[1] != b[1] || a[3] != b[3]) {
    return Status::error(StatusCode::invalid_argument, "mmt4d: lhs is %s but rhs is %s",
                         ListText(regions[0]).c_str(), ListText(regions[1]).c_str());
  }
  if (out.view.shape != std::array{a[0], b[0], a[2], b[2]}) {
    return Status::error(StatusCode::invalid_argument, "mmt4d: lhs is %s and rhs is %s but out is %s",
                         ListText(regions[0]).c_str(), ListText(regions[1]).c_str(),
                         ListText(regions[2]).c_str());
  }
  Request request(kOperation, table, options.context, purpose_of(workspace_bytes));
  TILEWRIGHT_TRY(request.begin(lhs.type, regions[2]));
  TILEWRIGHT_TRY(request.check_input(regions[0]));
  TILEWRIGHT_TRY(request.check_input(regions[1]));
  if (regions[2].empty()) return request.run(workspace_bytes);

  Contraction& contraction = request.contraction;
  contraction.extent[kM] = a[0] * a[2];
  contraction.extent[kN] = b[0] * b[2];
  contraction.extent[kK] = a[1] * a[3];
  contraction.lhs = operand_of_tiles(lhs);
  contraction.rhs = operand_of_tiles(rhs).transposed();
  // Tiles narrower than the kernels' are quicker to repack than to read.
  contraction.prepacked = true;
  const MatmulRule* rule = select_rule(request.entry->rules, contraction);
  contraction.prepacked = rule != nullptr && b[2] >= request.entry->rules.back().tile[kN];

  request.out = operand_of_tiles(out);
  Epilogue& epilogue = request.begin_epilogue();
  epilogue.combine(contraction, 1, options.accumulate ? 1 : 0);
  epilogue.attach(contraction);
  // Its tiles are laid out for the product as it stands.
  contraction.may_transpose = false;
  TILEWRIGHT_TRY(request.plan());
  return request.run(workspace_bytes);
}

Result<TileShape> preferred_tile(const MatmulTable& table, ElementType lhs) noexcept {
  const MatmulEntry* entry = table.find(lhs);
  if (entry == nullptr) {
    if (multiplies(lhs, table.rhs, table.entries.front().rules.front().sum))
      return no_usable_isa("preferred_tile");
    return Status::error(StatusCode::invalid_argument, "preferred_tile: cannot multiply %s by %s",
                         name_of(lhs), name_of(table.rhs));
  }
  const MatmulRule& rule = entry->rules.back();
  return TileShape{rule.rows[0], rule.tile[kN], rule.tile[kK]};
}

}  // namespace tilewright::detail
