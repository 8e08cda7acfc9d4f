// Winograd's way to find `size` neighbouring sums of a window of three with size + 2 products, where the
// plain way takes three times `size`:
//
//   sums = outputs * ((weights * window) o (inputs * values))
//
// Here o multiplies element by element, and the others are matrices. They come from Toom and Cook's product
// of polynomials, by evaluation at a few points and interpolation.
#pragma once

#include <string>
#include <vector>

#include "program/graph/graph.h"

namespace tilewright::gen {

struct Winograd {
  static constexpr int kTaps = 3;
  using Matrix = std::vector<std::vector<double>>;

  // `size` is from 2 to 6.
  explicit Winograd(int size);

  // An f32 constant's windows, transformed along both their sides, as the bytes of a tensor of products x
  // products x inputs x outputs. `dims` are the constant's dimensions for the two taps, the inputs and the
  // outputs.
  std::string transformed(const Node& constant, const Dims& dims) const;

  int products;
  Matrix inputs;   // products x products
  Matrix weights;  // products x kTaps
  Matrix outputs;  // size x products
};

}  // namespace tilewright::gen
