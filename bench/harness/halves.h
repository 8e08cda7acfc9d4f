// Reads f16 values for the references, which take no code from the library.
#pragma once

#include <cmath>

namespace tilewright::bench {

/// The value of an f16 that is not zero, subnormal, infinite or NaN.
inline double normal_f16(int bits) {
  return std::ldexp((bits >> 15 != 0 ? -1 : 1) * (0x400 | (bits & 0x3ff)), (bits >> 10 & 0x1f) - 25);
}

}  // namespace tilewright::bench
