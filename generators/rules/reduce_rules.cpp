#include "rules/reduce_rules.h"

#include "rules/matmul_keys.h"

namespace tilewright::gen {
namespace {

schema::Rows<ReduceRule> reduce_rows() {
  using namespace schema;
  using enum Inherit;
  using enum Role;
  // clang-format off
  return Rows<ReduceRule>{
      {.path = "when.name", .kind = text(), .role = condition, .member = &ReduceRule::name},
      {.path = "chains", .kind = number(1, 8), .role = kernel, .inherit = always,
       .member = &ReduceRule::chains, .fallback = Value{1}},
      {.path = "unroll", .kind = number(1, 8), .role = kernel, .inherit = always,
       .member = &ReduceRule::unroll, .fallback = Value{1}},
      {.path = "rows", .kind = number(1, 16), .role = kernel, .inherit = always,
       .member = &ReduceRule::rows, .fallback = Value{1}},
      {.path = "block.elements", .kind = number(1, INT32_MAX), .role = kernel, .inherit = always,
       .member = &ReduceRule::block, .fallback = Value{1}},
      {.path = "block.with_matmul", .kind = number(1, INT32_MAX), .role = kernel, .inherit = always,
       .member = &ReduceRule::matmul_block, .fallback = Value{1}},
      {.path = "block.rows", .kind = number(1, INT32_MAX), .role = kernel, .inherit = always,
       .member = &ReduceRule::least_rows, .fallback = Value{1}},
      {.path = "threads.grain", .kind = number(1, kMaxThreadGrain), .role = runtime, .inherit = always,
       .member = &ReduceRule::thread_grain, .fallback = Value{1}},
  };
  // clang-format on
}

schema::Rows<ConvolutionRule> convolution_rows() {
  using namespace schema;
  using enum Role;
  // clang-format off
  return Rows<ConvolutionRule>{
      {.path = "when.name", .kind = text(), .role = condition, .member = &ConvolutionRule::name},
      {.path = "when.least_pixels", .kind = number(0, INT32_MAX), .role = condition,
       .member = &ConvolutionRule::least_pixels},
      {.path = "when.least_channels", .kind = number(0, INT32_MAX), .role = condition,
       .member = &ConvolutionRule::least_channels},
      {.path = "when.most_depth", .kind = number(0, INT32_MAX), .role = condition,
       .member = &ConvolutionRule::most_depth},
      {.path = "winograd", .kind = number(1, 6), .role = kernel, .member = &ConvolutionRule::winograd},
      {.path = "by_lines", .kind = flag(), .role = kernel, .member = &ConvolutionRule::by_lines},
  };
  // clang-format on
}

template <class Rule>
std::vector<Rule> read_with_sources(const schema::Table<Rule>& table, const Section& schedule) {
  std::vector<Rule> rules;
  for (const Section& section : schedule.tables(table.header))
    rules.emplace_back(table.read(section)).source = section;
  return rules;
}

}  // namespace

const schema::Table<ConvolutionRule>& convolution_key_table() {
  static const schema::Table<ConvolutionRule> table = {.header = "convolution", .rows = convolution_rows()};
  return table;
}

const schema::Table<ReduceRule>& reduce_key_table() {
  static const schema::Table<ReduceRule> table = {.header = "reduce", .rows = reduce_rows()};
  return table;
}

std::vector<ReduceRule> read_reduce_rules(const Section& schedule) {
  return read_with_sources(reduce_key_table(), schedule);
}

std::vector<ConvolutionRule> read_convolution_rules(const Section& schedule) {
  return read_with_sources(convolution_key_table(), schedule);
}

ReduceRule settle_reduce_rule(const ReduceRule& written, const ReduceRule& defaults) {
  const schema::Table<ReduceRule>& table = reduce_key_table();
  return table.inherit(table.inherit(written, defaults), table.fallbacks());
}

}  // namespace tilewright::gen
