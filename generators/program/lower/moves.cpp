#include "program/lower/moves.h"

#include <bit>
#include <ranges>
#include <set>

#include "rules/move_rules.h"

namespace tilewright::gen {
namespace {

using detail::OddTile;
using std::int64_t;

// Past these, kernels that overlap waste little, and an exact one would be long.
constexpr int64_t kMostOddSide = 23;
constexpr int64_t kMostOddCellBytes = 63;

bool is_power_of_two(int64_t size) { return std::has_single_bit(static_cast<std::uint64_t>(size)); }

// The kernels for powers of two cover a multiple of 8 exactly, and are no slower there. A kernel of its own
// holds a register for each row, and needs two more to shuffle them.
bool gains_from_a_kernel(int64_t side, const Machine& machine) {
  return !is_power_of_two(side) && side % 8 != 0 &&
         side <= std::min<int64_t>(kMostOddSide, machine.vector_registers - 2);
}

// The shuffles of such kernels pay only on the instruction sets whose schedule lists some.
bool wants_odd_tiles(const Machine& machine) {
  const Section schedule = stock_schedule("layout/" + root_machine(machine).isa_name() + ".toml");
  return !read_move_rules(schedule, 1).odd_tiles.empty();
}

OddTile odd_tile_of(const MoveStep& move, const Machine& machine) {
  const bool packs = move.kind == detail::Step::Kind::pack;
  if (!packs && move.kind != detail::Step::Kind::unpack) return {};
  const View& plain = packs ? move.from : move.to;
  const Shape& packed = (packs ? move.to : move.from).shape;
  const int64_t bytes = bytes_of(plain.buffer->type);

  // From the innermost outwards: the side that is adjacent in both tensors, and then the one after it.
  int64_t cell = 1;
  int64_t side = 0;
  for (std::size_t t = move.tiling.inner_dims_pos.size(); t-- > 0 && side == 0;) {
    const std::optional<int64_t> size = constant_size(packed[plain.shape.size() + t]);
    if (!size || *size > kMostOddCellBytes) break;
    if (*size <= 1) continue;
    if (cell == 1 && plain.strides[move.tiling.inner_dims_pos[t]]->is(1)) {
      cell = *size;
    } else {
      side = *size;
    }
  }
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  if (!is_power_of_two(cell)) {
    if (cell * bytes > kMostOddCellBytes) return {};
    // A stretch of about a cache line, which may not be more than the packed side has.
    const int64_t cells =
        std::clamp<int64_t>(std::bit_floor<std::uint64_t>(detail::kCacheLine / (cell * bytes)), 4, 8);
    const int along_tile =
        narrow(side == 0 ? cells : std::min<int64_t>(cells, std::bit_floor<std::uint64_t>(side)));
    return {narrow(cell), packs ? along_tile : narrow(cells), packs ? narrow(cells) : along_tile};
  }
  const int cells = machine.lanes(narrow(cell * bytes));
  if (!gains_from_a_kernel(side, machine) || cells < 2) return {};
  return packs ? OddTile{narrow(cell), narrow(side), cells, OddTile::Dense::to}
               : OddTile{narrow(cell), cells, narrow(side), OddTile::Dense::from};
}

}  // namespace

void schedule_moves(Phase& phase, const Machine& machine) {
  std::set<const Buffer*> used_later;
  std::optional<bool> is_wanted;
  const std::vector<Step*> steps = inner_steps(phase.steps);
  for (Step* step : std::views::reverse(steps)) {
    if (auto* move = std::get_if<MoveStep>(&step->action)) {
      move->may_stream =
          move->to.buffer->kind == Buffer::Kind::result && !used_later.contains(move->to.buffer);
      const OddTile tile = odd_tile_of(*move, machine);
      if (tile.cell != 0 && !is_wanted) is_wanted = wants_odd_tiles(machine);
      if (is_wanted.value_or(false)) move->odd_tile = tile;
    }
    for_each_buffer(*step, [&](const Buffer* buffer) { used_later.insert(buffer); });
  }
}

}  // namespace tilewright::gen
