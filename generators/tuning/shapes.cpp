#include "tuning/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "files/csv.h"
#include "files/input_error.h"

namespace tilewright::tuning {
namespace {

using detail::Form;
using std::int64_t;
using Row = gen::CsvRow;

/// The probe's sums stay exact, and no product of two extents overflows.
constexpr int64_t kMaxExtent = int64_t{1} << 24;
constexpr int64_t kMaxCount = int64_t{1} << 60;

/// As in "16x4", or "16" for both.
std::array<int64_t, 2> read_pair(const Row& row, std::string_view name, int64_t least) {
  const std::string both = row.word(name);
  const auto first = gen::whole_number(both.substr(0, both.find('x')));
  const auto second = gen::whole_number(both.substr(both.find('x') + 1));
  if (!first || !second || std::min(*first, *second) < least ||
      std::max(*first, *second) > gen::kMaxTileExtent)
    row.refuse(name,
               fmt::format("rows and columns, as in 16x4, each from {} to {}", least, gen::kMaxTileExtent));
  return {*first, *second};
}

std::string types_name(const gen::MatmulTypes& types) {
  return types.lhs == types.rhs ? name_of(types.rhs)
                                : fmt::format("{}x{}", name_of(types.lhs), name_of(types.rhs));
}

gen::MatmulTypes read_types(const Row& row) {
  const std::string word = row.word("types");
  std::vector<std::string> valid;
  for (const gen::MatmulTypes& types : gen::stock_types()) {
    valid.push_back(types_name(types));
    if (word.empty() || word == valid.back() ||
        word == fmt::format("{}x{}", name_of(types.lhs), name_of(types.rhs)))
      return types;
  }
  row.refuse("types", fmt::format("one of {}", fmt::join(valid, ", ")));
}

/// A vector whose elements are adjacent is plain, whichever way it was named.
void read_storage(const Row& row, const std::string& name, int64_t rows, int64_t columns, Form& form,
                  int64_t& stride) {
  form =
      static_cast<Form>(1U << row.choice(name, std::span(detail::kFormNames).first(name == "rhs" ? 4 : 3)));
  stride = row.number(name + "_stride", 0, INT32_MAX, 0);
  if (form == detail::kPacked) stride = 0;
  const int64_t length = form == detail::kTransposed ? rows : columns;
  if (stride != 0 && stride < length) row.refuse(name + "_stride", fmt::format("at least {}", length));
  if (form == detail::kPacked || (rows > 1 && columns > 1)) return;
  if (rows * columns > 1 && (form == detail::kStrided || (length == 1 && stride > 1))) {
    form = detail::kStrided;
  } else {
    form = detail::kPlain;
    stride = 0;
  }
}

MatmulShape read_matmul(const Row& row) {
  MatmulShape shape;
  shape.m = row.number("m", 1, kMaxExtent);
  shape.n = row.number("n", 1, kMaxExtent);
  shape.k = row.number("k", 1, kMaxExtent);
  shape.types = read_types(row);
  shape.batch = row.number("batch", 1, kMaxExtent, 1);
  // Matrices that share a rhs are multiplied as one tall one.
  if (row.word("rhs") == "packed") shape.m *= std::exchange(shape.batch, 1);
  if (shape.m > kMaxExtent)
    row.fail(fmt::format("with a packed rhs, batch times m may be at most {}", kMaxExtent));
  read_storage(row, "lhs", shape.m, shape.k, shape.lhs, shape.lhs_stride);
  read_storage(row, "rhs", shape.k, shape.n, shape.rhs, shape.rhs_stride);
  shape.out_stride = row.number("out_stride", 0, INT32_MAX, 0);
  if (shape.out_stride != 0 && shape.out_stride < shape.n)
    row.refuse("out_stride", fmt::format("at least {}", shape.n));

  shape.count = static_cast<double>(row.number("count", 1, kMaxCount, 1));
  shape.place = row.place;
  return shape;
}

MoveShape read_move(const Row& row, probe::Move::Kind kind) {
  std::vector<const char*> types;
  for (const detail::TypeRow& type : detail::kTypes) types.push_back(name_of(type.type));
  MoveShape shape = {{.kind = kind,
                      .rank = 2,
                      .shape = {row.number("m", 1, kMaxExtent), row.number("n", 1, kMaxExtent)},
                      .permutation = {0, 1}},
                     size_of(static_cast<ElementType>(row.choice("types", types))),
                     static_cast<double>(row.number("count", 1, kMaxCount, 1)),
                     row.place};
  probe::Move& move = shape.move;
  if (kind == probe::Move::Kind::pad) {
    std::ranges::copy(read_pair(row, "padding", 0), move.low);
    std::ranges::copy(move.low, move.high);
    return shape;
  }
  constexpr const char* kLayouts[] = {"mnmn", "mnnm", "nmmn", "nmnm"};
  const std::size_t layout = row.choice("layout", kLayouts);
  const std::array<int64_t, 2> tile = read_pair(row, "tile", 1);
  move.tile_count = 2;
  for (const std::size_t d : {0, 1}) {
    move.permutation[d] = static_cast<int64_t>(d ^ layout >> 1);
    move.positions[d] = static_cast<int64_t>(d ^ (layout & 1));
    move.tiles[d] = tile[move.positions[d]];
  }
  return shape;
}

gen::CsvColumns shape_columns() {
  return {.names = {"op", "m", "n", "k", "types", "lhs", "rhs", "batch", "lhs_stride", "rhs_stride",
                    "out_stride", "count", "tile", "layout", "padding"},
          .other_names = {{"type", "types"}, {"dtype", "types"}},
          // A file with nothing but packs and pads has no use for k.
          .required = {{"m"}, {"n"}, {"k", "op"}}};
}

}  // namespace

std::string MatmulShape::name() const {
  std::string text = fmt::format("{} {}x{}x{}", types_name(types), m, n, k);
  for (const auto& [side, form] : {std::pair{"lhs", lhs}, {"rhs", rhs}}) {
    if (form != detail::kPlain) text += fmt::format(" {}={}", side, name_of(form));
  }
  return text;
}

probe::Matmul MatmulShape::operands() const {
  const auto matrix = [](Form form, int64_t stride, int64_t rows, int64_t columns) -> probe::Matrix {
    if (form == detail::kTransposed) return {1, std::max(stride, rows)};
    const int64_t step = form == detail::kStrided ? 2 : 1;
    return {std::max(stride, columns * step), step};
  };
  return {batch,
          m,
          n,
          k,
          matrix(lhs, lhs_stride, m, k),
          matrix(rhs, rhs_stride, k, n),
          matrix(detail::kPlain, out_stride, m, n),
          types.lhs,
          types.rhs,
          types.sum,
          rhs == detail::kPacked ? 1 : 0,
          {}};
}

std::string MoveShape::name() const {
  const auto joined = [](const int64_t* sizes, int length, const char* between) {
    return fmt::format("{}", fmt::join(sizes, sizes + length, between));
  };
  const std::string size = fmt::format("{}-bit {}", 8 * element_bytes, joined(move.shape, move.rank, "x"));
  if (move.kind == probe::Move::Kind::pad)
    return fmt::format("pad {} by {}", size, joined(move.high, move.rank, "x"));
  std::string layout;
  const char* letters = move.rank == 2 ? "mn" : "abcdefgh";
  for (int d = 0; d < move.rank; ++d) layout += static_cast<char>(std::toupper(letters[move.permutation[d]]));
  for (int t = 0; t < move.tile_count; ++t) layout += letters[move.positions[t]];
  return fmt::format("{} {} {} {}", move.kind == probe::Move::Kind::pack ? "pack" : "unpack", size, layout,
                     joined(move.tiles, move.tile_count, "x"));
}

Shapes parse_shapes(std::string_view text, const std::string& path) {
  gen::CsvReader file(text, path, shape_columns());
  Shapes shapes;
  shapes.has_counts = file.has("count");
  struct Seen {
    std::size_t place;
    std::map<std::array<int64_t, 4>, double> counts = {};  // by batch and strides
    double most = 0;
  };
  std::map<std::string, Seen> seen;
  while (const std::optional<Row> next = file.next_row()) {
    const Row& row = *next;
    constexpr const char* kOps[] = {"matmul", "pack", "unpack", "pad"};
    if (const std::size_t op = row.choice("op", kOps); op != 0) {
      const MoveShape shape = read_move(row, static_cast<probe::Move::Kind>(op - 1));
      const auto [entry, is_new] = seen.try_emplace(shape.name(), Seen{shapes.moves.size()});
      is_new ? shapes.moves.push_back(shape) : void(shapes.moves[entry->second.place].count += shape.count);
      continue;
    }
    MatmulShape shape = read_matmul(row);
    const auto [entry, is_new] = seen.try_emplace(shape.name(), Seen{shapes.matmuls.size()});
    if (is_new) shapes.matmuls.emplace_back().count = 0;
    MatmulShape& kept = shapes.matmuls[entry->second.place];
    const double total = kept.count + shape.count;
    const double count =
        entry->second.counts[{shape.batch, shape.lhs_stride, shape.rhs_stride, shape.out_stride}] +=
        shape.count;
    if (count > entry->second.most) kept = shape;
    entry->second.most = std::max(entry->second.most, count);
    kept.count = total;
  }
  if (seen.empty()) throw gen::InputError(file.place() + ": error: there is no shape below the header");
  return shapes;
}

}  // namespace tilewright::tuning
