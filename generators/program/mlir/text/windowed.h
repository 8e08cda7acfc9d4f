// linalg's named convolutions and poolings. All that sets one apart is in its name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewright::gen::mlir {

// A layout has a letter for each dimension:
//   n      the batch
//   g      the group; each channel of a depthwise convolution or of a pooling is one
//   c, f   the channels of one group, in the image and in the result
//   d h w  space, with capitals for the taps of the window
struct Windowed {
  std::string image;
  std::string window;  // a convolution's weights, or the tensor whose shape is a pooling's window
  std::string out;
  std::string space;         // "w", "hw" or "dhw"
  std::string taps;          // the same in capitals
  std::string_view pooling;  // the ElementwiseKind that combines elements; empty for a convolution
  bool is_quantized = false;
};

// Nothing for any other operation.
std::optional<Windowed> windowed_named(std::string_view name);

}  // namespace tilewright::gen::mlir
