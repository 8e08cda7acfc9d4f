#include "program/schedule/packing.h"

#include <algorithm>

#include "contract/plan.h"
#include "program/graph/patterns.h"
#include "program/limits.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;

// Packs the operands of one contraction. The innermost loop of each role is cut: it keeps its number and
// counts tiles, and a new loop runs within a tile.
class ContractionPacker {
 public:
  ContractionPacker(Rewriter& rewriter, const Node& node, const detail::MatmulRule& rule, int number)
      : rewriter_(rewriter), node_(node), rule_(rule), packed_(*node.as<node::Contraction>()) {
    const LoopRoles roles = roles_of(packed_);
    // Each role's loop must index both of its operands. Padding only one would multiply zeros by the other.
    const std::tuple<const Dims&, int, int> operands[] = {{roles.m, 0, 2}, {roles.n, 1, 2}, {roles.k, 0, 1}};
    for (const detail::Loop role : {kM, kN, kK}) {
      const auto& [loops, first, second] = operands[role];
      if (loops.empty() || std::ranges::count(packed_.maps[first], loops.back()) != 1 ||
          std::ranges::count(packed_.maps[second], loops.back()) != 1) {
        continue;
      }
      outer_[role] = loops.back();
      inner_[role] = static_cast<int>(packed_.loops.size());
      packed_.loops.push_back(rewriter.scalars().size(rule.tile[role]));
      packed_.loops[outer_[role]] =
          rewriter.scalars().ceil_div(packed_.loops[outer_[role]], packed_.loops.back());
    }
    packed_.rule = number;
  }

  Tensor pack() {
    Tiling tiling;
    const Tensor lhs = pack_operand(0, kM, kK, rule_.lhs.order, tiling);
    const Tensor rhs = pack_operand(1, kK, kN, rule_.rhs.order, tiling);
    const Tensor out = pack_operand(2, kM, kN, rule_.out.order, tiling);
    const Tensor sums = rewriter_.add({packed_, node_.type, out->shape, {lhs, rhs, out}, node_.origin});
    if (tiling.inner_dims_pos.empty()) return sums;
    return rewriter_.add({node::Unpack{tiling}, node_.type, node_.shape, {sums}, {node_.origin.at}});
  }

 private:
  Tensor pack_operand(int number, detail::Loop rows, detail::Loop columns, detail::TileOrder order,
                      Tiling& tiling) {
    const Tensor source = node_.inputs[number];
    const IndexingMap map = packed_.maps[number];
    const auto cut_roles = [&](bool by_columns) {
      std::vector<detail::Loop> roles = {by_columns ? columns : rows, by_columns ? rows : columns};
      std::erase_if(roles, [&](detail::Loop role) { return outer_[role] < 0; });
      return roles;
    };
    tiling = {{}, identity_dims(source->rank())};
    for (const detail::Loop role : cut_roles(order.column_major_tiles)) {
      std::erase(tiling.outer_dims_perm, position_of(map, outer_[role]));
      tiling.outer_dims_perm.push_back(position_of(map, outer_[role]));
    }
    packed_.maps[number] = pick(map, tiling.outer_dims_perm);
    Shape tiles;
    Dims unread;
    for (const detail::Loop role : cut_roles(order.column_major_inside)) {
      tiling.inner_dims_pos.push_back(position_of(map, outer_[role]));
      tiles.push_back(packed_.loops[inner_[role]]);
      packed_.maps[number].push_back(inner_[role]);
      // Padding along m or n only reaches sums that the unpack drops.
      if (role != kK) unread.push_back(tiling.inner_dims_pos.back());
    }
    if (tiles.empty()) return source;
    Node pack = make_pack(rewriter_.scalars(), source, tiling, tiles, {node_.origin.at});
    std::get<node::Pack>(pack.op).unread_padding = unread;
    return rewriter_.add(std::move(pack));
  }

  Rewriter& rewriter_;
  const Node& node_;
  const detail::MatmulRule& rule_;
  node::Contraction packed_;
  int outer_[3] = {-1, -1, -1};  // by role; -1 if it is not cut
  int inner_[3] = {-1, -1, -1};
};

Tensor pack_contraction(Rewriter& rewriter, const Node& node, Rules& rules) {
  const auto* op = node.as<node::Contraction>();
  if (!op || op->rule >= 0 || node.inputs[1]->as<node::Blocks>()) return nullptr;
  const LoopRoles roles = roles_of(*op);
  const bool is_packed = roles.m.size() > 1 && roles.n.size() > 1 && roles.k.size() > 1;
  const bool is_empty = is_statically_empty(op->loops);
  const bool has_room =
      op->loops.size() + 3 <= kMaxTensorRank &&
      std::ranges::all_of(node.inputs, [](Tensor input) { return input->rank() + 2 <= kMaxTensorRank; });
  if (is_packed || is_empty || !has_room) return nullptr;
  const StaticExtents extents = static_role_extents(*op);
  const std::vector<Rules::Candidate> candidates = rules.candidates(node, extents);
  if (candidates.empty() || !candidates[0].is_sure) return nullptr;
  // An untiled loop becomes one tile, so it is the loop that is cut whose extent counts.
  StaticExtents cut = {1, 1, 1};
  for (const auto& [role, loops] : {std::pair{kM, &roles.m}, {kN, &roles.n}, {kK, &roles.k}}) {
    if (loops->empty()) continue;
    const Scalar extent = op->loops[loops->back()];
    cut[role] = extent->is_constant() ? std::optional(extent->value) : std::nullopt;
  }
  const MatmulKeys& keys = rules.schedule.matmuls[candidates[0].number];
  const auto is_whole = [](const MatmulKeys::Operand& operand) {
    return operand.pack == detail::PackLevel::whole;
  };
  const MatmulSchedule schedule =
      rules.for_types(matmul_types(node)).resolve(keys, is_whole(keys.out) ? cut : extents);
  if (!is_whole(schedule.keys.lhs) || !is_whole(schedule.keys.rhs) || !is_whole(schedule.keys.out))
    return nullptr;
  return ContractionPacker(rewriter, node, schedule.rule, candidates[0].number).pack();
}

}  // namespace

StaticExtents static_role_extents(const node::Contraction& contraction) {
  const LoopRoles roles = roles_of(contraction);
  const auto extent = [&](const Dims& loops) -> std::optional<std::int64_t> {
    std::int64_t product = 1;
    for (const Scalar size : pick(contraction.loops, loops)) {
      if (!size->is_constant()) return std::nullopt;
      product = detail::times_bytes(product, size->value);
    }
    return product;
  };
  return {extent(roles.m), extent(roles.n), extent(roles.k)};
}

std::vector<FiredRewrite> pack_contractions(Graph& graph, Rules& rules) {
  if (rules.schedule.matmuls.empty()) return {};
  std::vector<Rewrite> steps(all_rewrites().begin(), all_rewrites().end());
  steps.push_back({0, "pack-contraction", [&](Rewriter& rewriter, const Node& node) {
                     return pack_contraction(rewriter, node, rules);
                   }});
  return Rewriter(graph, steps).run();
}

}  // namespace tilewright::gen
