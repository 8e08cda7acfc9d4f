// A [[matmul]] rule of a schedule, as the runtime reads it. docs/schedules.md explains each key.
//
// A rule holds no pointer and no implicit padding, so its bytes mean the same on every target. It names its
// kernels by their place in a list that goes with it.
//
// Compiled programs hold these bytes, so no field may move while the plan format stays. A new field takes a
// byte of `unused`. Older programs have 0 there, so 0 must mean what happened before the field was added.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "contract/basics.h"
#include "tilewright/packed_rhs.h"

namespace tilewright::detail {

/// The loop depth at which an operand is copied into a packed buffer.
enum class PackLevel : std::uint8_t { edges, tile, block, whole };
inline constexpr const char* kPackLevelNames[] = {"edges", "tile", "block", "whole"};
constexpr const char* name_of(PackLevel level) { return kPackLevelNames[static_cast<int>(level)]; }

/// An operand's dimensions are its rows and its columns: m and k, k and n, or m and n. Without either flag, a
/// packed operand is row-major in its tiles and row-major within each.
struct TileOrder {
  bool column_major_tiles = false;
  bool column_major_inside = false;

  bool operator==(const TileOrder&) const = default;
};

struct OperandRule {
  PackLevel pack = PackLevel::edges;
  TileOrder order;
};

/// How a tile kernel finds its vectors, which decides the strides that it can read in place.
enum class KernelKind : std::uint8_t {
  rows,         // along n, in rhs rows that are rhs_inner apart
  interleaved,  // along n, with the k of one tile adjacent in the rhs
  dot,          // as interleaved, and adjacent in the lhs too, for dot-product instructions
  along_k,  // along k in both operands, whose sums are reduced at the end; rhs columns are rhs_inner apart
};

/// The ways that an operand can lie in memory, as bits. A vector is both plain and transposed.
enum Form : std::uint8_t { kPlain = 1, kTransposed = 2, kStrided = 4, kPacked = 8, kAnyForm = 15 };
inline constexpr const char* kFormNames[] = {"plain", "transposed", "strided", "packed"};
/// An operand that has two forms goes by the first.
constexpr const char* name_of(Form form) { return kFormNames[std::countr_zero<unsigned>(form)]; }

/// Lines that are a multiple of this many bytes apart fall in only a few of a cache's sets, so a kernel that
/// comes back to them finds them gone. An input with such a stride is aliased.
inline constexpr int64_t kAliasingBytes = 1024;
/// The inputs that are, as bits.
enum Aliased : std::uint8_t { kAliasedLhs = 1, kAliasedRhs = 2 };
inline constexpr const char* kAliasedNames[] = {"lhs", "rhs"};

enum Loop : std::uint8_t { kM, kN, kK };

inline constexpr int kMaxKernelSizes = 20;

/// The largest k of a tile in the stock library. When memory runs out, BLAS walks with buffers on the stack,
/// and the narrowest of them must fit there.
inline constexpr int64_t kMaxStockTileDepth = 64;

/// The kernels that follow a rule's tile kernels in its list. Those that it never needs are null.
/// kCopyRhs is its largest tile kernel once more, which also stores the rhs that it reads.
/// kOneColumn is a tile kernel of `column_rows` x 1 whose vectors run down the column.
enum Helper : std::uint8_t {
  kConvertLhs,
  kFindRanges,
  kFindScales,
  kAddProducts,
  kCopyRhs,
  kOneColumn,
  kHelperCount
};

struct MatmulRule {
  struct Range {
    int64_t least = 0;
    int64_t most = INT64_MAX;
  };

  Range when[3];                    // by Loop
  int64_t tile[3] = {};             // positive
  int64_t block[3] = {};            // 0 for the whole extent
  int64_t thread_grain = 1;         // multiply-adds that are worth one more thread
  int64_t sums_bytes = 0;           // the most that a thread keeps of sums that out cannot hold
  int32_t thread_pieces = 1;        // for each thread
  int32_t thread_overhead[2] = {};  // what starting a piece costs, counted as extra rows and columns
  int32_t prefetch_ahead = 0;       // steps along the rhs panel; 0 fetches the next block instead
  ElementType kernel_lhs = ElementType::f32;
  ElementType sum = ElementType::f32;
  int32_t first_kernel = 0;  // the kernel for rows[r] and columns[c] is r * column_sizes + c after this

