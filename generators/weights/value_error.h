// How far quantizing or converting has moved a tensor's values.
#pragma once

#include <cstdint>
#include <span>

namespace tilewright::gen::packing {

/// A value that was a NaN or an infinity already is left out.
class ValueError {
 public:
  void add(std::span<const float> before, std::span<const float> after);

  /// The root mean square of the changes, over that of the values.
  double relative() const;
  double largest() const { return largest_; }
  /// The values that became infinite. The other measures leave them out.
  std::int64_t overflows() const { return overflows_; }

 private:
  double squared_changes_ = 0;
  double squared_values_ = 0;
  double largest_ = 0;
  std::int64_t overflows_ = 0;
};

}  // namespace tilewright::gen::packing
