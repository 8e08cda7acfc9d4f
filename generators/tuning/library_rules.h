// What a library that is built with some schedules does with a shape of one pair of types.
#pragma once

#include "contract/contraction.h"
#include "tuning/shapes.h"

namespace tilewright::tuning {

class LibraryRules {
 public:
  /// Throws ScheduleError.
  LibraryRules(const gen::ScheduleFolder& schedules, const gen::Machine& machine,
               const gen::MatmulTypes& types, detail::Cpu cpu);

  /// With the layout that pack_rhs would choose.
  probe::Matmul operands(const MatmulShape& shape) const;
  /// As the library chooses a rule for it, which may be after it has turned it into an equal one.
  detail::Contraction contraction(const MatmulShape& shape) const;
  /// Throws InputError if no rule can read its packed rhs.
  const gen::MatmulSchedule& chosen(const MatmulShape& shape) const;
  /// The rules that the shape may take with other strides too, in order. Only the last has no `when.aliased`.
  std::vector<gen::MatmulSchedule> chosen_at_any_stride(const MatmulShape& shape) const;
  /// The conditions of a rule for this shape alone.
  gen::MatmulKeys::When conditions(const MatmulShape& shape) const;

  /// In the order in which they are tried.
  std::span<const detail::MatmulRule> rules() const { return rules_; }
  /// Those that pack_rhs chooses a layout from. Block-quantized weights have one layout, and so none.
  std::span<const detail::MatmulRule> packing_rules() const { return packing_rules_; }
  const gen::MatmulSchedule& general() const { return schedules_.back(); }

 private:
  std::vector<gen::MatmulSchedule> schedules_;
  std::vector<detail::MatmulRule> rules_;
  std::vector<detail::MatmulRule> packing_rules_;
  detail::Cpu cpu_;
};

/// The `when.cpu` of a rule that was tuned on this CPU.
std::vector<detail::Cpu> cpu_condition(detail::Cpu cpu);

}  // namespace tilewright::tuning