  // Each list descends, and ends with a size that can cover 1. A masked kernel covers the widths from
  // least_columns up to columns.
  std::uint8_t rows[kMaxKernelSizes] = {};
  std::uint16_t columns[kMaxKernelSizes] = {};
  std::uint16_t least_columns[kMaxKernelSizes] = {};
  std::uint8_t row_sizes = 0;
  std::uint8_t column_sizes = 0;

  std::uint8_t when_lhs = kAnyForm;
  std::uint8_t when_rhs = kAnyForm;
  OperandRule lhs;
  OperandRule rhs;
  OperandRule out;
  KernelKind kind = KernelKind::rows;
  Loop block_order[3] = {kN, kK, kM};  // outermost first
  Loop inner_tiles = kN;
  std::uint8_t prefetch_lines = 0;  // that a kernel fetches in each step
  bool prefetch_sums = false;
  bool fuses_copy = false;  // the first rows of a block pack its rhs as they multiply
  /// A matmul of one block may do without the walker: see direct.h.
  bool is_direct = false;
  std::uint16_t thread_piece_grains = 1;  // the least work in a piece, where a thread has several
  bool prefetch_lhs = false;
  std::uint8_t lhs_copy_factor = 0;       // times sums_bytes: the most in a copy that only the strides force
  std::uint8_t thread_work_per_byte = 0;  // multiply-adds that take as long as packing a byte of the rhs
  /// It computes the transpose of out. The conditions see the product as it was, and all else as it becomes.
  bool transposes = false;
  // A block may have as many of these as the cache has bytes. 0 sets no limit.
  std::uint32_t l1_bytes_per_k = 0;
  std::uint16_t l2_bytes_per_element = 0;  // of the input that the inner tile loop goes through
  std::uint16_t panel = 0;                 // a power of two; kernels that are wider read several at once
  std::uint16_t column_rows = 0;
  bool masks_depth = false;       // its kernels along k take a partial last tile where it lies
  std::uint8_t thread_share = 0;  // so many pieces above one another share their packed rhs
  std::uint8_t when_aliased = 0;  // any of these bits, or no condition
  std::uint8_t burst = 1;         // the steps that the largest kernel takes at once
  std::uint8_t unused[6] = {};

  int helper(Helper which) const { return first_kernel + row_sizes * column_sizes + which; }
};

static_assert(std::has_unique_object_representations_v<MatmulRule>);

/// Whether its kernel for one column loads the rows of the lhs as vectors, and does not transpose them.
constexpr bool needs_adjacent_rows(const MatmulRule& rule) {
  return rule.column_rows != 0 && rule.lhs.order.column_major_inside;
}

/// How a k x n rhs is packed for `rule`.
constexpr PackedLayout packed_layout_of(const MatmulRule& rule, ElementType type, int64_t k, int64_t n) {
  const auto [by_columns, inside_by_columns] = rule.rhs.order;
  return {type,
          k,
          n,
          static_cast<int32_t>(rule.tile[kK]),
          static_cast<int32_t>(rule.tile[kN]),
          {by_columns ? 'N' : 'K', by_columns ? 'K' : 'N', inside_by_columns ? 'n' : 'k',
           inside_by_columns ? 'k' : 'n'}};
}

/// What is added to a quantized lhs to bring it into the range of the type that the kernels read.
constexpr int32_t stored_offset(ElementType lhs, ElementType kernel_lhs) {
  if (lhs == ElementType::i8 && kernel_lhs == ElementType::u8) return 128;
  return lhs == ElementType::u8 && kernel_lhs == ElementType::i8 ? -128 : 0;
}

}  // namespace tilewright::detail
