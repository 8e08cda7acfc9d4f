#include "rules/matmul_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>

#include "contract/types.h"

namespace tilewright::gen {
namespace {

using namespace schema;
using detail::MatmulRule;
using detail::OperandRule;
using std::int64_t;
using DefaultKernels = MatmulKeys::DefaultKernels;
using Operand = MatmulKeys::Operand;
using When = MatmulKeys::When;

constexpr int kMostSizes = 16;
constexpr int kMostKernelRows = 32;

std::string three_sizes(std::string_view name, const Numbers& sizes) {
  return sizes.size() == 3 ? "" : fmt::format("{} takes three sizes, [m, n, k], not {}", name, sizes.size());
}

std::string two_sizes(std::string_view name, const Numbers& sizes) {
  return sizes.size() == 2 ? "" : fmt::format("{} takes two sizes, [m, n]", name);
}

std::string largest_first(std::string_view name, const Numbers& sizes) {
  const bool descends = std::ranges::adjacent_find(sizes, std::less_equal()) == sizes.end();
  if (descends && !sizes.empty() && std::ssize(sizes) <= kMostSizes) return "";
  return fmt::format("{} takes 1 to {} sizes, largest first", name, kMostSizes);
}

std::string power_of_two(std::string_view name, const Numbers& number) {
  return std::has_single_bit<std::uint64_t>(number[0]) ? "" : fmt::format("{} must be a power of two", name);
}

// ---- Kinds of word, each with its slot where the member is no enumerator ----

std::string spelling_of(const MatmulKeys::TypePattern& pattern) {
  if (pattern.is_small) return "u8xi7";
  const char* rhs = pattern.format      ? name_of(*pattern.format)
                    : pattern.is_blocks ? "blocks"
                                        : name_of(pattern.rhs);
  return pattern.lhs ? fmt::format("{}x{}", name_of(*pattern.lhs), rhs) : rhs;
}

std::vector<MatmulKeys::TypePattern> all_type_patterns() {
  std::vector<MatmulKeys::TypePattern> patterns;
  for (const detail::TypeRow& rhs : detail::kTypes) {
    patterns.push_back({std::nullopt, rhs.type});
    for (const detail::TypeRow& lhs : detail::kTypes) patterns.push_back({lhs.type, rhs.type});
  }
  patterns.push_back({ElementType::u8, ElementType::i8, true});
  for (const std::optional<ElementType> lhs :
       {std::optional<ElementType>(), {ElementType::i8}, {ElementType::f32}}) {
    patterns.push_back({.lhs = lhs, .rhs = detail::kBlockBytes, .is_blocks = true});
    for (const detail::BlockFormatRow& row : detail::kBlockFormats)
      patterns.push_back({.lhs = lhs, .rhs = detail::kBlockBytes, .is_blocks = true, .format = row.format});
  }
  return patterns;
}

Kind type_patterns() {
  std::vector<Word> words;
  for (const auto& pattern : all_type_patterns()) words.push_back({spelling_of(pattern), std::ssize(words)});
  return any_of(words, R"(, but takes the rhs's type, such as "f32", or both types, such as "u8xi8". )"
                       R"(A block format, such as "q4_0", may have "i8x" or "f32x" before it)");
}

Slot<When> types_slot() {
  return {[](const When& when, const Kind& kind) {
            std::vector<std::string> words;
            for (const auto& pattern : when.types) words.push_back(spelling_of(pattern));
            return value_if_present(words, kind);
          },
          [patterns = all_type_patterns()](When& when, const Kind& kind, const Value& value) {
            when.types.clear();
            for (const Item& word : value)
              when.types.push_back(patterns[kind.word_spelt(std::get<std::string>(word)).number]);
          }};
}

Slot<When> size_slot(detail::Loop loop) {
  return {[=](const When& when, const Kind&) {
            const auto [least, most] = when.sizes[loop];
            return least == 0 && most == INT64_MAX ? std::nullopt : std::optional(Value{least, most});
          },
          [=](When& when, const Kind&, const Value& value) {
            when.sizes[loop] = {std::get<int64_t>(value[0]), std::get<int64_t>(value[1])};
          }};
}

Kind any_named(std::span<const char* const> names) {
  const std::vector<Word> words = numbered(names);
  return any_of(words, ", but takes " + listed(words, " or "));
}

/// The number of a word is that of its bit. `absent` are the bits of a rule with no such condition.
Slot<When> bits_slot(std::uint8_t When::* bits, std::uint8_t absent) {
  return {[=](const When& when, const Kind& kind) {
            Value value;
            for (const Word& word : kind.words) {
              if ((when.*bits >> word.number & 1) != 0) value.emplace_back(word.spelling);
            }
            return when.*bits == absent ? std::nullopt : std::optional(value);
          },
          [=](When& when, const Kind& kind, const Value& value) {
            when.*bits = 0;
            for (const Item& word : value)
              when.*bits |= 1U << kind.word_spelt(std::get<std::string>(word)).number;
          }};
}

constexpr detail::TileOrder kTileOrders[] = {{false, false}, {false, true}, {true, false}, {true, true}};

/// The words are in the order of kTileOrders.
Kind layout(std::string_view letters) {
  std::vector<Word> words;
  for (const auto order : kTileOrders) words.push_back({layout_name(order, letters), std::ssize(words)});
  return {.type = Kind::Type::word,
          .words = words,
          .refusal = " but must be " + listed(words, " or "),
          .ignores_case = false};
}

Slot<Operand> layout_slot() {
  return {[](const Operand& operand, const Kind& kind) -> std::optional<Value> {
            if (!operand.layout) return std::nullopt;
            const auto* found = std::ranges::find(kTileOrders, *operand.layout);
            return Value{kind.word_numbered(found - kTileOrders).spelling};
          },
          [](Operand& operand, const Kind& kind, const Value& value) {
            operand.layout = kTileOrders[kind.word_spelt(std::get<std::string>(value[0])).number];
          }};
}

Kind loop_order() {
  std::vector<Word> words;
  std::string blocks = "KMN";
  do {
    words.insert(words.end(), {{blocks + "mn"}, {blocks + "nm"}});
  } while (std::ranges::next_permutation(blocks).found);
  return {.type = Kind::Type::word,
          .words = words,
          .refusal =
              R"( but must list the block loops M, N and K and then the tile loops m and n, as in "NKMmn")",
          .ignores_case = false};
}

Kind one_type_of(std::initializer_list<ElementType> types) {
  std::vector<Word> words;
  for (const ElementType type : types) words.push_back({name_of(type), static_cast<int64_t>(type)});
  return one_of(words);
}

// ---- The table ----

Rows<MatmulKeys, MatmulRule> condition_rows() {
  using enum Role;
  // clang-format off
  return Rows<MatmulKeys, MatmulRule>{
      {.path = "when.types", .kind = type_patterns(), .role = condition,
       .member = {&MatmulKeys::when, types_slot()}},
      {.path = "when.m", .kind = size_range(), .role = condition,
       .member = {&MatmulKeys::when, size_slot(detail::kM)}},
      {.path = "when.n", .kind = size_range(), .role = condition,
       .member = {&MatmulKeys::when, size_slot(detail::kN)}},
      {.path = "when.k", .kind = size_range(), .role = condition,
       .member = {&MatmulKeys::when, size_slot(detail::kK)}},
      {.path = "when.lhs", .kind = any_named(detail::kFormNames), .role = condition,
       .member = {&MatmulKeys::when, bits_slot(&When::lhs, detail::kAnyForm)}},
      {.path = "when.rhs", .kind = any_named(detail::kFormNames), .role = condition,
       .member = {&MatmulKeys::when, bits_slot(&When::rhs, detail::kAnyForm)}},
      {.path = "when.aliased", .kind = any_named(detail::kAliasedNames), .role = condition,
       .member = {&MatmulKeys::when, bits_slot(&When::aliased, 0)}},
      {.path = "when.name", .kind = text(), .role = condition,
       .member = {&MatmulKeys::when, &When::name}},
      {.path = "when.isa", .kind = instruction_sets(), .role = condition,
       .member = {&MatmulKeys::when, &When::isas}},
      {.path = "when.cpu", .kind = cpu_families(), .role = condition,
       .member = {&MatmulKeys::when, &When::cpus}},
  };
  // clang-format on
}

/// A row with a `field` needs no `member`, unless the generators or the tuner look at its value.
Rows<MatmulKeys, MatmulRule> other_rows() {
  using enum ElementType;
  using enum Inherit;
  using enum Role;
  using enum Written;
  // clang-format off
  return Rows<MatmulKeys, MatmulRule>{
      {.path = "tile", .kind = numbers(0, kMaxTileExtent, three_sizes), .role = kernel, .inherit = always,
       .member = &MatmulKeys::tile},
      {.path = "block", .kind = numbers(0, INT32_MAX, three_sizes), .role = runtime, .inherit = always,
       .member = &MatmulKeys::block, .field = &MatmulRule::block},
      {.path = "cache.l1", .kind = number(0, 100), .role = runtime, .inherit = same_block,
       .member = &MatmulKeys::cache_l1, .written = if_changed},
      {.path = "cache.l2", .kind = number(0, 100), .role = runtime, .inherit = same_block,
       .member = &MatmulKeys::cache_l2, .written = if_changed},
      {.path = "transpose", .kind = flag(), .role = runtime, .inherit = never,
       .member = &MatmulKeys::transpose, .field = &MatmulRule::transposes},
      {.path = "order", .kind = loop_order(), .role = runtime, .inherit = always,
       .member = &MatmulKeys::order},

      {.path = "lhs.pack", .kind = pack_level(), .role = runtime, .inherit = always,
       .member = {&MatmulKeys::lhs, &Operand::pack}, .field = {&MatmulRule::lhs, &OperandRule::pack}},
      {.path = "lhs.layout", .kind = layout("mk"), .role = kernel, .inherit = same_depth,
       .member = {&MatmulKeys::lhs, layout_slot()}},
      {.path = "lhs.as", .kind = one_type_of({f32, i8, u8, i16}), .role = kernel, .inherit = same_lhs,
       .member = &MatmulKeys::lhs_as},
      {.path = "lhs.copy_factor", .kind = number(1, UINT8_MAX), .role = runtime, .inherit = always,
       .field = &MatmulRule::lhs_copy_factor, .written = if_changed},

      {.path = "rhs.pack", .kind = pack_level(), .role = runtime, .inherit = always,
       .member = {&MatmulKeys::rhs, &Operand::pack}, .field = {&MatmulRule::rhs, &OperandRule::pack}},
      {.path = "rhs.layout", .kind = layout("kn"), .role = kernel, .inherit = same_depth,
       .member = {&MatmulKeys::rhs, layout_slot()}},
      {.path = "rhs.fuse", .kind = flag(), .role = kernel, .inherit = always,
       .member = &MatmulKeys::rhs_fuse},
      {.path = "rhs.panel", .kind = number(1, 256, power_of_two), .role = kernel, .inherit = same_tile,
       .member = &MatmulKeys::rhs_panel},

      {.path = "out.pack", .kind = pack_level(), .role = runtime, .inherit = always,
       .member = {&MatmulKeys::out, &Operand::pack}, .field = {&MatmulRule::out, &OperandRule::pack}},
      {.path = "out.layout", .kind = layout("mn"), .role = runtime, .inherit = always,
       .member = {&MatmulKeys::out, layout_slot()}},

      {.path = "vectorize", .kind = one_of({{"n", detail::kN}, {"k", detail::kK}}), .role = kernel,
       .inherit = same_depth, .member = &MatmulKeys::vectorize},

      {.path = "kernels.rows", .kind = numbers(1, kMostKernelRows, largest_first), .role = kernel,
       .inherit = same_tile, .member = &MatmulKeys::kernel_rows},
      {.path = "kernels.columns", .kind = numbers(1, 512, largest_first), .role = kernel,
       .inherit = same_tile, .member = &MatmulKeys::kernel_columns},
      {.path = "kernels.mask", .kind = flag(), .role = kernel, .inherit = always,
       .member = &MatmulKeys::mask},
      {.path = "kernels.lanes", .kind = number(1, 64, power_of_two), .role = kernel, .inherit = same_tile,
       .member = &MatmulKeys::lanes},
      {.path = "kernels.shallow", .kind = flag(), .role = kernel, .inherit = same_tile,
       .member = &MatmulKeys::shallow},
      {.path = "kernels.burst", .kind = number(1, 16), .role = kernel, .inherit = same_tile,
       .member = &MatmulKeys::burst},
      {.path = "kernels.column", .kind = number(0, 64), .role = kernel, .inherit = same_tile,
       .member = &MatmulKeys::column_rows, .written = if_changed},

      {.path = "default_kernels.sums_percent", .kind = number(1, 100), .role = kernel, .inherit = always,
       .member = {&MatmulKeys::default_kernels, &DefaultKernels::sums_percent},
       .fallback = Value{75}, .written = if_changed},
      {.path = "default_kernels.row_percent", .kind = number(1, 100), .role = kernel, .inherit = always,
       .member = {&MatmulKeys::default_kernels, &DefaultKernels::row_percent},
       .fallback = Value{50}, .written = if_changed},
      {.path = "default_kernels.max_side", .kind = number(1, kMostKernelRows), .role = kernel,
       .inherit = always, .member = {&MatmulKeys::default_kernels, &DefaultKernels::max_side},
       .fallback = Value{8}, .written = if_changed},
      {.path = "default_kernels.reserve", .kind = numbers(1, kMostKernelRows, two_sizes), .role = kernel,
       .inherit = always, .member = {&MatmulKeys::default_kernels, &DefaultKernels::reserve},
       .fallback = Value{6, 4}, .written = if_changed},

      {.path = "unroll", .kind = number(1, kMaxUnroll), .role = kernel, .inherit = same_depth,
       .member = &MatmulKeys::unroll},

      {.path = "prefetch.lines", .kind = number(0, 16), .role = kernel, .inherit = always,
       .member = &MatmulKeys::prefetch_lines, .field = &MatmulRule::prefetch_lines},
      {.path = "prefetch.cache", .kind = number(1, 3), .role = kernel, .inherit = always,
       .member = &MatmulKeys::prefetch_cache},
      {.path = "prefetch.ahead", .kind = number(0, 4096), .role = runtime, .inherit = always,
       .member = &MatmulKeys::prefetch_ahead, .field = &MatmulRule::prefetch_ahead},
      {.path = "prefetch.lhs", .kind = flag(), .role = runtime, .inherit = always,
       .member = &MatmulKeys::prefetch_lhs, .field = &MatmulRule::prefetch_lhs},
      {.path = "prefetch.out", .kind = flag(), .role = runtime, .inherit = always,
       .member = &MatmulKeys::prefetch_out, .field = &MatmulRule::prefetch_sums},

      {.path = "threads.grain", .kind = number(1, kMaxThreadGrain), .role = runtime, .inherit = always,
       .member = &MatmulKeys::thread_grain, .field = &MatmulRule::thread_grain},
      {.path = "threads.pieces", .kind = number(1, 64), .role = runtime, .inherit = always,
       .member = &MatmulKeys::thread_pieces, .field = &MatmulRule::thread_pieces},
      {.path = "threads.piece_grains", .kind = number(1, 4096), .role = runtime, .inherit = always,
       .member = &MatmulKeys::thread_piece_grains, .field = &MatmulRule::thread_piece_grains},
      {.path = "threads.overhead", .kind = numbers(0, 1 << 20, two_sizes), .role = runtime, .inherit = always,
       .member = &MatmulKeys::thread_overhead, .field = &MatmulRule::thread_overhead},
      {.path = "threads.share", .kind = number(0, UINT8_MAX), .role = runtime, .inherit = always,
       .field = &MatmulRule::thread_share, .written = if_changed},
      {.path = "threads.work_per_byte", .kind = number(1, UINT8_MAX), .role = runtime, .inherit = always,
       .field = &MatmulRule::thread_work_per_byte, .written = if_changed},

      {.path = "sums_bytes", .kind = number(1, int64_t{1} << 40), .role = runtime, .inherit = always,
       .field = &MatmulRule::sums_bytes},
  };
  // clang-format on
}

bool meets(Inherit condition, const MatmulKeys& keys, const MatmulKeys& base) {
  using detail::kK;
  using detail::PackLevel;
  if (condition == Inherit::same_block) return !keys.block;
  if (keys.vectorize && keys.vectorize != base.vectorize.value_or(detail::kN)) return false;
  if (condition == Inherit::same_tile)
    return (!keys.tile || keys.tile == base.tile) && !keys.lanes && !keys.mask;
  if (keys.tile && base.tile && (*keys.tile)[kK] != (*base.tile)[kK]) return false;
  if (condition == Inherit::same_depth) return true;
  // A converted lhs is always copied by block, in a layout of its own, which would overrule these.
  return !keys.lhs.layout && keys.lhs.pack != PackLevel::tile && keys.lhs.pack != PackLevel::whole;
}

Slot<MatmulKeys> slot_by_path(std::string_view path) {
  return {[=](const MatmulKeys& keys, const Kind&) {
            const auto found = keys.by_path.find(path);
            return found != keys.by_path.end() ? std::optional(found->second) : std::nullopt;
          },
          [=](MatmulKeys& keys, const Kind&, const Value& value) { keys.by_path[path] = value; }};
}

MatmulKeyTable make_table() {
  MatmulKeyTable table = {.header = "matmul",
                          .rows = condition_rows(),
                          .written_first = {"when", "when.name", "tile", "vectorize", "kernels", "unroll"},
                          .meets = meets};
  std::ranges::move(other_rows(), std::back_inserter(table.rows));
  for (auto& key : table.rows) {
    if (!key.member) key.member = slot_by_path(key.path);
  }
  return table;
}

}  // namespace

const MatmulKeyTable& matmul_key_table() {
  static const MatmulKeyTable table = make_table();
  return table;
}

void MatmulKeys::fail(std::string_view key, std::string_view reason) const {
  (source ? source->place(key) : SourcePlace{"schedule"}).fail(reason);
}

std::vector<MatmulKeys> read_matmul_keys(const Section& schedule) {
  const MatmulKeyTable& table = matmul_key_table();
  std::vector<MatmulKeys> rules;
  for (const Section& rule : schedule.tables(table.header))
    rules.emplace_back(table.read(rule)).source = rule;
  return rules;
}

std::string layout_name(detail::TileOrder order, std::string_view letters) {
  const auto capital = [&](bool second) { return static_cast<char>(std::toupper(letters[second ? 1 : 0])); };
  return {capital(order.column_major_tiles), capital(!order.column_major_tiles),
          letters[order.column_major_inside ? 1 : 0], letters[order.column_major_inside ? 0 : 1]};
}

}  // namespace tilewright::gen
