// The [[matmul]] rules that are worth trying on one contraction, or on a family of them.
#pragma once

#include "tuning/spaces/matmul_changes.h"

namespace tilewright::tuning {

class MatmulSpace : public Space {
 public:
  /// Every candidate has the `when` of `start`. The rest is as in MatmulSubject.
  MatmulSpace(const gen::MatmulRules& rules, const detail::Contraction& contraction,
              const gen::MatmulKeys& start, const Hardware& hardware,
              std::vector<detail::Contraction> samples = {});

  std::string start() const override;
  std::vector<Knob> knobs() const override;
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override;
  std::optional<std::string> signature(const std::string& rules) const override;

  /// The same rule with another `when`.
  std::string with_conditions(const std::string& rules, const gen::MatmulKeys::When& when) const;
  /// Throws ScheduleError.
  gen::MatmulSchedule resolve(const std::string& rules) const;

 private:
  gen::MatmulRules rules_;
  MatmulSubject subject_;
  gen::MatmulKeys start_;
};

}  // namespace tilewright::tuning
