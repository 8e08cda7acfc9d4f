// Chooses the rules that a contraction may need, and specialises the one that a static contraction does.
#include <algorithm>
#include <set>

#include "contract/blocking.h"
#include "contract/select.h"
#include "program/lower/long_bodies.h"
#include "program/lower/phase_builder.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::MatmulRule;
using detail::PackLevel;
using std::int64_t;

// One kernel holds at most this many shapes of tile, which bounds its size and the time to compile it.
constexpr std::size_t kMostDirectTiles = 6;

StaticExtents extents_of(const MatmulStep& step) {
  return {constant_size(step.extents[kM]), constant_size(step.extents[kN]), constant_size(step.extents[kK])};
}

bool is_tiled(const detail::Operand& operand) { return operand.rows.tile != 0 || operand.columns.tile != 0; }

// Whether the program itself has packed the rhs, in tiles that a rule could have.
bool has_static_tiles(const MatmulStep& step) {
  const auto is_usable = [](const MatmulAxis& axis) {
    return axis.tile->is_constant() && axis.inner->is_constant() &&
           axis.tile->value * axis.tile->value <= kMaxTileElements;
  };
  return is_tiled(typical_operand(step.rhs)) &&
         std::ranges::all_of(std::array{step.rhs.rows, step.rhs.columns}, is_usable) &&
         step.lhs.rows.tile->is_constant() &&
         step.lhs.rows.tile->value * step.lhs.rows.tile->value <= kMaxTileElements;
}

// The rule that reads packed operands as they lie: the user's first that fits, or else one with their tiles.
MatmulSchedule rule_for_packed(const MatmulStep& step, const Node& node, Rules& rules) {
  const detail::Contraction typical = typical_contraction(step);
  const MatmulRules& of_types = rules.for_types(matmul_types(node));
  const auto& [lhs, rhs] = std::tie(typical.lhs, typical.rhs);
  for (const auto [number, is_sure] : rules.candidates(node, extents_of(step))) {
    MatmulSchedule schedule = of_types.resolve(rules.schedule.matmuls[number], extents_of(step));
    MatmulRule& rule = schedule.rule;
    if (!is_sure || !rule_reads_rhs(rule, rhs, typical.extent[kN], rule.tile[kN]) ||
        (is_tiled(lhs) && !rule_reads_lhs(rule, lhs)))
      continue;
    rule.rhs.pack = PackLevel::edges;
    if (is_tiled(lhs)) rule.lhs.pack = PackLevel::edges;
    return schedule;
  }
  const MatmulRule& general = rules.stock(matmul_types(node)).back().rule;
  MatmulKeys keys;
  keys.tile = {
      lhs.rows.tile != 0 ? lhs.rows.tile : general.tile[kM],
      rhs.columns.tile != 0 ? rhs.columns.tile : std::clamp<int64_t>(typical.extent[kN], 1, general.tile[kN]),
      std::max<int64_t>(rhs.rows.tile, 1)};
  const bool groups_k = (*keys.tile)[kK] > 1;
  keys.lhs = {PackLevel::edges, detail::TileOrder{false, groups_k && lhs.columns.inner != 1}};
  keys.rhs = {PackLevel::edges, detail::TileOrder{true, groups_k && rhs.rows.inner == 1}};
  keys.out.pack = PackLevel::edges;
  keys.vectorize = kN;
  return of_types.resolve(keys);
}

// Drops the rules that no sizes lead to. It is enough to try the sizes at which a condition changes.
void keep_reachable_rules(MatmulStep& step) {
  const detail::Contraction typical = typical_contraction(step);
  const detail::Contraction aliased = typical_contraction(
      step, [](Scalar size) { return std::optional(constant_size(size).value_or(detail::kAliasingBytes)); });
  std::set<int64_t> samples[3];
  for (const detail::Loop loop : {kM, kN, kK}) {
    samples[loop] = {typical.extent[loop]};
    if (step.extents[loop]->is_constant()) continue;
    samples[loop].insert({1, 2});
    for (const MatmulSchedule& schedule : step.rules) {
      const auto [least, most] = schedule.rule.when[loop];
      samples[loop].insert({least, most == INT64_MAX ? least : most + 1});
    }
    if (loop != kK) samples[loop].erase(0);
  }
  std::set<std::size_t> reached;
  for (const int64_t m : samples[kM]) {
    for (const int64_t n : samples[kN]) {
      for (const int64_t k : samples[kK]) {
        for (detail::Contraction contraction : {typical, aliased}) {
          std::ranges::copy(std::array{m, n, k}, contraction.extent);
          reached.insert(chosen_rule(step, contraction));
        }
      }
    }
  }
  std::vector<MatmulSchedule> kept;
  for (const std::size_t number : reached) kept.push_back(step.rules[number]);
  step.rules = std::move(kept);
}

// With m known, the rows that are left over get a kernel of their own height.
void add_last_rows(MatmulRule& rule, int64_t m) {
  const int64_t left = m % rule.tile[kM] % rule.rows[0];
  std::uint8_t* end = rule.rows + rule.row_sizes;
  std::uint8_t* place = std::lower_bound(rule.rows, end, left, std::greater());
  if (left == 0 || *place == left || rule.row_sizes == detail::kMaxKernelSizes) return;
  std::copy_backward(place, end, end + 1);
  *place = left;
  ++rule.row_sizes;
}

