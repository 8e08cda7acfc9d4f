// Packs, unpacks and pads, one after another, under a list of walk rules. A plain loop gives the right
// results.
#include <bit>
#include <numeric>

#include "case.h"
#include "contract/move_table.h"
#include "layout/move.h"

namespace tilewright::probe {
namespace {

using Shape = std::vector<int64_t>;

constexpr std::uint64_t kPadding = 0x5555555555555555;

int64_t elements_of(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

struct MoveOperands {
  MoveOperands(const Move& described, int bytes)
      : move(described), plain(move.shape, move.shape + move.rank) {
    // For each dimension of the other side: the plain one that it walks, and by how much.
    std::vector<std::pair<int64_t, int64_t>> steps;
    Shape tile_of(move.rank, 1);
    for (int t = 0; t < move.tile_count; ++t) tile_of[move.positions[t]] = move.tiles[t];
    for (int j = 0; j < move.rank; ++j) {
      const int64_t d = move.permutation[j];
      other.push_back(move.low[d] + detail::ceil_div(plain[d], tile_of[d]) + move.high[d]);
      steps.emplace_back(d, tile_of[d]);
    }
    for (int t = 0; t < move.tile_count; ++t) {
      other.push_back(move.tiles[t]);
      steps.emplace_back(move.positions[t], 1);
    }
    const bool unpacks = move.kind == Move::Kind::unpack;
    source = Bytes(detail::round_up(elements_of(unpacks ? other : plain) * bytes, 8));
    out = Bytes(elements_of(unpacks ? plain : other) * bytes);
    expected = Bytes(static_cast<int64_t>(out.size()));
    const std::span words = source.as<std::uint64_t>();
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = scatter(i);

    Shape index(other.size()), at(move.rank);
    for (int d = 0; d < move.rank; ++d) at[d] = -move.low[d];
    for (int64_t i = 0, count = elements_of(other); i < count; ++i) {
      int64_t offset = 0;
      bool is_inside = true;
      for (int d = 0; d < move.rank; ++d) {
        is_inside &= at[d] >= 0 && at[d] < plain[d];
        offset = offset * plain[d] + at[d];
      }
      const void* from =
          is_inside ? source.data() + (unpacks ? i : offset) * bytes : static_cast<const void*>(&kPadding);
      if (is_inside || !unpacks) std::memcpy(expected.data() + (unpacks ? offset : i) * bytes, from, bytes);
      for (std::size_t j = other.size(); j-- > 0;) {
        at[steps[j].first] += steps[j].second;
        if (++index[j] < other[j]) break;
        at[steps[j].first] -= steps[j].second * std::exchange(index[j], 0);
      }
    }
  }

  Status call(const detail::MoveTable& table, const Context& context) const {
    const auto first = [](const int64_t* list, int count) { return detail::List(list, count); };
    const detail::TilingLists tiling = {first(move.positions, move.tile_count),
                                        first(move.tiles, move.tile_count),
                                        first(move.permutation, move.rank)};
    if (move.kind == Move::Kind::unpack)
      return detail::unpack(table, {source.data(), other, {}}, {out.data(), plain, {}}, tiling, context);
    const detail::Strided from = {source.data(), plain, {}};
    const detail::Strided to = {out.data(), other, {}};
    if (move.kind == Move::Kind::pack) return detail::pack(table, from, to, tiling, &kPadding, context);
    return detail::pad(table, from, to, first(move.low, move.rank), first(move.high, move.rank), &kPadding,
                       context);
  }

  Move move;
  Shape plain;
  Shape other;  // packed or padded
  Bytes source, out, expected;
};

class MoveCase : public Case {
 public:
  MoveCase(std::span<const Move> moves, int element_bytes)
      : stock_(detail::select_mover(*kMoveTables[std::countr_zero<unsigned>(element_bytes)],
                                    detail::usable_isas())) {
    for (const Move& move : moves) operands_.emplace_back(move, element_bytes);
  }

  Status prepare(int seat) override {
    if (stock_ == nullptr) return detail::no_usable_isa("pack");
    movers_[seat] = *stock_;
    movers_[seat].walks = seats[seat].parts[1].as<const detail::WalkRule>();
    tables_[seat] = {{&movers_[seat], 1}};
    for (const MoveOperands& each : operands_) std::memset(each.out.data(), 0x7f, each.out.size());
    return {};
  }

  Status call(int seat) override {
    for (const MoveOperands& each : operands_) TILEWRIGHT_TRY(each.call(tables_[seat], context));
    return {};
  }

  Status check() override {
    for (const MoveOperands& each : operands_) {
      if (std::memcmp(each.out.data(), each.expected.data(), each.out.size()) != 0)
        return Status::error(StatusCode::invalid_argument, "the result is wrong");
    }
    return {};
  }

 private:
  const detail::Mover* stock_;
  std::vector<MoveOperands> operands_;
  detail::Mover movers_[kSeats] = {};
  detail::MoveTable tables_[kSeats] = {};
};

}  // namespace

std::unique_ptr<Case> move_case(std::span<const Move> moves, int element_bytes) {
  return std::make_unique<MoveCase>(moves, element_bytes);
}

}  // namespace tilewright::probe
