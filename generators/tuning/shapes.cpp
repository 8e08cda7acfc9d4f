#include "tuning/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <climits>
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
/// The same for the larger products of block-quantized weights.
constexpr int64_t kMaxBlockDepth = int64_t{1} << 18;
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

gen::MatmulTypes read_types(const Row& row) {
  const std::string word = row.word("types");
  const std::optional<gen::MatmulTypes> types = types_named(word.empty() ? "f32" : word);
  if (!types) row.refuse("types", "one of " + all_types_names());
  return *types;
}

bool is_nbits(const gen::MatmulTypes& types) {
  return types.blocks && detail::row_of(types.blocks->format).block == 0;
}

/// The attributes of a MatMulNBits.
void read_coding(const Row& row, MatmulShape& shape) {
  const int64_t block = row.number("block_size", detail::kLeastGroup, detail::kMostBlock, shape.block_size);
  if (!std::has_single_bit<std::uint64_t>(block)) row.refuse("block_size", "a power of two");
  shape.block_size = static_cast<int>(block);
  constexpr const char* kScaleTypes[] = {"f32", "f16"};
  constexpr const char* kNoAndYes[] = {"no", "yes", "false", "true", "0", "1"};
  gen::BlockTypes& blocks = shape.types.blocks.value();
  blocks.coding =
      detail::coding_of({blocks.format, 0, 0, shape.block_size,
                         row.choice("scale_type", kScaleTypes) == 0 ? ElementType::f32 : ElementType::f16,
                         row.choice("zero_points", kNoAndYes) % 2 != 0});
}

/// Narrows a range of k to the whole blocks in it.
void read_blocks(const Row& row, MatmulShape& shape, int64_t& least_k) {
  if (is_nbits(shape.types)) read_coding(row, shape);
  if (const std::string form = row.word("rhs"); !form.empty() && form != "packed")
    row.refuse("rhs", "packed, as block-quantized weights always are");
  shape.rhs = detail::kPacked;
  if (shape.k > kMaxBlockDepth)
    row.refuse("k", fmt::format("at most {} with block-quantized weights", kMaxBlockDepth));
  const int64_t unit = shape.depth_unit();
  least_k = detail::round_up(least_k, unit);
  shape.k -= shape.k % unit;
  if (least_k > shape.k)
    row.refuse("k", fmt::format("whole blocks of {}, which have {} weights",
                                name_of(shape.types.blocks.value().format), unit));
}

/// A vector whose elements are adjacent is plain, whichever way it was named.
void settle_vector(int64_t rows, int64_t columns, Form& form, int64_t& stride) {
  if (form == detail::kPacked || (rows > 1 && columns > 1)) return;
  const int64_t length = form == detail::kTransposed ? rows : columns;
  if (rows * columns > 1 && (form == detail::kStrided || (length == 1 && stride > 1))) {
    form = detail::kStrided;
  } else {
    form = detail::kPlain;
    stride = 0;
  }
}

void read_storage(const Row& row, const std::string& name, int64_t rows, int64_t columns, Form& form,
                  int64_t& stride) {
  form =
      static_cast<Form>(1U << row.choice(name, std::span(detail::kFormNames).first(name == "rhs" ? 4 : 3)));
  stride = row.number(name + "_stride", 0, INT32_MAX, 0);
  if (form == detail::kPacked) stride = 0;
  const int64_t length = form == detail::kTransposed ? rows : columns;
  if (stride != 0 && stride < length) row.refuse(name + "_stride", fmt::format("at least {}", length));
  settle_vector(rows, columns, form, stride);
}

MatmulShape read_matmul(const Row& row) {
  MatmulShape shape;
  Sizes least = {};
  const auto read_size = [&](const char* name, detail::Loop loop) {
    const auto [first, last] = row.range(name, 1, kMaxExtent);
    least[loop] = first;
    return last;
  };
  shape.m = read_size("m", detail::kM);
  shape.n = read_size("n", detail::kN);
  shape.k = read_size("k", detail::kK);
  shape.types = read_types(row);
  if (shape.types.blocks) read_blocks(row, shape, least[detail::kK]);
  shape.batch = row.number("batch", 1, kMaxExtent, 1);
  // Matrices that share a rhs are multiplied as one tall one.
  if (shape.types.blocks || row.word("rhs") == "packed") {
    least[detail::kM] *= shape.batch;
    shape.m *= std::exchange(shape.batch, 1);
  }
  if (least != shape.sizes()) shape.least = least;
  if (shape.m > kMaxExtent)
    row.fail(fmt::format("with a packed rhs, batch times m may be at most {}", kMaxExtent));
  read_storage(row, "lhs", shape.m, shape.k, shape.lhs, shape.lhs_stride);
  if (!shape.types.blocks) read_storage(row, "rhs", shape.k, shape.n, shape.rhs, shape.rhs_stride);
  shape.out_stride = row.number("out_stride", 0, INT32_MAX, 0);
  if (shape.out_stride != 0 && shape.out_stride < shape.n)
    row.refuse("out_stride", fmt::format("at least {}", shape.n));

  shape.count = static_cast<double>(row.number("count", 1, kMaxCount, 1));
  shape.place = row.place;
  return shape;
}

