#include "tuning/spaces/matmul_space.h"

#include <algorithm>

#include "contract/blocking.h"
#include "contract/select.h"

namespace tilewright::tuning {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::PackLevel;
using gen::MatmulKeys;
using std::int64_t;

/// Clears or settles every key that makes no difference to this walk.
MatmulKeys as_walked(const gen::MatmulSchedule& schedule, const detail::Blocking& blocking) {
  MatmulKeys keys = schedule.keys;
  keys.block = {blocking.block[kM], blocking.block[kN], blocking.block[kK]};
  keys.tile = {std::min(blocking.tile[kM], blocking.piece[kM]), blocking.tile[kN], blocking.tile[kK]};
  keys.cache_l1.reset();
  keys.cache_l2.reset();
  keys.thread_grain = blocking.workers;
  keys.thread_pieces.reset();
  keys.thread_piece_grains.reset();
  keys.thread_overhead = {blocking.piece[kM], blocking.piece[kN]};
  const bool repeats[] = {blocking.block[kM] < blocking.piece[kM], blocking.block[kN] < blocking.piece[kN],
                          blocking.k_blocks > 1, blocking.tile[kM] < blocking.block[kM],
                          blocking.tile[kN] < blocking.block[kN]};
  if (keys.order)
    std::erase_if(*keys.order, [&](char loop) { return !repeats[std::string_view("MNKmn").find(loop)]; });
  if (keys.order && keys.order->empty()) keys.order.reset();
  for (const auto& [operand, level, order] : {std::tuple{&keys.lhs, blocking.lhs, schedule.rule.lhs.order},
                                              {&keys.rhs, blocking.rhs, schedule.rule.rhs.order},
                                              {&keys.out, schedule.rule.out.pack, schedule.rule.out.order}}) {
    *operand = {level, level == PackLevel::edges ? std::nullopt : std::optional(order)};
  }
  keys.rhs_fuse = blocking.fuses_copy;
  keys.unroll = schedule.unroll;
  keys.prefetch_lines = schedule.rule.prefetch_lines;
  keys.prefetch_cache = schedule.rule.prefetch_lines > 0 ? schedule.prefetch_cache : 0;
  keys.prefetch_ahead = schedule.rule.prefetch_lines > 0 ? schedule.rule.prefetch_ahead : 0;
  keys.prefetch_lhs = schedule.rule.prefetch_lhs;
  keys.prefetch_out = schedule.rule.prefetch_sums;
  return keys;
}

std::optional<std::string> signature_on(const detail::Contraction& given, const gen::MatmulSchedule& schedule,
                                        const MatmulSubject& subject) {
  detail::MatmulRule rule = schedule.rule;
  rule.when_lhs = rule.when_rhs = detail::kAnyForm;
  rule.when_aliased = 0;
  if (select_rule({&rule, 1}, given) == nullptr || rule.tile[kK] > detail::kMaxStockTileDepth)
    return std::nullopt;
  const detail::Contraction contraction = as_rule_sees(rule, given);
  const detail::Blocking blocking(contraction, rule, subject.hardware.threads, caches_of(subject.hardware));
  // Each input's block is read again for every tile of the other's, so one of the two has to stay near.
  const int64_t lhs_bytes = blocking.block[kM] * blocking.block[kK] * size_of(rule.kernel_lhs);
  const int64_t rhs_bytes = blocking.block[kN] * blocking.block[kK] * rhs_element_bytes(rule, contraction);
  const bool is_reread = blocking.block[kM] > blocking.tile[kM] && blocking.block[kN] > blocking.tile[kN];
  if (is_reread && std::min(lhs_bytes, rhs_bytes) > 2 * subject.hardware.l2_bytes) return std::nullopt;
  return rule_text(as_walked(schedule, blocking), subject.stock.back().keys);
}

}  // namespace

MatmulSpace::MatmulSpace(const gen::MatmulRules& rules, const detail::Contraction& contraction,
                         const MatmulKeys& start, const Hardware& hardware,
                         std::vector<detail::Contraction> samples)
    : rules_(rules), subject_{contraction, std::move(samples), hardware, rules.stock()}, start_(start) {}

std::string MatmulSpace::start() const { return rule_text(start_, subject_.stock.back().keys); }

std::vector<Knob> MatmulSpace::knobs() const { return matmul_knobs(); }

std::string MatmulSpace::with_conditions(const std::string& rules, const MatmulKeys::When& when) const {
  MatmulKeys keys = gen::read_matmul_keys(gen::parse_rules(rules)).at(0);
  keys.when = when;
  return rule_text(keys, subject_.stock.back().keys);
}

gen::MatmulSchedule MatmulSpace::resolve(const std::string& rules) const {
  const auto& [m, n, k] = subject_.contraction.extent;
  gen::MatmulKeys keys = gen::read_matmul_keys(gen::parse_rules(rules)).at(0);
  // Only a program knows its extents when it is compiled.
  return rules_.resolve(keys, keys.when.name.empty() ? gen::StaticExtents() : gen::StaticExtents{m, n, k});
}

std::vector<Change> MatmulSpace::changes(std::size_t knob, const std::string& rules) const {
  return matmul_changes(knob, resolve(rules), subject_);
}

std::optional<std::string> MatmulSpace::signature(const std::string& rules) const {
  try {
    const gen::MatmulSchedule schedule = resolve(rules);
    std::optional<std::string> all = signature_on(subject_.contraction, schedule, subject_);
    if (!all || !subject_.is_family()) return all;
    // Rules that differ only on shapes that are not timed cannot be told apart.
    all->clear();
    for (const detail::Contraction& sample : subject_.samples) {
      const std::optional<std::string> one = signature_on(sample, schedule, subject_);
      if (!one) return std::nullopt;
      *all += *one;
    }
    return all;
  } catch (const gen::ScheduleError&) {
    return std::nullopt;
  }
}

}  // namespace tilewright::tuning
