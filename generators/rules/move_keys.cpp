#include "rules/move_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilewright::gen {
namespace {

using namespace schema;
using enum Role;
using detail::WalkRule;
using std::int64_t;

constexpr int64_t kMaxBlockBytes = int64_t{1} << 30;

std::string powers_of_two(std::string_view name, const Numbers& sizes) {
  const auto odd = std::ranges::find_if_not(sizes, std::has_single_bit<std::uint64_t>);
  return odd == sizes.end() ? "" : fmt::format("{} takes powers of two, not {}", name, *odd);
}

std::string two_sides(std::string_view name, const Numbers& sides) {
  if (sides.size() == 2) return "";
  return fmt::format("{} takes two numbers: the rows and the columns that it reads", name);
}

// clang-format off
Rows<RunKeys> run_rows() {
  return Rows<RunKeys>{
      {.path = "run", .kind = number(1, kMaxMoveTileBytes, powers_of_two), .role = kernel,
       .member = &RunKeys::run, .is_required = true},
  };
}

Rows<RunKeys> copy_rows() {
  Rows<RunKeys> rows = run_rows();
  rows.push_back({.path = "stream", .kind = flag(), .role = kernel,
                  .member = &RunKeys::stream, .fallback = Value{0}});
  return rows;
}

Rows<TransposeKeys> transpose_rows() {
  return Rows<TransposeKeys>{
      {.path = "cell", .kind = number(1, kMaxMoveTileBytes), .role = kernel,
       .member = &TransposeKeys::cell, .is_required = true},
      {.path = "tile", .kind = numbers(2, kMaxMoveTileBytes, two_sides), .role = kernel,
       .member = &TransposeKeys::tile, .is_required = true},
      {.path = "dense", .kind = one_of(numbered(std::array{"neither", "from", "to"})), .role = kernel,
       .member = &TransposeKeys::dense, .fallback = Value{"neither"}},
      {.path = "vector", .kind = number(8, 256, powers_of_two), .role = kernel,
       .member = &TransposeKeys::vector},
      {.path = "element_bytes", .kind = numbers(1, 8, powers_of_two), .role = kernel,
       .member = &TransposeKeys::element_bytes},
      {.path = "stream", .kind = flag(), .role = kernel,
       .member = &TransposeKeys::stream, .fallback = Value{0}},
  };
}

/// WalkKeys holds the runtime's rule itself, so a row's member is that rule's field.
Rows<WalkKeys> walk_rows() {
  using enum Written;
  const Kind side = one_of(numbered(std::array{"from", "to"}));
  return Rows<WalkKeys>{
      {.path = "when.min_bytes", .kind = number(0, INT64_MAX), .role = condition,
       .member = {&WalkKeys::rule, &WalkRule::least_bytes}, .fallback = Value{0}, .written = if_changed},
      {.path = "when.max_bytes", .kind = number(1, INT64_MAX), .role = condition,
       .member = {&WalkKeys::rule, &WalkRule::most_bytes}, .fallback = Value{INT64_MAX},
       .written = if_changed},
      {.path = "when.min_l2s", .kind = number(0, kMaxBlockBytes), .role = condition,
       .member = {&WalkKeys::rule, &WalkRule::least_l2s}, .fallback = Value{0}, .written = if_changed},
      {.path = "when.element_bytes", .kind = number(1, 8, powers_of_two), .role = condition,
       .member = &WalkKeys::element_bytes, .fallback = Value{0}, .written = if_changed},
      {.path = "when.isa", .kind = instruction_sets(), .role = condition, .member = &WalkKeys::isas},
      {.path = "when.cpu", .kind = cpu_families(), .role = condition, .member = &WalkKeys::cpus},

      {.path = "read", .kind = number(1, kMaxBlockBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::read_bytes}, .is_required = true},
      {.path = "write", .kind = number(1, kMaxBlockBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::write_bytes}, .is_required = true},
      {.path = "block", .kind = number(1, kMaxBlockBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::block_bytes}, .is_required = true},
      {.path = "tile_order", .kind = side, .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::tile_order}, .fallback = Value{"to"}},
      {.path = "block_order", .kind = side, .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::block_order}, .fallback = Value{"to"}},
      {.path = "thread", .kind = number(1, kMaxBlockBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::thread_bytes}, .is_required = true},
      {.path = "ways", .kind = number(1, kMaxMoveTileBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::ways}, .fallback = Value{kMaxMoveTileBytes}},
      {.path = "mirror", .kind = flag(), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::mirrors}, .fallback = Value{0}},
      {.path = "tile", .kind = number(8, kMaxMoveTileBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::tile_bytes}, .fallback = Value{kMaxMoveTileBytes}},
      {.path = "read_streams", .kind = number(0, kMaxMoveTileBytes), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::read_streams}, .fallback = Value{0}, .written = if_changed},
      {.path = "stream", .kind = flag(), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::streams}, .fallback = Value{0}, .written = if_changed},
      {.path = "stage", .kind = flag(), .role = runtime,
       .member = {&WalkKeys::rule, &WalkRule::stages}, .fallback = Value{1}, .written = if_changed},
  };
}
// clang-format on

