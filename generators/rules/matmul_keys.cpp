#include "rules/matmul_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "contract/types.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {
namespace {

using detail::MatmulRule;
using detail::type_named;
using std::int64_t;

constexpr int kMostSizes = 16;
constexpr int64_t kMaxSize = int64_t{1} << 60;

MatmulKeys::TypePattern read_types(const Section& when, const std::string& word) {
  const std::string text = to_lower(word);
  const std::size_t cross = text.find('x');
  const auto lhs = cross == std::string::npos ? std::nullopt : type_named(text.substr(0, cross));
  const auto rhs = type_named(text.substr(cross + 1));
  if (!rhs || (cross != std::string::npos && !lhs)) {
    when.place("types").fail(fmt::format(
        R"(types has "{}", but takes the rhs's type, such as "f32", or both types, such as "u8xi8")", word));
  }
  return {lhs, *rhs};
}

MatmulRule::Range read_range(const Section& when, std::string_view key) {
  if (!when.is_list(key)) {
    const auto size = when.integer(key, 0, INT64_MAX);
    return size ? MatmulRule::Range{*size, *size} : MatmulRule::Range{};
  }
  const std::vector<int64_t> ends = *when.integers(key, 0, INT64_MAX);
  if (ends.empty() || ends.size() > 2) {
    when.place(key).fail(fmt::format("{} takes a size, [least, most] or [least]", key));
  }
  if (ends.front() > ends.back()) {
    when.place(key).fail(
        fmt::format("{} takes [least, most], but {} is more than {}", key, ends[0], ends[1]));
  }
  return {ends.front(), ends.size() == 2 ? ends.back() : INT64_MAX};
}

std::uint8_t read_forms(const Section& when, std::string_view key) {
  constexpr std::string_view kNames[] = {"plain", "transposed", "strided", "packed"};
  const auto words = when.texts(key);
  if (!words) return detail::kAnyForm;
  unsigned forms = 0;
  for (const std::string& word : *words) {
    const auto* found = std::ranges::find(kNames, to_lower(word));
    if (found == std::end(kNames)) {
      when.place(key).fail(
          fmt::format(R"({} has "{}", but takes plain, transposed, strided or packed)", key, word));
    }
    forms |= 1U << (found - kNames);
  }
  return forms;
}

MatmulKeys::When read_when(const Section& when) {
  when.allow_only({"types", "m", "n", "k", "lhs", "rhs", "name", "isa", "cpu"});
  MatmulKeys::When keys = {{},
                           {},
                           when.text("name").value_or(""),
                           {read_range(when, "m"), read_range(when, "n"), read_range(when, "k")},
                           read_forms(when, "lhs"),
                           read_forms(when, "rhs")};
  for (const std::string& word : when.texts("types").value_or(std::vector<std::string>{})) {
    keys.types.push_back(read_types(when, word));
  }
  keys.isas = read_isas(when);
  keys.cpus = read_cpus(when);
  return keys;
}

std::optional<MatmulKeys::Triple> read_triple(const Section& rule, std::string_view key, int64_t most) {
  const auto sizes = rule.integers(key, 0, most);
  if (!sizes) return std::nullopt;
  if (sizes->size() != 3) {
    rule.place(key).fail(fmt::format("{} takes three sizes, [m, n, k], not {}", key, sizes->size()));
  }
  return MatmulKeys::Triple{(*sizes)[0], (*sizes)[1], (*sizes)[2]};
}

MatmulKeys::Operand read_operand(const Section& operand, std::string_view letters) {
  MatmulKeys::Operand keys;
  if (const auto level = operand.choice("pack", {"edges", "tile", "block", "whole"})) {
    keys.pack = static_cast<detail::PackLevel>(*level);
  }
  const auto layout = operand.text("layout");
  if (!layout) return keys;
  std::string valid;
  for (const int flags : {0, 1, 2, 3}) {
    const detail::TileOrder order = {flags / 2 != 0, flags % 2 != 0};
    if (*layout == layout_name(order, letters)) keys.layout = order;
    valid += (flags == 0 ? "" : flags == 3 ? " or " : ", ") + layout_name(order, letters);
  }
  if (!keys.layout)
    operand.place("layout").fail(fmt::format(R"(layout is "{}" but must be {})", *layout, valid));
  return keys;
}

void read_operands(const Section& rule, MatmulKeys& keys) {
  if (const auto lhs = rule.table("lhs")) {
    lhs->allow_only({"pack", "layout", "as"});
    keys.lhs = read_operand(*lhs, "mk");
    using enum ElementType;
    if (const auto type = lhs->choice("as", {"f32", "i8", "u8", "i16"}))
      keys.lhs_as = std::array{f32, i8, u8, i16}[*type];
  }
  if (const auto rhs = rule.table("rhs")) {
    rhs->allow_only({"pack", "layout", "fuse"});
    keys.rhs_fuse = rhs->flag("fuse");
    keys.rhs = read_operand(*rhs, "kn");
  }
  if (const auto out = rule.table("out")) {
    out->allow_only({"pack", "layout"});
    keys.out = read_operand(*out, "mn");
  }
}

MatmulKeys::List read_kernel_sizes(const Section& kernels, std::string_view key, int64_t most) {
  MatmulKeys::List sizes = kernels.integers(key, 1, most);
  if (sizes && (sizes->empty() || std::ssize(*sizes) > kMostSizes ||
                std::ranges::adjacent_find(*sizes, std::less_equal()) != sizes->end())) {
    kernels.place(key).fail(fmt::format("{} takes 1 to {} sizes, largest first", key, kMostSizes));
  }
  return sizes;
}

void read_kernel_keys(const Section& rule, MatmulKeys& keys) {
  if (const auto loop = rule.choice("vectorize", {"n", "k"}))
    keys.vectorize = *loop == 0 ? detail::kN : detail::kK;
  keys.unroll = rule.integer("unroll", 1, 16);
  const auto kernels = rule.table("kernels");
  if (!kernels) return;
  kernels->allow_only({"rows", "columns", "mask", "lanes"});
  keys.kernel_rows = read_kernel_sizes(*kernels, "rows", 32);
  keys.kernel_columns = read_kernel_sizes(*kernels, "columns", 512);
  keys.mask = kernels->flag("mask");
  keys.lanes = kernels->integer("lanes", 1, 64);
  if (keys.lanes && (*keys.lanes & (*keys.lanes - 1)) != 0)
    kernels->place("lanes").fail("lanes must be a power of two");
}

void read_walk_keys(const Section& rule, MatmulKeys& keys) {
  keys.order = rule.text("order");
  if (keys.order && (keys.order->size() != 5 ||
                     !std::ranges::is_permutation(keys.order->substr(0, 3), std::string("MNK")) ||
                     !std::ranges::is_permutation(keys.order->substr(3), std::string("mn")))) {
    rule.place("order").fail(fmt::format(
        R"(order is "{}" but must list the block loops M, N and K and then the tile loops m and n, as in "NKMmn")",
        *keys.order));
  }
  if (const auto prefetch = rule.table("prefetch")) {
    prefetch->allow_only({"lines", "cache", "ahead", "lhs", "out"});
    keys.prefetch_lhs = prefetch->flag("lhs");
    keys.prefetch_lines = prefetch->integer("lines", 0, 16);
    keys.prefetch_cache = prefetch->integer("cache", 1, 3);
    keys.prefetch_ahead = prefetch->integer("ahead", 0, 4096);
    keys.prefetch_out = prefetch->flag("out");
  }
  if (const auto threads = rule.table("threads")) {
    threads->allow_only({"grain", "pieces", "piece_grains", "overhead"});
    keys.thread_piece_grains = threads->integer("piece_grains", 1, 4096);
    keys.thread_grain = threads->integer("grain", 1, kMaxSize);
    keys.thread_pieces = threads->integer("pieces", 1, 64);
    keys.thread_overhead = threads->integers("overhead", 0, 1 << 20);
    if (keys.thread_overhead && keys.thread_overhead->size() != 2) {
      threads->place("overhead").fail("overhead takes two sizes, [m, n]");
    }
  }
  keys.sums_bytes = rule.integer("sums_bytes", 1, int64_t{1} << 40);
}

MatmulKeys read_rule(const Section& rule) {
  rule.allow_only({"when", "tile", "block", "order", "lhs", "rhs", "out", "vectorize", "kernels", "unroll",
                   "prefetch", "threads", "sums_bytes"});
  MatmulKeys keys;
  keys.source = rule;
  if (const auto when = rule.table("when")) keys.when = read_when(*when);
  keys.tile = read_triple(rule, "tile", kMaxTileExtent);
  keys.block = read_triple(rule, "block", INT32_MAX);
  read_operands(rule, keys);
  read_kernel_keys(rule, keys);
  read_walk_keys(rule, keys);
  return keys;
}

}  // namespace

void MatmulKeys::fail(std::string_view key, std::string_view reason) const {
  (source ? source->place(key) : SourcePlace{"schedule"}).fail(reason);
}

std::vector<MatmulKeys> read_matmul_keys(const Section& schedule) {
  std::vector<MatmulKeys> rules;
  for (const Section& rule : schedule.tables("matmul")) rules.push_back(read_rule(rule));
  return rules;
}

std::string layout_name(detail::TileOrder order, std::string_view letters) {
  const auto capital = [&](bool second) { return static_cast<char>(std::toupper(letters[second ? 1 : 0])); };
  return {capital(order.column_major_tiles), capital(!order.column_major_tiles),
          letters[order.column_major_inside ? 1 : 0], letters[order.column_major_inside ? 0 : 1]};
}

}  // namespace tilewright::gen
