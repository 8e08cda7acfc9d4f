#include "rules/move_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace tilewright::gen {
namespace {

std::vector<int> read_runs(const Section& schedule, const schema::Table<RunKeys>& table, int element_bytes) {
  std::vector<int> runs;
  int previous = 2 * kMaxMoveTileBytes;
  for (const Section& rule : schedule.tables(table.header)) {
    const int bytes = table.read(rule).run;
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

TransposeRule settle_transpose(const TransposeKeys& keys, int element_bytes) {
  using Dense = TransposeKeys::Dense;
  const int rows = bits_of(keys.tile[0]);
  const int columns = bits_of(keys.tile[1]);

  // Lines of the tile that lie end to end need do so only for as far as one stretch reaches.
  const int stretch = bits_of(keys.vector.value_or(detail::kCacheLine)) - bits_of(keys.cell);
  const auto narrow = [](int bits) { return static_cast<std::int8_t>(bits); };
  return TransposeRule{{narrow(bits_of(keys.cell / element_bytes)), narrow(rows), narrow(columns),
                        narrow(keys.dense == Dense::from ? std::clamp(stretch - columns, 0, rows) : 0),
                        narrow(keys.dense == Dense::to ? std::clamp(stretch - rows, 0, columns) : 0)},
                       keys.vector.value_or(0)};
}

void add_transpose(CopyRules& rules, const TransposeKeys& keys, int element_bytes) {
  if (!keys.is_odd()) return rules.transposes.push_back(settle_transpose(keys, element_bytes));
  rules.odd_tiles.push_back({{keys.cell / element_bytes, static_cast<int>(keys.tile[0]),
                              static_cast<int>(keys.tile[1]), keys.dense},
                             keys.vector.value_or(0)});
}

}  // namespace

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
  rules.copies = read_runs(schedule, copy_key_table(), element_bytes);
  rules.fills = read_runs(schedule, fill_key_table(), element_bytes);
  for (const Section& section : schedule.tables(transpose_key_table().header)) {
    const TransposeKeys keys = read_transpose_keys(section);
    const auto& sizes = keys.element_bytes;
    if (keys.cell % element_bytes != 0 || (!sizes.empty() && std::ranges::count(sizes, element_bytes) == 0))
      continue;
    add_transpose(rules, keys, element_bytes);
    if (keys.stream) add_transpose(rules.streamed, keys, element_bytes);
  }
  for (const Section& section : schedule.tables(copy_key_table().header)) {
    const auto [bytes, streams] = copy_key_table().read(section);
    if (!streams) continue;
    if (bytes < detail::kStreamedPieceBytes) {
      section.place("stream").fail(
          fmt::format("a run must have at least {} bytes to stream", detail::kStreamedPieceBytes));
    }
    rules.streamed.copies.push_back(bytes / element_bytes);
  }
  rules.walks = read_walk_keys(schedule);
  if (rules.walks.empty() || schedule.tables("walk").back().table("when")) {
    schedule.place().fail("a layout schedule must end with a [[walk]] rule that has no `when`");
  }
  if (rules.walks.back().rule.streams)
    schedule.tables("walk").back().place("stream").fail(
        "the last [[walk]] rule may not stream, since some moves never do");
  return rules;
}

}  // namespace tilewright::gen
