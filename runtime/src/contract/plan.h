// The plan of a compiled program: the sizes to compute, the checks to make and the steps to run.
//
// A plan is one block of constant bytes that starts with a Plan. It holds no pointer and no implicit padding,
// so it means the same on every target. Inside it, every argument and result is dense: the executor copies
// those that are not. A change to anything here, or to a MatmulRule, needs a new kPlanFormat.
#pragma once

#include <cstdint>

#include "contract/basics.h"
#include "contract/integer_ops.h"
#include "contract/move_table.h"
#include "tilewright/element.h"

namespace tilewright::detail {

struct MatmulRule;

inline constexpr int32_t kPlanFormat = 6;

// The executor keeps these on the stack.
inline constexpr int kMaxRegisters = 4096;
inline constexpr int kMaxPlanTensors = 1024;  // arguments and results together

/// `offset` counts bytes from the start of the plan.
template <class T>
struct Array {
  int32_t offset = 0;
  int32_t count = 0;
};

/// Its count leaves out the zero that follows it.
using Text = Array<char>;

/// Register number `size` or, if that is negative, the plan's constant number `~size`.
using Size = int32_t;

/// Each instruction sets the next register.
struct Instruction {
  enum class Kind : std::uint8_t {
    integer,      // `op` on a and b
    select,       // a ? b : c
    extent,       // of argument number a, along dimension number b
    load,         // the element of argument number a at the row-major position b; 0 if there is none
    add_bytes,    // these two saturate at kTooManyBytes
    times_bytes,  //
  };

  Kind kind = Kind::integer;
  IntegerOp op = IntegerOp::add;
  std::uint16_t bits = 64;
  Size a = 0;
  Size b = 0;
  Size c = 0;
};

struct PlanCheck {
  /// A condition has its sizes in place of each "{}" of its message, and an assertion has none.
  enum class Kind : int32_t { condition, assertion, pad, pack, unpack };

  Kind kind = Kind::condition;
  Size condition = 0;
  Text place;  // "file:line:column"
  Text message;
  /// For pad: source, low, high, result. For pack and unpack: unpacked, tiles, packed.
  Array<Size> sizes;
  Array<int64_t> positions;
  Array<int64_t> permutation;
  int32_t has_padding = 0;
};

/// What addresses are counted from. The arguments follow kFirstTensor, and then the results.
/// kNowhere is no memory: its address is a 0 that the compiler of a kernel does not know.
enum Base : int32_t { kNowhere, kConstants, kPrepared, kWorkspace, kFirstTensor };

struct Place {
  int32_t base = kNowhere;
  Size offset = 0;  // in bytes
};

struct PlanView {
  Place place;
  int32_t element_bytes = 0;
  Array<Size> shape;
  Array<Size> strides;
};

/// A copy, fill, pack, unpack or pad.
struct MoveStep {
  PlanView from;
  PlanView to;
  int32_t has_value = 0;
  Place value;  // or with no memory, `offset` is the value's bits
  Array<Size> low;
  Array<Size> high;
  Array<int64_t> positions;
  Array<int64_t> permutation;
  int32_t may_stream = 0;
  /// Unless its cell is 0, the one kernel of `group` moves this tile.
  OddTile odd_tile;
  int32_t group = 0;
};

/// One kernel over at least two loops, which computes each element of its result on its own. A reduction has
/// more loops inside the kernel, whose extents and strides are among the scalars.
struct MapStep {
  struct Operand {
    PlanView view;              // with a stride for each loop
    std::uint32_t indexed = 0;  // a bit for each loop that it varies along
    int32_t level = 0;          // a PackLevel
  };

  int64_t thread_grain = 1;  // elements that are worth one more thread
  Array<Size> extents;
  Array<int64_t> tile;  // 0 for the whole extent
  Array<int64_t> block;
  Array<Operand> operands;  // the result first
  Array<Size> scalars;
  int32_t group = 0;
  int32_t runs_full_tiles = 0;
  Size depth = 0;  // how many elements each one of the result counts as, for the threads
  int32_t unused = 0;
};

/// A kernel that does a whole matmul, and has every shape and stride built in. It takes a list of bases.
///
/// If it is all of a program, those are the call's own, and its offsets are built in too. Its group then has
/// a second entry to it, for tilewright_selected::kernel. Otherwise the list is kNowhere's 0 and then the
/// address of each of `operands`, so that steps which differ only in their places share one kernel.
struct KernelStep {
  int32_t group = -1;
  Array<Place> operands;
};

struct MatmulStep {
  /// As an Axis of contract/operand.h.
  struct Axis {
    Size inner = 0;
    Size tile = 0;
    Size outer = 0;
  };
  struct Operand {
    Place place;  // with no memory if the operand is absent
    ElementType type = ElementType::f32;
    int32_t padded = 0;
    Axis rows;
    Axis columns;
    Size batch_stride = 0;
  };
  /// What a BlockLayout says besides k and n.
  struct Blocks {
    int32_t format = -1;  // a BlockFormat, or negative for a plain rhs
    int32_t block = 0;
    ElementType scale_type = ElementType::f16;
    int32_t has_zero_points = 0;
  };

