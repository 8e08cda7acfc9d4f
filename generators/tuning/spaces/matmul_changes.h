// The knobs of a [[matmul]] rule, and the changes that each can make to it.
#pragma once

#include "contract/caches.h"
#include "contract/contraction.h"
#include "rules/matmul_rules.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

/// What a rule is being tuned for.
struct MatmulSubject {
  /// For a family, its largest.
  detail::Contraction contraction;
  /// For a family, those that are timed.
  std::vector<detail::Contraction> samples;
  Hardware hardware;
  /// The last is the general rule.
  std::vector<gen::MatmulSchedule> stock;

  bool is_family() const { return !samples.empty(); }
  std::span<const detail::Contraction> timed() const {
    return is_family() ? std::span(samples) : std::span(&contraction, 1);
  }
};

/// What the walker gets: its transpose, for example, if the rule asks for that.
detail::Contraction as_rule_sees(const detail::MatmulRule& rule, detail::Contraction contraction);
/// As the kernels read it.
int rhs_element_bytes(const detail::MatmulRule& rule, const detail::Contraction& contraction);
detail::Caches caches_of(const Hardware& hardware);

std::vector<Knob> matmul_knobs();
/// As Space::changes.
std::vector<Change> matmul_changes(std::size_t knob, const gen::MatmulSchedule& schedule,
                                   const MatmulSubject& subject);

/// A candidate inherits from `general`.
std::string rule_text(const gen::MatmulKeys& keys, const gen::MatmulKeys& general);

}  // namespace tilewright::tuning
