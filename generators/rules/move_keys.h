// The rules of a layout schedule as its file spells them, before an element size gives them meaning. Sizes
// are in bytes. None of these rules inherits from another. docs/schedules.md explains each key.
#pragma once

#include <array>
#include <vector>

#include "contract/move_table.h"
#include "rules/key_table.h"

namespace tilewright::gen {

/// A kernel's tile is unrolled completely, so this bounds its code.
inline constexpr int kMaxMoveTileBytes = 4096;

/// A [[copy]] or a [[fill]] rule.
struct RunKeys {
  int run;
  bool stream = false;  // only for a copy
};

struct TransposeKeys {
  using Dense = detail::OddTile::Dense;

  int cell;
  std::array<std::int64_t, 2> tile;  // rows and columns of cells
  Dense dense;
  std::optional<int> vector;
  std::vector<std::int64_t> element_bytes = {};  // empty for any
  bool stream = false;

  /// Whether one of its sizes is no power of two.
  bool is_odd() const;
};

/// A [[walk]] rule, with the conditions that the generator tests. An empty list matches everything.
struct WalkKeys {
  detail::WalkRule rule;
  std::vector<detail::Isa> isas = {};
  std::vector<detail::Cpu> cpus = {};
  int element_bytes = 0;  // 0 for any

  bool applies(detail::Isa isa, int bytes) const;
  bool suits(detail::Cpu cpu) const;
  /// Those of `rule`, with zeros between its fields. They are the same on every target.
  std::array<unsigned char, sizeof(detail::WalkRule)> rule_bytes() const;
};

const schema::Table<RunKeys>& copy_key_table();
const schema::Table<RunKeys>& fill_key_table();
const schema::Table<TransposeKeys>& transpose_key_table();
const schema::Table<WalkKeys>& walk_key_table();

/// Both throw ScheduleError for a rule that is not valid.
TransposeKeys read_transpose_keys(const Section& rule);
std::vector<WalkKeys> read_walk_keys(const Section& schedule);

}  // namespace tilewright::gen
