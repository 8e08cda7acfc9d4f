// A [[matmul]] rule as its file spells it, before defaults, types and a machine give it meaning.
// docs/schedules.md explains each key.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "contract/matmul_rule.h"
#include "rules/section.h"

namespace tilewright::gen {

inline constexpr std::int64_t kMaxTileExtent = 1 << 16;
inline constexpr std::int64_t kMaxTileElements = 1 << 24;

struct MatmulKeys {
  /// "bf16" is any lhs times a bf16 rhs, and "f32xbf16" names both.
  struct TypePattern {
    std::optional<ElementType> lhs;
    ElementType rhs;
  };

  /// An empty list or name matches everything.
  struct When {
    std::vector<TypePattern> types;
    std::vector<detail::Isa> isas;
    std::string name;
    detail::MatmulRule::Range sizes[3];
    std::uint8_t lhs = detail::kAnyForm;
    std::uint8_t rhs = detail::kAnyForm;
    std::vector<detail::Cpu> cpus = {};
  };

  struct Operand {
    std::optional<detail::PackLevel> pack;
    std::optional<detail::TileOrder> layout;
  };

  using Triple = std::array<std::int64_t, 3>;
  using Number = std::optional<std::int64_t>;
  using List = std::optional<std::vector<std::int64_t>>;

  /// Where the rule was read, for errors.
  std::optional<Section> source;
  When when;

  // A change to these needs new kernels.
  std::optional<Triple> tile;
  std::optional<ElementType> lhs_as;
  std::optional<detail::Loop> vectorize;
  std::optional<bool> rhs_fuse;
  List kernel_rows;
  List kernel_columns;
  std::optional<bool> mask;
  Number lanes;
  Number unroll;
  Number prefetch_lines;
  Number prefetch_cache;

  // The runtime reads these. The order within a layout's tile is the exception: it shapes the kernels.
  std::optional<Triple> block;
  std::optional<std::string> order;
  Operand lhs;
  Operand rhs;
  Operand out;
  Number prefetch_ahead;
  std::optional<bool> prefetch_lhs;
  std::optional<bool> prefetch_out;
  Number thread_grain;
  Number thread_pieces;
  Number thread_piece_grains;
  List thread_overhead;
  Number sums_bytes;

  [[noreturn]] void fail(std::string_view key, std::string_view reason) const;
};

/// Every [[matmul]] rule of a schedule, in order. Throws ScheduleError for a key that is wrong in itself.
std::vector<MatmulKeys> read_matmul_keys(const Section& schedule);

/// As in "NKkn", for an operand whose rows and columns are the two `letters`, such as "kn".
std::string layout_name(detail::TileOrder order, std::string_view letters);

}  // namespace tilewright::gen
