// What `tilewright tune` and the probe say to each other. The probe is the program that checks and times
// candidates on the CPU that is being tuned, and it decides nothing.
//
// A request is a Request and then its parts, each as an int64 size and that many bytes. A reply is one line
// of text that follows kReplyMark, so that whatever a runner prints can be told from it. Its first word is
// "ok", "need" and the places of kernels that must be compiled first, or "error" and the reason.
#pragma once

#include <cstdint>

#include "tilewright/block_rhs.h"
#include "tilewright/packed_rhs.h"

namespace tilewright::probe {

using std::int32_t;
using std::int64_t;

inline constexpr const char* kReplyMark = "tilewright-probe: ";

enum class Verb : int32_t {
  /// `number` is the threads, or 0 for the default, and the part caps the instruction set. The reply is the
  /// instruction set, the CPU's family, the threads, the bytes of L1, L2 and memory, and the CPU's name.
  set_up,
  open_matmul,   // an array of `number` Matmul, which are the shapes that one rule is tried on
  open_moves,    // an array of Move, for elements of `number` bytes
  open_program,  // the arguments and then the results, each a Tensor followed by its bytes, if it has any
  /// Puts a candidate in seat `number` and checks its result. The first part is an array of int32 with the
  /// number of each of its kernels. The others are a MatmulRule, or an array of WalkRule, or those of
  /// ProgramPart.
  seat,
  /// Times both seats, starting with `number`. The reply is the seconds of a call in each, shape by shape.
  time,
  /// Keeps every thread busy for a moment. The reply is the least part of that time for which one of them
  /// ran.
  cpu_share,
};

struct Request {
  Verb verb;
  int32_t number;
  int32_t parts;
  int32_t seconds;  // after which the probe ends itself, as the tuner may have no way to
};

inline constexpr int kSeats = 2;

/// The least time that a request to time one shape takes.
inline constexpr double kTimingSeconds = 1e-3;
/// A seat's turn has as many calls as fill this.
inline constexpr double kTurnSeconds = 100e-6;
/// A call that takes longer is not run beforehand to warm the caches.
inline constexpr double kLongCall = 2e-3;

inline constexpr int32_t kNoKernel = -1;
inline constexpr int32_t kMissingKernel = -2;

/// Strides count elements.
struct Matrix {
  int64_t row_stride;
  int64_t column_stride;
};

/// The rest of a BlockLayout, for a rhs that is block-quantized.
struct Blocks {
  int32_t are_used;
  BlockFormat format;
  int32_t block;
  ElementType scale_type;
  int64_t has_zero_points;
};

struct Matmul {
  int64_t batch;  // 1 with a prepacked rhs
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix lhs;
  Matrix rhs;
  Matrix out;
  ElementType lhs_type;  // with blocks, the caller's is f32, and i8 says that it is quantized
  ElementType rhs_type;
  ElementType sum_type;
  int32_t is_prepacked;
  int32_t misalignment;  // bytes from a cache line to each operand that is not prepacked
  int32_t threads;       // 0 for those of set_up
  PackedLayout layout;
  Blocks blocks;
};

inline constexpr int kMostDims = 8;

/// `shape` is the side that is neither packed nor padded.
struct Move {
  enum class Kind : int32_t { pack, unpack, pad };

  Kind kind = Kind::pack;
  std::int16_t rank = 0;
  std::int16_t tile_count = 0;
  int64_t shape[kMostDims] = {};
  int64_t positions[kMostDims] = {};
  int64_t tiles[kMostDims] = {};
  int64_t permutation[kMostDims] = {};
  int64_t low[kMostDims] = {};
  int64_t high[kMostDims] = {};
};

inline constexpr int kMostTensorDims = 32;

/// Dense, unless it comes with bytes and strides.
struct Tensor {
  enum class Role : int32_t { argument, weight, result };

  Role role = Role::argument;
  ElementType type = ElementType::f32;
  int32_t is_truth = 0;
  int32_t rank = 0;
  int64_t shape[kMostTensorDims] = {};
  int64_t strides[kMostTensorDims] = {};
};

/// kPlaces has a KernelPlace for each of the candidate's kernels.
enum ProgramPart : int { kPlan = 1, kConstants, kPlaces };

struct KernelPlace {
  int32_t group;
  int32_t place;
};

}  // namespace tilewright::probe
