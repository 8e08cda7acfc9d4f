// The [[walk]] rules that are worth trying on the packs, unpacks and pads of one size. None needs a new
// kernel.
#pragma once

#include "rules/move_rules.h"
#include "tuning/spaces/space.h"

namespace tilewright::tuning {

class WalkSpace : public Space {
 public:
  /// Every candidate has the conditions of `start`, which must bound its size.
  WalkSpace(const gen::WalkKeys& start, const Hardware& hardware) : start_(start), hardware_(hardware) {}

  std::string start() const override;
  std::vector<Knob> knobs() const override;
  std::vector<Change> changes(std::size_t knob, const std::string& rules) const override;
  std::optional<std::string> signature(const std::string& rules) const override;

 private:
  gen::WalkKeys start_;
  Hardware hardware_;
};

}  // namespace tilewright::tuning
