// A [[matmul]] rule as its file spells it, before defaults, types and a machine give it meaning. The table of
// its keys is in matmul_keys.cpp, and docs/schedules.md explains each.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "contract/block_table.h"
#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "contract/matmul_rule.h"
#include "rules/key_table.h"

namespace tilewright::gen {

inline constexpr std::int64_t kMaxTileExtent = 1 << 16;
inline constexpr std::int64_t kMaxTileElements = 1 << 24;
inline constexpr std::int64_t kMaxUnroll = 16;
inline constexpr std::int64_t kMaxThreadGrain = std::int64_t{1} << 60;

struct MatmulKeys {
  /// "bf16" is any lhs times a bf16 rhs, and "f32xbf16" names both.
  struct TypePattern {
    std::optional<ElementType> lhs;
    ElementType rhs;
    bool is_small = false;   // "u8xi7"
    bool is_blocks = false;  // "blocks", or with a format "q4_0"; the lhs is then i8 or f32
    std::optional<BlockFormat> format = {};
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
    std::uint8_t aliased = 0;
  };

  struct Operand {
    std::optional<detail::PackLevel> pack;
    std::optional<detail::TileOrder> layout;
  };

  using Triple = std::array<std::int64_t, 3>;
  using Number = std::optional<std::int64_t>;
  using List = std::optional<std::vector<std::int64_t>>;

  /// What sizes the kernels of a rule that lists none.
  struct DefaultKernels {
    Number sums_percent;
    Number row_percent;
    Number max_side;
    List reserve;
  };

  /// Where the rule was read, for errors.
  std::optional<Section> source;
  When when;

  std::optional<Triple> tile;
  std::optional<ElementType> lhs_as;
  std::optional<detail::Loop> vectorize;
  std::optional<bool> rhs_fuse;
  List kernel_rows;
  List kernel_columns;
  std::optional<bool> mask;
  std::optional<bool> shallow;
  Number burst;
  Number lanes;
  Number column_rows;
  Number rhs_panel;
  DefaultKernels default_kernels;
  Number unroll;
  Number prefetch_lines;
  Number prefetch_cache;
  std::optional<Triple> block;
  Number cache_l1;
  Number cache_l2;
  std::optional<bool> transpose;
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
  /// The keys whose rows name no member. They only pass through, to fields of the runtime's rule.
  std::map<std::string_view, schema::Value> by_path;

  [[noreturn]] void fail(std::string_view key, std::string_view reason) const;
};

using MatmulKeyTable = schema::Table<MatmulKeys, detail::MatmulRule>;
const MatmulKeyTable& matmul_key_table();

/// Every [[matmul]] rule of a schedule, in order. Throws ScheduleError for a key that is wrong in itself.
std::vector<MatmulKeys> read_matmul_keys(const Section& schedule);

/// As in "NKkn", for an operand whose rows and columns are the two `letters`, such as "kn".
std::string layout_name(detail::TileOrder order, std::string_view letters);

}  // namespace tilewright::gen
