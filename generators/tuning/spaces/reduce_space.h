// The [[reduce]] rules for one named reduction, window or scan, or for one loop over blocks of rows.
#pragma once

#include "program/lower/steps.h"
#include "rules/reduce_rules.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

class ReduceSpace : public Space {
 public:
  /// `step` now runs with `start`, and reads `elements`.
  ReduceSpace(const gen::Step& step, gen::ReduceRule start, std::int64_t elements, int threads);

  std::string start() const override { return gen::reduce_key_table().write(start_); }
  std::vector<Knob> knobs() const override;
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override;
  std::optional<std::string> signature(const std::string& rules) const override;

 private:
  struct Key {
    const char* name;
    std::optional<std::int64_t> gen::ReduceRule::* member;
    std::vector<std::int64_t> values;
  };

  gen::ReduceRule start_;
  std::int64_t elements_;
  int threads_;
  std::vector<Key> keys_;  // those that change this step
};

}  // namespace tilewright::tuning
