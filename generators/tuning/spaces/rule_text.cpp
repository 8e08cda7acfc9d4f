#include "tuning/spaces/rule_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tilewright::tuning {
namespace {

using gen::MatmulKeys;
using std::int64_t;
using Words = std::vector<std::string>;

/// Keys and values, of which those that are not set are left out.
class Table {
 public:
  Table& raw(std::string_view key, const std::string& value) {
    if (!value.empty()) entries_.push_back(fmt::format("{} = {}", key, value));
    return *this;
  }
  template <class T>
  Table& value(std::string_view key, const std::optional<T>& value) {
    return value ? raw(key, fmt::format("{}", *value)) : *this;
  }
  Table& word(std::string_view key, const std::string& word) {
    return word.empty() ? *this : raw(key, toml_string(word));
  }
  Table& words(std::string_view key, Words words) {
    for (std::string& each : words) each = toml_string(each);
    return words.empty()
               ? *this
               : raw(key, words.size() == 1 ? words[0] : fmt::format("[{}]", fmt::join(words, ", ")));
  }
  template <class Named>
  Table& names(std::string_view key, const std::vector<Named>& values) {
    Words spelt;
    for (const Named each : values) spelt.emplace_back(name_of(each));
    return words(key, spelt);
  }
  Table& table(std::string_view key, const Table& inner) {
    return inner.entries_.empty() ? *this
                                  : raw(key, fmt::format("{{ {} }}", fmt::join(inner.entries_, ", ")));
  }

  std::string under(std::string_view header) const {
    return fmt::format("[[{}]]\n{}\n", header, fmt::join(entries_, "\n"));
  }

 private:
  Words entries_;
};

Table when_table(const MatmulKeys::When& when) {
  Table table;
  Words types;
  for (const auto& [lhs, rhs] : when.types)
    types.push_back(lhs ? fmt::format("{}x{}", name_of(*lhs), name_of(rhs)) : name_of(rhs));
  table.word("name", when.name).words("types", types);
  for (const detail::Loop loop : {detail::kM, detail::kN, detail::kK}) {
    const auto [least, most] = when.sizes[loop];
    table.raw(std::string(1, "mnk"[loop]), least == most      ? std::to_string(least)
                                           : most < INT64_MAX ? fmt::format("[{}, {}]", least, most)
                                           : least > 0        ? fmt::format("[{}]", least)
                                                              : "");
  }
  for (const auto& [side, forms] : {std::pair{"lhs", when.lhs}, {"rhs", when.rhs}}) {
    Words names;
    int bit = 0;
    for (const char* name : {"plain", "transposed", "strided", "packed"}) {
      if ((forms >> bit++ & 1) != 0 && forms != detail::kAnyForm) names.emplace_back(name);
    }
    table.words(side, names);
  }
  return table.names("isa", when.isas).names("cpu", when.cpus);
}

Table operand_table(const MatmulKeys::Operand& operand, std::string_view letters) {
  constexpr const char* kLevels[] = {"edges", "tile", "block", "whole"};
  return Table()
      .word("pack", operand.pack ? kLevels[static_cast<int>(*operand.pack)] : "")
      .word("layout", operand.layout ? gen::layout_name(*operand.layout, letters) : "");
}

}  // namespace

std::string rule_text(const MatmulKeys& keys) {
  return Table()
      .table("when", when_table(keys.when))
      .value("tile", keys.tile)
      .word("vectorize", !keys.vectorize                ? ""
                         : keys.vectorize == detail::kK ? "k"
                                                        : "n")
      .table("kernels", Table()
                            .value("rows", keys.kernel_rows)
                            .value("columns", keys.kernel_columns)
                            .value("mask", keys.mask)
                            .value("lanes", keys.lanes))
      .value("unroll", keys.unroll)
      .value("block", keys.block)
      .word("order", keys.order.value_or(""))
      .table("lhs", operand_table(keys.lhs, "mk").word("as", keys.lhs_as ? name_of(*keys.lhs_as) : ""))
      .table("rhs", operand_table(keys.rhs, "kn").value("fuse", keys.rhs_fuse))
      .table("out", operand_table(keys.out, "mn"))
      .table("prefetch", Table()
                             .value("lines", keys.prefetch_lines)
                             .value("cache", keys.prefetch_cache)
                             .value("ahead", keys.prefetch_ahead)
                             .value("lhs", keys.prefetch_lhs)
                             .value("out", keys.prefetch_out))
      .table("threads", Table()
                            .value("grain", keys.thread_grain)
                            .value("pieces", keys.thread_pieces)
                            .value("piece_grains", keys.thread_piece_grains)
                            .value("overhead", keys.thread_overhead))
      .value("sums_bytes", keys.sums_bytes)
      .under("matmul");
}

std::string rule_text(const gen::WalkKeys& keys) {
  const detail::WalkRule& rule = keys.rule;
  const auto unless = [](int64_t value, int64_t otherwise) {
    return value != otherwise ? std::to_string(value) : "";
  };
  const auto side = [](detail::Side which) { return which == detail::Side::from ? "from" : "to"; };
  return Table()
      .table("when", Table()
                         .raw("min_bytes", unless(rule.least_bytes, 0))
                         .raw("max_bytes", unless(rule.most_bytes, INT64_MAX))
                         .raw("element_bytes", unless(keys.element_bytes, 0))
                         .names("isa", keys.isas)
                         .names("cpu", keys.cpus))
      .raw("tile", std::to_string(rule.tile_bytes))
      .raw("read", std::to_string(rule.read_bytes))
      .raw("write", std::to_string(rule.write_bytes))
      .raw("block", std::to_string(rule.block_bytes))
      .word("tile_order", side(rule.tile_order))
      .word("block_order", side(rule.block_order))
      .raw("ways", std::to_string(rule.ways))
      .raw("mirror", rule.mirrors ? "true" : "false")
      .raw("thread", std::to_string(rule.thread_bytes))
      .under("walk");
}

std::string toml_string(std::string_view text) {
  std::string safe = "\"";
  for (const unsigned char c : text)
    safe += c < ' ' || c == '"' || c == '\\' || c == 0x7f ? fmt::format("\\u{:04x}", c)
                                                          : std::string(1, static_cast<char>(c));
  return safe + '"';
}

gen::Section parse_rules(const std::string& rules) {
  return gen::parse_schedule(fmt::format("format = {}\n{}", gen::kScheduleFormat, rules), "candidate");
}

}  // namespace tilewright::tuning