std::vector<Band> bands_of(int64_t extent, int64_t tile,
                           const std::function<std::vector<Part>(int64_t)>& parts) {
  std::vector<Band> bands;
  const auto add = [&](int64_t first, int64_t size, int64_t count) {
    for (const Part& part : count > 0 ? parts(size) : std::vector<Part>()) {
      bands.push_back({first, part.size, tile, count});
      first += part.size;
    }
  };
  add(0, tile, extent / tile);
  add(extent - extent % tile, extent % tile, 1);
  return bands;
}

// As few bands of rows as the rule's number of sums allows, of heights that differ by at most one.
std::vector<Band> even_rows(const MatmulSchedule& schedule, int64_t m, int64_t widest) {
  const auto vectors = [&](int64_t columns) { return detail::ceil_div(columns, schedule.lanes); };
  const int64_t most = schedule.rule.rows[0] * vectors(schedule.rule.columns[0]) / vectors(widest);
  const int64_t count = detail::ceil_div(m, most);
  const int64_t height = m / count;
  std::vector<Band> bands = {{0, height + 1, height + 1, m % count},
                             {m % count * (height + 1), height, height, count - m % count}};
  std::erase_if(bands, [](const Band& band) { return band.count == 0; });
  return bands;
}

std::optional<DirectWalk> direct_walk(const MatmulStep& step, bool is_stock) {
  const detail::Contraction contraction = typical_contraction(step);
  const auto& [m, n, k] = contraction.extent;
  if (contraction.batch <= 0 || m <= 0 || n <= 0 || k <= 0 || !step.finish.scalars.empty() ||
      (step.finish.body &&
       (step.finish.body->reads_tensor || weight_of(step.finish.body) > kMostDirectWeight)))
    return std::nullopt;
  const MatmulSchedule& schedule = step.rules[0];
  const MatmulRule& rule = schedule.rule;
  const detail::Blocking blocking(contraction, rule, 1, detail::kUsualCaches);
  const bool is_ragged = blocking.regular_k != k || (rule.masks_depth && k % rule.tile[kK] != 0);
  const bool is_one_block =
      blocking.k_blocks == 1 && !is_ragged && blocking.block[kM] >= m && blocking.block[kN] >= n;
  const bool copies = blocking.lhs != PackLevel::edges || blocking.rhs != PackLevel::edges ||
                      rule.out.pack != PackLevel::edges || blocking.copies_sums || !blocking.reads_start ||
                      blocking.subtracts_lhs_zero;
  const bool is_one_chain = detail::ceil_div(k, blocking.tile[kK]) <= blocking.chain_steps;
  const bool is_thin = rule.panel != 0 || (rule.column_rows != 0 && n == 1);
  if (!is_one_block || !is_one_chain || copies || is_thin || std::max({contraction.batch, m, n}) > INT32_MAX)
    return std::nullopt;

  bool has_tiled_rows = contraction.lhs.rows.tile != 0;
  std::vector<MatmulOperand> of_sums = step.finish_operands;
  of_sums.push_back(step.start);
  if (step.finish_operands.empty()) of_sums.push_back(step.out);
  for (const MatmulOperand& written : of_sums) {
    if (!written.buffer) continue;
    detail::Operand operand = typical_operand(written);
    if (operand.columns.inner == 0) operand.columns.inner = 1;
    if (!rule_reads_sums(rule, operand, n, blocking.tile[kN])) return std::nullopt;
    has_tiled_rows |= operand.rows.tile != 0;
  }
  DirectWalk walk = {
      bands_of(m, blocking.tile[kM], [&](int64_t rows) { return row_parts(rule, rows); }),
      bands_of(n, blocking.tile[kN], [&](int64_t columns) { return column_parts(rule, columns); }),
      detail::Blocking(contraction, rule, detail::kMaxThreads, detail::kUsualCaches).workers == 1};
  if (is_stock && !has_tiled_rows && rule.kind != detail::KernelKind::along_k)
    walk.rows = even_rows(schedule, m, walk.columns[0].size);
  return walk.rows.size() * walk.columns.size() <= kMostDirectTiles ? std::optional(walk) : std::nullopt;
}

}  // namespace

void choose_rules(MatmulStep& step, const Node& contraction, Rules& rules,
                  const std::optional<MatmulKeys>& pinned) {
  const MatmulTypes types = matmul_types(contraction);
  const StaticExtents extents = extents_of(step);
  const std::vector<Rules::Candidate> candidates = rules.candidates(contraction, extents);
  if (pinned) {
    step.rules = {rules.for_types(types).resolve(*pinned, extents)};
  } else if (!step.prepacked && has_static_tiles(step)) {
    step.rules = {rule_for_packed(step, contraction, rules)};
  } else {
    for (const auto [number, is_sure] : candidates)
      step.rules.push_back(rules.for_types(types).resolve(rules.schedule.matmuls[number], extents));
    if (candidates.empty() || !candidates.back().is_sure || step.prepacked) {
      step.rules.insert(step.rules.end(), rules.stock(types).begin(), rules.stock(types).end());
    }
    keep_reachable_rules(step);
  }
  for (MatmulSchedule& schedule : step.rules) {
    if (extents[kM]) add_last_rows(schedule.rule, *extents[kM]);
  }
  if (is_known(step) && !step.blocks) step.direct = direct_walk(step, !pinned && candidates.empty());
  // The walker stands in for that kernel on more threads, and must not cut k, whatever the caches are.
  if (step.direct) step.rules[0].rule.l1_bytes_per_k = step.rules[0].rule.l2_bytes_per_element = 0;
}

}  // namespace tilewright::gen
