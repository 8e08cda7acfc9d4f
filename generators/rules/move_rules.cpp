#include "rules/move_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace tilewright::gen {
namespace {

using detail::Side;

constexpr std::int64_t kAnySize = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMaxBlockBytes = std::int64_t{1} << 30;
/// A tile is unrolled completely.
constexpr int kMaxTileBytes = 4096;

enum class Dense { neither, from, to };

template <class T>
T required(const Section& rule, std::string_view key, const std::optional<T>& value) {
  if (!value) rule.place().fail(fmt::format("this rule needs a value for {}", key));
  return *value;
}

int power_of_two(const Section& rule, std::string_view key, std::int64_t value) {
  if (!std::has_single_bit(static_cast<std::uint64_t>(value))) {
    rule.place(key).fail(fmt::format("{} takes powers of two, not {}", key, value));
  }
  return static_cast<int>(value);
}

int read_bytes(const Section& rule, std::string_view key) {
  return power_of_two(rule, key, required(rule, key, rule.integer(key, 1, kMaxTileBytes)));
}

std::vector<int> read_runs(const Section& schedule, std::string_view kind, int element_bytes) {
  std::vector<int> runs;
  int previous = 2 * kMaxTileBytes;
  for (const Section& rule : schedule.tables(kind)) {
    rule.allow_only({"run"});
    const int bytes = read_bytes(rule, "run");
    if (bytes >= previous) {
      rule.place("run").fail(fmt::format("this rule is never used: it follows a run of {}", previous));
    }
    previous = bytes;
    if (bytes > element_bytes) runs.push_back(bytes / element_bytes);
  }
  runs.push_back(1);
  return runs;
}

int bits_of(std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

/// Nothing if its cell would split an element.
std::optional<TransposeRule> read_transpose(const Section& rule, int element_bytes) {
  rule.allow_only({"cell", "tile", "dense", "vector"});
  const int cell = read_bytes(rule, "cell");
  const auto tile = required(rule, "tile", rule.integers("tile", 2, kMaxTileBytes));
  if (tile.size() != 2)
    rule.place("tile").fail("tile takes two numbers: the rows and the columns that it reads");
  if (cell * tile[0] * tile[1] > kMaxTileBytes) {
    rule.place("tile").fail(fmt::format("a tile may have at most {} bytes, but this has {}", kMaxTileBytes,
                                        cell * tile[0] * tile[1]));
  }
  if (cell * std::max(tile[0], tile[1]) > 1 << detail::kMaxStretchBits) {
    rule.place("tile").fail(fmt::format("a side of a tile may have at most {} bytes, but this has {}",
                                        1 << detail::kMaxStretchBits, cell * std::max(tile[0], tile[1])));
  }
  const int rows = bits_of(power_of_two(rule, "tile", tile[0]));
  const int columns = bits_of(power_of_two(rule, "tile", tile[1]));
  const auto dense = static_cast<Dense>(rule.choice("dense", {"neither", "from", "to"}).value_or(0));
  const auto vector = rule.integer("vector", 8, 256);
  const int vector_bytes = vector ? power_of_two(rule, "vector", *vector) : 0;
  if (cell < element_bytes) return std::nullopt;

  // Lines of the tile that lie end to end need do so only for as far as one stretch reaches.
  const int stretch = bits_of(vector.value_or(detail::kCacheLine)) - bits_of(cell);
  const auto narrow = [](int bits) { return static_cast<std::int8_t>(bits); };
  return TransposeRule{{narrow(bits_of(cell / element_bytes)), narrow(rows), narrow(columns),
                        narrow(dense == Dense::from ? std::clamp(stretch - columns, 0, rows) : 0),
                        narrow(dense == Dense::to ? std::clamp(stretch - rows, 0, columns) : 0)},
                       vector_bytes};
}

WalkKeys read_walk(const Section& rule) {
  rule.allow_only(
      {"when", "read", "write", "block", "tile_order", "block_order", "thread", "ways", "mirror", "tile"});
  const auto bytes = [&](std::string_view key) {
    return required(rule, key, rule.integer(key, 1, kMaxBlockBytes));
  };
  const auto side = [&](std::string_view key) {
    return static_cast<Side>(rule.choice(key, {"from", "to"}).value_or(1));
  };
  WalkKeys keys = {{kAnySize, bytes("read"), bytes("write"), bytes("block"), side("tile_order"),
                    side("block_order"), bytes("thread"),
                    rule.integer("ways", 1, kMaxTileBytes).value_or(kMaxTileBytes),
                    rule.flag("mirror").value_or(false)}};
  keys.rule.tile_bytes = rule.integer("tile", 8, kMaxTileBytes).value_or(kMaxTileBytes);
  if (const auto when = rule.table("when")) {
    when->allow_only({"min_bytes", "max_bytes", "element_bytes", "isa", "cpu"});
    keys.rule.most_bytes = when->integer("max_bytes", 1, kAnySize).value_or(kAnySize);
    keys.rule.least_bytes = when->integer("min_bytes", 0, keys.rule.most_bytes).value_or(0);
    if (const auto size = when->integer("element_bytes", 1, 8))
      keys.element_bytes = power_of_two(*when, "element_bytes", *size);
    keys.isas = read_isas(*when);
    keys.cpus = read_cpus(*when);
  }
  return keys;
}

}  // namespace

bool WalkKeys::applies(detail::Isa isa, int bytes) const {
  return (isas.empty() || std::ranges::count(isas, isa) != 0) &&
         (element_bytes == 0 || element_bytes == bytes);
}

bool WalkKeys::suits(detail::Cpu cpu) const { return cpus.empty() || std::ranges::count(cpus, cpu) != 0; }

std::vector<WalkKeys> read_walk_keys(const Section& schedule) {
  std::vector<WalkKeys> walks;
  for (const Section& section : schedule.tables("walk")) walks.push_back(read_walk(section));
  return walks;
}

std::vector<WalkKeys> library_walks(const ScheduleFolder& schedules, detail::Isa isa, int element_bytes) {
  std::vector<Section> files = schedules.tuned;
  files.push_back(schedules(fmt::format("layout/{}.toml", name_of(isa))));
  std::vector<WalkKeys> walks;
  for (const Section& file : files) {
    for (const WalkKeys& keys : read_walk_keys(file)) {
      if (keys.applies(isa, element_bytes)) walks.push_back(keys);
    }
  }
  return walks;
}

MoveRules read_move_rules(const Section& schedule, int element_bytes) {
  MoveRules rules;
  rules.copies = read_runs(schedule, "copy", element_bytes);
  rules.fills = read_runs(schedule, "fill", element_bytes);
  for (const Section& section : schedule.tables("transpose")) {
    if (const auto rule = read_transpose(section, element_bytes)) rules.transposes.push_back(*rule);
  }
  rules.walks = read_walk_keys(schedule);
  if (rules.walks.empty() || schedule.tables("walk").back().table("when")) {
    schedule.place().fail("a layout schedule must end with a [[walk]] rule that has no `when`");
  }
  return rules;
}

}  // namespace tilewright::gen
