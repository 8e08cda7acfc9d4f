#include "weights/value_error.h"

#include <algorithm>
#include <cmath>

namespace tilewright::gen::packing {

void ValueError::add(std::span<const float> before, std::span<const float> after) {
  for (std::size_t i = 0; i < before.size(); ++i) {
    const double value = before[i], change = std::abs(after[i] - value);
    if (std::isfinite(change)) {
      squared_changes_ += change * change;
      squared_values_ += value * value;
      largest_ = std::max(largest_, change);
    } else if (std::isfinite(value)) {
      ++overflows_;
    }
  }
}

double ValueError::relative() const {
  return squared_changes_ == 0 ? 0 : std::sqrt(squared_changes_ / squared_values_);
}

}  // namespace tilewright::gen::packing
