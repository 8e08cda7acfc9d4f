// The [[matmul]] rules that are worth trying on one contraction.
#pragma once

#include "contract/contraction.h"
#include "rules/matmul_rules.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

class MatmulSpace : public Space {
 public:
  /// Every candidate has the `when` of `start`.
  MatmulSpace(const gen::MatmulRules& rules, const detail::Contraction& contraction,
              const gen::MatmulKeys& start, const Hardware& hardware);

  std::string start() const override;
  std::vector<Knob> knobs() const override;
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override;
  std::optional<std::string> signature(const std::string& rules) const override;

  /// Throws ScheduleError.
  gen::MatmulSchedule resolve(const std::string& rules) const;

 private:
  gen::MatmulRules rules_;
  std::vector<gen::MatmulSchedule> stock_;
  detail::Contraction contraction_;
  gen::MatmulKeys start_;
  Hardware hardware_;
};

/// Register tiles as rows and vectors, which leave room for the operands, with the quickest to cover `m` rows
/// of `n` vectors first.
std::vector<std::pair<int, int>> register_tiles(int registers, std::int64_t m, std::int64_t n);

}  // namespace tilewright::tuning
