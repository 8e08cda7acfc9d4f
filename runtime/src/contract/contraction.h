// One batched matmul as the block walker sees it: validated, and with its types erased. The stock library and
// compiled programs both describe their work this way.
#pragma once

#include <optional>

#include "contract/move_table.h"
#include "contract/operand.h"

namespace tilewright::detail {

/// One value for each row or column; or, with a stride of 0, one for all.
struct Line {
  Address data = 0;
  int64_t stride = 0;

  /// Every line holds 4-byte values.
  Line from(int64_t index) const { return {data + static_cast<Address>(index * stride) * 4, stride}; }
};

/// The least number that an 8-bit type holds.
constexpr int32_t lowest_of(ElementType type) { return type == ElementType::i8 ? -128 : 0; }

/// For integer operands: the sums are of (lhs - lhs_zero[m]) * (rhs - rhs_zero[n]).
struct Quantization {
  std::optional<Line> lhs_zero;
  std::optional<Line> rhs_zero;
  /// The sum of each column of the rhs, if that is known.
  std::optional<Line> column_sums;
  /// An f32 lhs is divided by this, and rounded to `quantize_to`, as it is packed.
  Line lhs_scale;
  ElementType quantize_to = ElementType::u8;
  /// Finds lhs_scale and lhs_zero from each row of an f32 lhs.
  bool find_lhs_scale = false;
};

/// Final sums in the L1 cache. The columns are adjacent, and each row is aligned and has room up to the next
/// cache line. They may be overwritten.
struct FinishedTile {
  int64_t batch;
  Span rows;
  Span columns;
  Address sums;  // of the tile's first element
  int64_t row_stride;
  Line lhs_scale;  // from the tile's first row
};

using Finish = void (*)(const void* closure, const FinishedTile& tile);

/// A rhs of block-quantized weights, which no mover can copy. Its rule alone says whether it is packed by
/// block, and `expand` then does that. The lhs that goes with it is ready for the kernels.
struct CodedRhs {
  /// Every block of k begins at a multiple of this.
  int64_t depth_unit;
  /// A packed block is at most as large as one of this type.
  ElementType room;
  /// Returns the block as it lies in `buffer`.
  Operand (*expand)(const CodedRhs& self, Span depth, Span columns, Address buffer);
};

struct Contraction {
  int64_t batch = 1;
  int64_t extent[3] = {};  // by Loop; any may be 0
  Operand lhs;
  Operand rhs;
  /// Whether the rhs must be read as it lies. The rule then has to pass rule_reads_rhs.
  bool prepacked = false;
  /// Whether the caller can take a rule that transposes it.
  bool may_transpose = false;
  /// What the sums start from, if not zero. It has their type, and may be out or have strides of 0.
  std::optional<Operand> start;
  /// Whether `start` may be a long sum of the caller's, which products should not be added to one by one.
  bool start_is_a_total = false;
  /// Has the sums' type. With `finish` it is optional, and only holds partial sums until that is called.
  std::optional<Operand> out;
  /// Takes each tile in place of out, once, on any thread.
  Finish finish = nullptr;
  const void* closure = nullptr;
  const Quantization* quantization = nullptr;
  const CodedRhs* coded_rhs = nullptr;
};

/// A rule with the kernels that it runs.
struct Strategy {
  const MatmulRule* rule = nullptr;
  const Kernel* kernels = nullptr;  // the list that rule->first_kernel indexes
  Movers movers;
};

}  // namespace tilewright::detail