/// The one range that depends on another key.
void check_least_bytes(const Section& rule) {
  if (const auto when = rule.table("when"))
    when->integer("min_bytes", 0, when->integer("max_bytes", 1, INT64_MAX).value_or(INT64_MAX));
}

}  // namespace

const Table<RunKeys>& copy_key_table() {
  static const Table<RunKeys> table = {.header = "copy", .rows = copy_rows()};
  return table;
}

const Table<RunKeys>& fill_key_table() {
  static const Table<RunKeys> table = {.header = "fill", .rows = run_rows()};
  return table;
}

const Table<TransposeKeys>& transpose_key_table() {
  static const Table<TransposeKeys> table = {.header = "transpose", .rows = transpose_rows()};
  return table;
}

const Table<WalkKeys>& walk_key_table() {
  static const Table<WalkKeys> table = {.header = "walk",
                                        .rows = walk_rows(),
                                        .written_first = {"when", "tile", "read", "write", "block",
                                                          "tile_order", "block_order", "ways", "mirror"}};
  return table;
}

bool WalkKeys::applies(detail::Isa isa, int bytes) const {
  return (isas.empty() || std::ranges::count(isas, isa) != 0) &&
         (element_bytes == 0 || element_bytes == bytes);
}

bool WalkKeys::suits(detail::Cpu cpu) const { return cpus.empty() || std::ranges::count(cpus, cpu) != 0; }

std::array<unsigned char, sizeof(WalkRule)> WalkKeys::rule_bytes() const {
  // Copying key by key leaves out the padding, which may hold anything.
  WalkKeys copy = {};
  std::memset(static_cast<void*>(&copy.rule), 0, sizeof copy.rule);
  for (const auto& key : walk_key_table().rows) {
    if (const std::optional<Value> value = key.get(*this)) key.set(copy, *value);
  }
  std::array<unsigned char, sizeof(WalkRule)> bytes;
  std::memcpy(bytes.data(), &copy.rule, bytes.size());
  return bytes;
}

bool TransposeKeys::is_odd() const { return !std::has_single_bit<std::uint64_t>(cell * tile[0] * tile[1]); }

TransposeKeys read_transpose_keys(const Section& rule) {
  const TransposeKeys keys = transpose_key_table().read(rule);
  const auto [rows, columns] = keys.tile;
  const SourcePlace tile = rule.place("tile");
  if (const int64_t bytes = keys.cell * rows * columns; bytes > kMaxMoveTileBytes)
    tile.fail(fmt::format("a tile may have at most {} bytes, but this has {}", kMaxMoveTileBytes, bytes));
  using Dense = TransposeKeys::Dense;
  // The rows of a tile that is dense where it is written may be any number, and so may the columns of its
  // opposite.
  const Numbers free_sides = keys.dense == Dense::to     ? Numbers{columns}
                             : keys.dense == Dense::from ? Numbers{rows}
                                                         : Numbers{rows, columns};
  if (const int64_t bytes = keys.cell * std::ranges::max(keys.is_odd() ? free_sides : Numbers{rows, columns});
      bytes > 1 << detail::kMaxStretchBits) {
    tile.fail(fmt::format("a side of a tile may have at most {} bytes, but this has {}",
                          1 << detail::kMaxStretchBits, bytes));
  }
  if (const std::string fault = powers_of_two("tile", free_sides); !fault.empty()) tile.fail(fault);
  if (const std::string fault = powers_of_two("the cell of a dense tile", {keys.cell});
      keys.dense != Dense::neither && !fault.empty())
    rule.place("cell").fail(fault);
  const int64_t written = keys.cell * (keys.is_odd()             ? columns
                                       : keys.dense == Dense::to ? rows * columns
                                                                 : rows);
  const bool writes_vectors = keys.is_odd() ? keys.dense == Dense::to : keys.dense != Dense::from;
  if (keys.stream && (!writes_vectors || std::min<int64_t>(written, keys.vector.value_or(INT32_MAX)) <
                                             detail::kStreamedPieceBytes)) {
    rule.place("stream").fail(fmt::format(
        "a kernel can stream only if it writes its whole tile in order, in vectors of at least {} bytes",
        detail::kStreamedPieceBytes));
  }
  return keys;
}

std::vector<WalkKeys> read_walk_keys(const Section& schedule) {
  std::vector<WalkKeys> walks;
  for (const Section& rule : schedule.tables(walk_key_table().header)) {
    check_least_bytes(rule);
    walks.push_back(walk_key_table().read(rule));
  }
  return walks;
}

}  // namespace tilewright::gen