MoveShape read_move(const Row& row, probe::Move::Kind kind) {
  const auto read_size = [&](const char* name) {
    const auto [first, last] = row.range(name, 1, kMaxExtent);
    if (first != last) row.refuse(name, "one size: only a matmul takes a range");
    return last;
  };
  std::vector<const char*> types;
  for (const detail::TypeRow& type : detail::kTypes) types.push_back(name_of(type.type));
  MoveShape shape = {
      {.kind = kind, .rank = 2, .shape = {read_size("m"), read_size("n")}, .permutation = {0, 1}},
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

/// Nothing for a matmul.
std::optional<probe::Move::Kind> read_move_kind(const Row& row) {
  constexpr const char* kOps[] = {"matmul", "pack", "unpack", "pad"};
  const std::size_t op = row.choice("op", kOps);
  return op == 0 ? std::nullopt : std::optional(static_cast<probe::Move::Kind>(op - 1));
}

/// A row in a few numbers. Two rows have the same `name` if their shapes have the same name().
struct RowKey {
  std::array<std::int32_t, 9> name;
  std::array<std::int32_t, 7> rest = {};

  auto operator<=>(const RowKey&) const = default;
};

template <class... Numbers>
auto as_ints(Numbers... numbers) {
  return std::array{static_cast<std::int32_t>(numbers)...};
}

/// Of the rows that have one key, or one name. Rows count from 0.
struct Tally {
  int first_row;
  int typical_row;
  double count = 0;
  double work = 0;  // in multiply-adds
};

std::vector<Tally> tally_rows(gen::CsvReader& file) {
  std::map<RowKey, Tally> by_key;
  for (int number = 0; const std::optional<Row> row = file.next_row(); ++number) {
    const auto add = [&](const RowKey& key, double count, double work) {
      Tally& tally = by_key.try_emplace(key, Tally{number, number}).first->second;
      tally.count += count;
      tally.work += count * work;
    };
    if (const std::optional<probe::Move::Kind> kind = read_move_kind(*row)) {
      const MoveShape shape = read_move(*row, *kind);
      const probe::Move& move = shape.move;
      const auto variety = ((static_cast<int>(*kind) * 2 + move.permutation[0]) * 2 + move.positions[0]);
      // A move has either tiles or padding. Its last number is negative, as no matmul's is.
      add({as_ints(move.shape[0], move.shape[1], move.tiles[0] + move.low[0], move.tiles[1] + move.low[1],
                   variety, 0, 0, 0, -shape.element_bytes)},
          shape.count,
          kWorkOfByte * static_cast<double>(move.shape[0] * move.shape[1] * shape.element_bytes));
    } else {
      const MatmulShape shape = read_matmul(*row);
      const auto [m, n, k] = shape.least.value_or(Sizes());
      const gen::BlockTypes blocks = shape.types.blocks.value_or(gen::BlockTypes());
      const int forms = static_cast<int>(blocks.format) << 16 | shape.lhs << 8 | shape.rhs;
      add({as_ints(shape.m, shape.n, shape.k, m, n, k, forms, shape.types.lhs, shape.types.rhs),
           as_ints(shape.batch, shape.lhs_stride, shape.rhs_stride, shape.out_stride, shape.block_size,
                   blocks.coding.scale_type, blocks.coding.shift)},
          shape.count, shape.work());
    }
  }
  std::vector<Tally> by_name;
  for (auto first = by_key.begin(); first != by_key.end();) {
    Tally& all = by_name.emplace_back(Tally{INT_MAX, 0});
    const auto name = first->first.name;
    for (double most = 0; first != by_key.end() && first->first.name == name; ++first) {
      const Tally& tally = first->second;
      if (tally.count > most || (tally.count == most && tally.typical_row < all.typical_row))
        all.typical_row = tally.typical_row;
      most = std::max(most, tally.count);
      all.first_row = std::min(all.first_row, tally.first_row);
      all.count += tally.count;
      all.work += tally.work;
    }
  }
  return by_name;
}

gen::CsvColumns shape_columns() {
  return {
      .names = {"op", "m", "n", "k", "types", "lhs", "rhs", "batch", "lhs_stride", "rhs_stride", "out_stride",
                "count", "tile", "layout", "padding", "block_size", "scale_type", "zero_points"},
      .other_names = {{"type", "types"}, {"dtype", "types"}},
      // A file with nothing but packs and pads has no use for k.
      .required = {{"m"}, {"n"}, {"k", "op"}}};
}

}  // namespace

std::string types_name(const gen::MatmulTypes& types) {
  if (types.blocks)
    return fmt::format("{}{}", types.lhs == ElementType::f32 ? "f32x" : "", name_of(types.blocks->format));
  return types.lhs == types.rhs ? name_of(types.rhs)
                                : fmt::format("{}x{}", name_of(types.lhs), name_of(types.rhs));
}

std::optional<gen::MatmulTypes> types_named(std::string_view word) {
  static const std::vector<gen::MatmulTypes> all = gen::stock_types();
  const std::string_view lhs = word.substr(0, word.find('x'));
  const std::string_view rhs = word.substr(word.find('x') + 1);
  if (const std::optional<BlockFormat> format = detail::block_format_named(rhs)) {
    if (word != rhs && lhs != "i8" && lhs != "f32") return std::nullopt;
    return gen::block_matmul_types(lhs == "f32" ? ElementType::f32 : ElementType::i8,
                                   gen::codings_of(*format).front());
  }
  for (const gen::MatmulTypes& types : all) {
    if (lhs == name_of(types.lhs) && rhs == name_of(types.rhs)) return types;
  }
  return std::nullopt;
}

std::string all_types_names() {
  std::vector<std::string> names;
  for (const gen::MatmulTypes& types : gen::stock_types()) names.push_back(types_name(types));
  for (const detail::BlockFormatRow& row : detail::kBlockFormats) names.emplace_back(name_of(row.format));
  return fmt::format("{}, or as in f32xq4_0 for a lhs that is kept as floats", fmt::join(names, ", "));
}

std::string MatmulShape::coding_name() const {
  if (!is_nbits(types)) return "";
  const detail::BlockCoding& coding = types.blocks.value().coding;
  return fmt::format(" {} {}{}", block_size, name_of(coding.scale_type),
                     coding.shift == detail::Shift::zero ? " z" : "");
}

int64_t MatmulShape::depth_unit() const {
  return types.blocks ? std::max(detail::row_of(types.blocks->format).block, 1) : 1;
}

MatmulShape MatmulShape::with_sizes(const Sizes& sizes) const {
  MatmulShape one = *this;
  one.least.reset();
  std::tie(one.m, one.n, one.k) = std::tuple_cat(sizes);
  one.k = detail::round_up(one.k, depth_unit());
  settle_vector(one.m, one.k, one.lhs, one.lhs_stride);
  settle_vector(one.k, one.n, one.rhs, one.rhs_stride);
  return one;
}

std::string MatmulShape::name() const {
  const auto size = [&](detail::Loop loop, int64_t most) {
    return least && (*least)[loop] != most ? fmt::format("({}-{})", (*least)[loop], most)
                                           : std::to_string(most);
  };
  std::string text = fmt::format("{} {}x{}x{}", types_name(types), size(detail::kM, m), size(detail::kN, n),
                                 size(detail::kK, k));
  for (const auto& [side, form] : {std::pair{"lhs", lhs}, {"rhs", rhs}}) {
    const bool is_implied = form == detail::kPlain || (form == detail::kPacked && types.blocks);
    if (!is_implied) text += fmt::format(" {}={}", side, name_of(form));
  }
  return text;
}

probe::Matmul MatmulShape::operands() const {
  const auto matrix = [](Form form, int64_t stride, int64_t rows, int64_t columns) -> probe::Matrix {
    if (form == detail::kTransposed) return {1, std::max(stride, rows)};
    const int64_t step = form == detail::kStrided ? 2 : 1;
    return {std::max(stride, columns * step), step};
  };
  probe::Blocks blocks = {};
  if (types.blocks) {
    const auto& [format, coding] = *types.blocks;
    blocks = {1, format, is_nbits(types) ? block_size : 0, coding.scale_type,
              coding.shift == detail::Shift::zero};
  }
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
          misalignment,
          threads,
          {},
          blocks};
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

Shapes parse_shapes(std::string_view text, const std::string& path, std::size_t most_shapes) {
  // A file may have millions of rows. They are first only counted, and then the few that are kept are read
  // again.
  gen::CsvReader file(text, path, shape_columns());
  std::vector<Tally> kept = tally_rows(file);
  if (kept.empty()) throw gen::InputError(file.place() + ": error: there is no shape below the header");
  Shapes shapes = {.has_counts = file.has("count"),
                   .left_out = kept.size() - std::min(kept.size(), most_shapes)};
  const auto last = kept.end() - static_cast<std::ptrdiff_t>(shapes.left_out);
  std::ranges::nth_element(kept, last, {},
                           [](const Tally& each) { return std::pair(-each.work, each.first_row); });
  kept.erase(last, kept.end());

  std::ranges::sort(kept, {}, &Tally::first_row);
  std::map<int, std::optional<Row>> rows;
  for (const Tally& tally : kept) rows[tally.typical_row];
  gen::CsvReader again(text, path, shape_columns());
  int number = 0;
  for (auto& [wanted, row] : rows) {
    while (number++ < wanted) again.next_row();
    row = again.next_row();
  }
  for (const Tally& tally : kept) {
    const Row& row = rows.at(tally.typical_row).value();
    if (const std::optional<probe::Move::Kind> kind = read_move_kind(row)) {
      shapes.moves.emplace_back(read_move(row, *kind)).count = tally.count;
    } else {
      shapes.matmuls.emplace_back(read_matmul(row)).count = tally.count;
    }
  }
  return shapes;
}

}  // namespace tilewright::tuning
