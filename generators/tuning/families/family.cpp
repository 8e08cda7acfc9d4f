#include "tuning/families/family.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "contract/select.h"

namespace tilewright::tuning {
namespace {

using detail::Form;
using detail::kK;
using detail::kM;
using detail::kN;
using detail::kPacked;
using detail::kPlain;
using detail::kTransposed;
using detail::Loop;
using detail::MatmulRule;

constexpr std::uint8_t kEitherWay = kPlain | kTransposed;
/// One rule seldom suits more of a range than this.
constexpr double kMostRangeOctaves = 3.5;
/// Smaller families gain more, but each takes its time to search, and each rule is one more to pass over.
constexpr double kMostMachineShare = 1.0 / 64;
/// With fewer multiply-adds than this, passing over more rules would cost a product more than they gain.
constexpr double kLeastWorkToCut = 1 << 12;
/// Of a family, that is still worth a rule.
constexpr double kLeastPart = 0.25;
/// Of a machine's calls. It is as much as each of the four pairs of plain and transposed has.
constexpr double kPackedShare = 0.2;

/// Sets each size of 1 apart.
std::vector<Box> cut_off_vectors(const Box& whole) {
  std::vector<Box> boxes = {whole};
  for (const Loop loop : {kM, kN, kK}) {
    if (whole.least[loop] > 1 || whole.most[loop] == 1) continue;
    for (const Box& box : std::exchange(boxes, {}))
      std::ranges::copy(box.cut_after(loop, 1), std::back_inserter(boxes));
  }
  return boxes;
}

/// Whether the library computes the shape's transpose, so that no rule ever sees it as it is.
bool is_turned(const MatmulShape& shape, const LibraryRules& library) {
  return library.contraction(shape).extent[kM] != shape.m;
}

/// Conditions under which each of the rules decides the layout of a packed rhs.
std::vector<MatmulRule> layout_conditions(std::span<const MatmulRule> packing_rules) {
  std::vector<MatmulRule> conditions;
  for (MatmulRule rule : packing_rules) {
    const MatmulRule pair[] = {rule, packing_rules.back()};
    if (&rule_for_packing(pair, rule.when[kK].least, rule.when[kN].least) != &pair[0]) continue;
    rule.when[kM] = {};
    rule.when_lhs = detail::kAnyForm;
    conditions.push_back(rule);
  }
  return conditions;
}

/// Without those that are passed over because they cannot read its rhs.
std::vector<MatmulRule> rules_that_read(const detail::Contraction& contraction,
                                        std::span<const MatmulRule> all) {
  std::vector<MatmulRule> rules(all.begin(), all.end());
  std::erase_if(rules, [&](MatmulRule rule) {
    std::ranges::fill(rule.when, MatmulRule::Range());
    rule.when_lhs = rule.when_rhs = detail::kAnyForm;
    rule.when_aliased = 0;
    return select_rule({&rule, 1}, contraction) == nullptr;
  });
  return rules;
}

/// Narrows the box to the whole blocks of k in it, which may leave it empty.
Box in_whole_blocks(Box box, const MatmulShape& pattern) {
  box.least[kK] = detail::round_up(box.least[kK], pattern.depth_unit());
  box.most[kK] -= box.most[kK] % pattern.depth_unit();
  return box;
}

/// Adds the parts of `whole` that take one rule each. `cut` is then asked for the parts of each, and of those
/// in turn, until it gives none.
void add_families(const Family& whole, const LibraryRules& library, const auto& cut,
                  std::vector<Family>& families) {
  std::vector<Box> boxes;
  const std::vector<Box> of_one_layout =
      whole.box.rhs == kPacked ? cut_by_rules(whole.box, layout_conditions(library.packing_rules()))
                               : std::vector{whole.box};
  for (const Box& box : of_one_layout) {
    const detail::Contraction largest = library.contraction(whole.member(box.most));
    const std::vector<MatmulRule> rules = rules_that_read(largest, library.rules());
    std::vector<MatmulRule> for_any_stride = rules;
    std::erase_if(for_any_stride, [](const MatmulRule& rule) { return rule.when_aliased != 0; });
    for (const Box& part : cut_by_rules(box, for_any_stride))
      std::ranges::copy(cut_by_rules(part, rules), std::back_inserter(boxes));
  }
  while (!boxes.empty()) {
    const Box box = in_whole_blocks(boxes.back(), whole.pattern);
    boxes.pop_back();
    if (box.least[kK] > box.most[kK]) continue;
    if (const std::optional<std::array<Box, 2>> parts = cut(box)) {
      boxes.insert(boxes.end(), parts->begin(), parts->end());
    } else {
      families.push_back({box, whole.pattern});
    }
  }
}

double machine_share(const Box& box) {
  const auto of_forms = [](std::uint8_t forms, bool is_vector) {
    return is_vector || forms == kEitherWay ? 1 : 0.5;
  };
  double share = box.rhs == kPacked ? kPackedShare
                                    : (1 - kPackedShare) * of_forms(box.lhs, box.has_vector_lhs()) *
                                          of_forms(box.rhs, box.has_vector_rhs());
  for (const Loop loop : {kM, kN, kK}) share *= box.octaves(loop) / std::log2(kLargestMachineSize + 1);
  return share;
}

std::optional<std::array<Box, 2>> cut_for_machine(const Box& box) {
  double middle_work = 1;
  for (const Loop loop : {kM, kN, kK})
    middle_work *= std::sqrt(static_cast<double>(box.least[loop] * box.most[loop]));
  if (machine_share(box) <= kMostMachineShare || middle_work < kLeastWorkToCut) return std::nullopt;
  if (box.rhs == kEitherWay) return box.cut_forms(&Box::rhs);
  return box.lhs == kEitherWay ? box.cut_forms(&Box::lhs) : box.halves();
}

std::optional<std::array<Box, 2>> cut_for_range(const Box& box) {
  return box.octaves(box.widest()) > kMostRangeOctaves ? std::optional(box.halves()) : std::nullopt;
}

std::optional<std::array<Box, 2>> cut_for_layers(const Box& box) {
  if (box.octaves(kM) <= kMostRangeOctaves) return std::nullopt;
  Box rows = box;
  rows.most[kN] = rows.least[kN];
  rows.most[kK] = rows.least[kK];
  return box.cut_after(kM, rows.halves()[0].most[kM]);
}

/// The number of rows decides most of a rule for block-quantized weights. So a format needs few families, and
/// leaves most of a budget to other types.
std::vector<Family> layer_families(const MatmulShape& pattern, const LibraryRules& library) {
  const Box whole = {{1, kSmallestLayerSide, kSmallestLayerSide},
                     {kLargestMachineSize, kLargestLayerSide, kLargestLayerSide},
                     kPlain,
                     kPacked};
  std::vector<Family> families;
  for (const Box& box : cut_off_vectors(whole))
    add_families({box, pattern}, library, cut_for_layers, families);
  // They count the same, since models spend more time on one row than on all the octaves of many.
  for (Family& family : families) family.share = kPackedShare / static_cast<double>(families.size());
  std::ranges::sort(families, {}, [](const Family& family) { return family.box.least; });
  return families;
}

}  // namespace

double Family::members() const {
  const std::int64_t depths = box.most[kK] - box.least[kK];
  const std::int64_t whole_depths = depths / pattern.depth_unit();
  return box.members() / static_cast<double>(depths + 1) * static_cast<double>(whole_depths + 1);
}

std::string Family::name() const {
  MatmulShape range = largest();
  range.least = box.least;
  return range.name() + (box.lhs == kEitherWay ? " lhs=either" : "") +
         (box.rhs == kEitherWay ? " rhs=either" : "");
}

MatmulShape Family::member(const Sizes& sizes, unsigned variety) const {
  const auto pick = [](std::uint8_t forms, bool transposes) {
    return forms != kEitherWay ? static_cast<Form>(forms) : transposes ? kTransposed : kPlain;
  };
  MatmulShape shape = pattern;
  shape.lhs = pick(box.lhs, variety / 2 % 2 != 0);
  shape.rhs = pick(box.rhs, variety % 2 != 0);
  return shape.with_sizes(sizes);
}

std::optional<Family> Family::without(std::span<const MatmulShape> shapes) const {
  Family part = *this;
  for (const MatmulShape& shape : shapes) {
    if (!part.box.contains(shape)) continue;
    std::vector<Box> sides;
    for (const Loop loop : {kM, kN, kK}) {
      sides.push_back(part.box.cut_after(loop, shape.sizes()[loop] / 2)[0]);
      sides.push_back(part.box.cut_after(loop, shape.sizes()[loop] * 2 - 1)[1]);
    }
    part.box = in_whole_blocks(std::ranges::max(sides, {}, &Box::volume), pattern);
  }
  const bool is_enough = part.box.volume() >= kLeastPart * box.volume() && part.members() > 1;
  return is_enough ? std::optional(part) : std::nullopt;
}

gen::MatmulKeys::When Family::conditions(const LibraryRules& library) const {
  // pack_rhs looks for a rule that a far taller lhs would get, so none of these can change its layout.
  gen::MatmulKeys::When when = library.conditions(largest());
  for (const Loop loop : {kM, kN, kK}) when.sizes[loop] = {box.least[loop], box.most[loop]};
  when.lhs = box.lhs;
  when.rhs = box.rhs;
  return when;
}

std::vector<Family> range_families(const MatmulShape& range, const LibraryRules& library) {
  std::vector<Family> families;
  for (Box box : cut_off_vectors({range.least.value(), range.sizes(), range.lhs, range.rhs})) {
    MatmulShape pattern = range.with_sizes(box.most);
    if (is_turned(pattern, library)) {
      std::swap(box.least[kM], box.least[kN]);
      std::swap(box.most[kM], box.most[kN]);
      pattern.lhs = std::exchange(pattern.rhs, kPlain);
      pattern.rhs_stride = std::exchange(pattern.lhs_stride, 0);
      pattern.out_stride = 0;
    }
    box.lhs = pattern.lhs;
    box.rhs = pattern.rhs;
    add_families({box, pattern}, library, cut_for_range, families);
  }
  std::ranges::sort(families, {}, [](const Family& family) { return family.box.least; });
  return families;
}

std::vector<Family> machine_families(const gen::MatmulTypes& types, const LibraryRules& library) {
  constexpr std::int64_t kMost = kLargestMachineSize;
  MatmulShape pattern;
  pattern.types = types;
  pattern.place = "--machine";
  if (types.blocks) return layer_families(pattern, library);
  std::vector<Family> families;
  for (Box box : cut_off_vectors({{1, 1, 1}, {kMost, kMost, kMost}, kPlain, kPacked})) {
    add_families({box, pattern}, library, cut_for_machine, families);
    box.rhs = box.has_vector_rhs() ? std::uint8_t{kPlain} : kEitherWay;
    box.lhs = kTransposed;
    box.lhs = box.has_vector_lhs() || is_turned(Family{box, pattern}.largest(), library)
                  ? std::uint8_t{kPlain}
                  : kEitherWay;
    add_families({box, pattern}, library, cut_for_machine, families);
  }
  // One shape leaves nothing to hold out.
  std::erase_if(families, [](const Family& family) { return family.box.members() == 1; });
  for (Family& family : families) family.share = machine_share(family.box);
  std::ranges::stable_sort(families, std::greater(), &Family::share);
  return families;
}

}  // namespace tilewright::tuning
