#include "program/graph/winograd.h"

#include <cmath>
#include <cstring>

namespace tilewright::gen {
namespace {

// Pairs of reciprocals keep the matrices' entries near 1, and so the rounding errors small. The last point of
// all is infinity, where a polynomial's value is its leading coefficient.
constexpr double kWinogradPoints[] = {0, 1, -1, 0.5, -2, 2, -0.5};

}  // namespace

Winograd::Winograd(int size)
    : products(size + kTaps - 1),
      weights(products, std::vector<double>(kTaps)),
      outputs(size, std::vector<double>(products)) {
  const int last = products - 1;
  for (int j = 0; j < products; ++j) {
    // The polynomial that is 0 at every other finite point, lowest power first, and its value at this one.
    std::vector<double>& polynomial = inputs.emplace_back(products);
    polynomial[0] = 1;
    double value = 1;
    for (int other = 0; other < last; ++other) {
      if (other == j) continue;
      for (int power = last; power >= 0; --power)
        polynomial[power] =
            (power > 0 ? polynomial[power - 1] : 0) - kWinogradPoints[other] * polynomial[power];
      if (j < last) value *= kWinogradPoints[j] - kWinogradPoints[other];
    }
    for (int tap = 0; tap < kTaps && j < last; ++tap)
      weights[j][tap] = std::pow(kWinogradPoints[j], tap) / value;
    for (int i = 0; i < size && j < last; ++i) outputs[i][j] = std::pow(kWinogradPoints[j], i);
  }
  weights.back().back() = outputs.back().back() = 1;
}

std::string Winograd::transformed(const Node& constant, const Dims& dims) const {
  const std::vector<std::int64_t> extents = static_extents(constant.shape);
  std::vector<std::int64_t> strides(extents.size(), sizeof(float));
  for (std::size_t d = extents.size(); d-- > 1;) strides[d - 1] = strides[d] * extents[d];
  strides = pick(strides, dims);
  const std::int64_t columns = extents[dims[3]];
  const std::int64_t pairs = extents[dims[2]] * columns;
  std::string bytes(products * products * pairs * sizeof(float), '\0');
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const char* first = constant.as<node::Constant>()->bytes->data() + pair / columns * strides[2] +
                        pair % columns * strides[3];
    float window[kTaps][kTaps];
    for (int i = 0; i < kTaps; ++i) {
      for (int j = 0; j < kTaps; ++j)
        std::memcpy(&window[i][j], first + i * strides[0] + j * strides[1], sizeof(float));
    }
    for (int a = 0; a < products; ++a) {
      double line[kTaps] = {};
      for (int i = 0; i < kTaps; ++i) {
        for (int j = 0; j < kTaps; ++j) line[j] += weights[a][i] * window[i][j];
      }
      for (int b = 0; b < products; ++b) {
        const auto value =
            static_cast<float>(weights[b][0] * line[0] + weights[b][1] * line[1] + weights[b][2] * line[2]);
        std::memcpy(&bytes[((a * products + b) * pairs + pair) * sizeof value], &value, sizeof value);
      }
    }
  }
  return bytes;
}

}  // namespace tilewright::gen
