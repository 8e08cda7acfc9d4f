// The kernels that make a packed, block-quantized matrix, and their arguments. They are compiled only for the
// lowest instruction set of a build, since a matrix is packed once.
#pragma once

#include <cstdint>

#include "contract/isa_table.h"
#include "contract/kernel.h"

namespace tilewright::detail {

/// What a fit kernel finds for each block, as f32s in this order.
enum FitField : std::uint8_t { kFitScale, kFitShift, kFitInverseScale, kFitFields };

/// Describes a strip: some blocks of some columns that are neighbours in one panel.
struct PackArguments {
  /// An array with a row for each column.
  struct Rows {
    Address data;
    std::int32_t stride;  // in elements
  };

  /// The bytes of a RawBlocks, or else f32s in whole blocks.
  Rows source = {};
  Rows scales = {};
  Rows zero_points = {};
  /// The FitFields of each block in turn.
  Rows fits = {};

  // Where the parts of the first column's first block go.
  Address to_scales = 0;
  Address to_shifts = 0;
  Address to_sub_scales = 0;
  Address to_sub_offsets = 0;
  Address to_codes = 0;
  /// From one block of a panel to the next, in elements of 1, 2 and 4 bytes.
  std::int32_t block_strides[3] = {};

  std::int32_t columns = 0;
  std::int32_t blocks = 0;
  std::int32_t groups = 0;  // in a block
  std::int32_t depth = 0;   // the codes from here on are zero
};

struct PackKernels {
  /// From raw blocks.
  Kernel pack = nullptr;
  /// From floats to `fits`. A NaN or an infinity gives a scale that is not finite.
  Kernel fit = nullptr;
  /// From floats and their fits.
  Kernel quantize = nullptr;
};

/// A format of MatMulNBits has two sizes of group and two types of scale, with zero points or without.
inline constexpr int kPackVariants = 8;

struct BlockPacker {
  Isa isa;
  /// By variant_of. A GGUF format has only the first.
  PackKernels variants[kPackVariants];
};

}  // namespace tilewright::detail