  Size batch = 0;
  Size extent[3] = {};
  Operand lhs;
  Operand rhs;
  Operand start;
  Operand out;
  int32_t prepacked = 0;
  /// The first that fits is used, or else the last. Each has a group of kernels.
  Array<MatmulRule> rules;
  Array<int32_t> groups;
  /// Unless its group is negative, this does the whole step in a call that has one thread.
  KernelStep serial;
  /// If there are any, an elementwise kernel takes each tile. The first is its result, and its first input is
  /// the sums.
  Array<Operand> finish_operands;
  Array<Size> finish_scalars;
  int32_t finish_group = 0;
  /// A block-quantized rhs has only a place. Its step has an epilogue, and neither `start` nor `out`.
  Blocks blocks;
};

/// Stops the call unless each of `count` bytes is 1. No step before it writes a result.
struct RequireStep {
  Place truths;
  Size count = 0;
  Text place;
  Text message;
};

struct Step {
  enum class Kind : int32_t { copy, fill, pack, unpack, pad, map, matmul, kernel, require, loop };

  Kind kind = Kind::copy;
  int32_t offset = 0;  // of the struct for that kind
};

/// Runs its steps once for each block of some rows, so that what passes between them stays in a cache.
/// Threads share out the blocks. The first block is the largest, and the others differ only at the ends of
/// the grid.
struct LoopStep {
  int64_t thread_grain = 1;  // elements that are worth one more thread
  Size elements = 0;
  Size blocks = 0;
  Size blocks_across = 0;  // in one row of the grid
  // Two registers that the loop sets. They hold 0 outside it.
  Size block = 0;
  Size buffers = 0;       // where the worker's own start, from the start of the workspace
  Size buffer_bytes = 0;  // of those
  Array<Size> registers;  // that follow from the two, in order
  Array<Step> steps;
};

struct PlanTensor {
  Text name;
  ElementType type = ElementType::f32;
  int32_t element_bytes = 0;
  Size bytes = 0;
  int32_t is_truth = 0;  // an i1, in a byte
  Array<Size> shape;
  int32_t may_be_result = -1;  // the result that may have the very same elements as this argument
};

struct Phase {
  Array<PlanTensor> arguments;
  Array<PlanTensor> results;
  Array<Instruction> instructions;
  Array<PlanCheck> checks;
  Array<Step> steps;
  Size buffer_bytes = 0;  // of the workspace, before what the steps need for themselves
};

struct Plan {
  std::uint64_t identity = 0;  // a hash, which marks what `prepare` fills
  /// If the constants are in a weights file, the hash that they start with. Otherwise 0.
  std::uint64_t weights_identity = 0;
  Text function;
  Array<int64_t> constants;
  /// The arguments of this one are the weights. Its registers come first, and are kept for `run`.
  Phase prepare;
  Phase run;
  Size prepared_bytes = 0;
  int32_t is_one_step = 0;  // whether `run` has just one, and no checks or buffers
  int32_t unused = 0;
  int32_t is_static = 0;  // whether the types give every shape that `run` takes and returns
};

/// Prepared weights start with this, then the registers. Their buffers follow, on a cache line.
struct PreparedHeader {
  std::uint64_t identity;
};

inline constexpr int64_t kTooManyBytes = int64_t{1} << 60;

/// For sizes that are not negative.
constexpr int64_t add_bytes(int64_t a, int64_t b) { return a >= kTooManyBytes - b ? kTooManyBytes : a + b; }

constexpr int64_t times_bytes(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product < 0 ? kTooManyBytes
                                                               : std::min(product, kTooManyBytes);
}

constexpr int64_t in_cache_lines(int64_t bytes) { return add_bytes(bytes, kCacheLine - 1) & -kCacheLine; }

}  // namespace tilewright::detail
