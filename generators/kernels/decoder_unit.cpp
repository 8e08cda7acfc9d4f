#include "kernels/decoder_unit.h"

#include <fmt/format.h>

#include <cstddef>
#include <ranges>

#include "algorithms/decoder.h"
#include "algorithms/sines.h"
#include "contract/decoder_table.h"
#include "halide/kernel_builder.h"
#include "rules/reduce_rules.h"
#include "scheduling/reduction_schedule.h"

namespace tilewright::gen {
namespace {

using detail::FloatRow;
using Halide::Expr;
using Halide::Func;
using Halide::ImageParam;
using Halide::TailStrategy;

/// A kernel under construction. Its operands are named by their place in the struct of arguments.
class RowBuilder : public KernelBuilder {
 public:
  struct Field {
    std::string name;
    std::size_t offset;
  };

  RowBuilder(const Machine& machine, int chains) : lanes(machine.lanes(sizeof(float))), chains_(chains) {}

  Expr whole(const Field& field) { return integer(field.name, field.offset); }
  Expr real(const Field& field) { return scalar(field.name, Halide::Float(32), field.offset); }
  ImageParam dense(const Field& field) { return input(field.name, Halide::Float(32), field.offset, {{1}}); }
  ImageParam strided(const Field& row) {
    return input(row.name, Halide::Float(32), row.offset, {{stride(row)}});
  }

  /// The stride of a FloatRow.
  Expr stride(const Field& row) {
    return strides_.emplace_back(integer(row.name + "_stride", row.offset + offsetof(FloatRow, stride)));
  }

  /// Uses vectors along n if every FloatRow is dense, and single elements otherwise.
  Halide::Stage vectorize_if_dense(Func& func, TailStrategy tail = TailStrategy::Predicate) const {
    Expr is_dense = strides_.front() == 1;
    for (const Expr& each : strides_ | std::views::drop(1)) is_dense = is_dense && each == 1;
    Halide::Stage loops = func.specialize(is_dense);
    return lanes > 1 ? loops.vectorize(n, lanes, tail) : loops;
  }

  /// The one result of joining `start` and `length` terms. Joining `neutral` changes nothing.
  Func reduce(const Expr& start, const Expr& length, const Term& term, const InterleavedReduction::Join& join,
              const Expr& neutral) const {
    InterleavedReduction reduction(joined_terms(start, length, term, join), join, neutral, lanes, chains_);
    schedule_interleaved(reduction);
    return reduction.out.compute_root();
  }

  /// Stores one number.
  void store(const Expr& value, std::size_t offset) {
    Func result;
    result() = value;
    output(result, offset, {});
  }

  const Halide::Var n{"n"};
  const int lanes;

 private:
  int chains_;
  std::vector<Expr> strides_;
};

#define TILEWRIGHT_AT(field) \
  RowBuilder::Field { #field, offsetof(Arguments, field) }

void normalize(RowBuilder& row) {
  using Arguments = detail::NormArguments;
  const ImageParam from = row.strided(TILEWRIGHT_AT(from));
  const Expr length = row.whole(TILEWRIGHT_AT(length));
  Func squares = row.reduce(0.0F, length, [&](const Expr& i) { return times(from(i), from(i)); }, plus, 0.0F);
  squares.specialize(from.dim(0).stride() == 1);
  Func factor("factor");
  factor() = inverse_rms(squares(0, 0), length, row.real(TILEWRIGHT_AT(epsilon)));
  factor.compute_root();
  Func to("to");
  to(row.n) = times(times(from(row.n), factor()), row.strided(TILEWRIGHT_AT(weight))(row.n));
  row.output(to, offsetof(Arguments, to), {{row.stride(TILEWRIGHT_AT(to)), length}});
  row.vectorize_if_dense(to);
}

void scale(RowBuilder& row) {
  using Arguments = detail::ScaleArguments;
  Func to("to");
  to(row.n) = times(row.strided(TILEWRIGHT_AT(from))(row.n), row.real(TILEWRIGHT_AT(factor)));
  row.output(to, offsetof(Arguments, to),
             {{row.stride(TILEWRIGHT_AT(to)), row.whole(TILEWRIGHT_AT(length))}});
  row.vectorize_if_dense(to);
}

void find_angles(RowBuilder& row) {
  using Arguments = detail::AngleArguments;
  const Expr angle = times(row.strided(TILEWRIGHT_AT(frequencies))(row.n), row.real(TILEWRIGHT_AT(position)));
  const Expr pairs = row.whole(TILEWRIGHT_AT(pairs));
  const auto store = [&](const RowBuilder::Field& field, const Expr& value) {
    Func func(field.name);
    func(row.n) = value;
    row.output(func, field.offset, {{1, pairs}});
    row.vectorize_if_dense(func, TailStrategy::GuardWithIf);
  };
  store(TILEWRIGHT_AT(cosines), cos_f32(angle));
  store(TILEWRIGHT_AT(sines), sin_f32(angle));
}

void turn(RowBuilder& row, bool is_adjacent) {
  using Arguments = detail::TurnArguments;
  const Expr pairs = row.whole(TILEWRIGHT_AT(pairs));
  const Expr pair_step = is_adjacent ? 2 : 1;
  const Expr member_step = is_adjacent ? 1 : pairs;
  const ImageParam from = row.strided(TILEWRIGHT_AT(from));
  const Halide::Var member("member");
  Func to("to");
  to(row.n, member) =
      turned(member, from(row.n * pair_step), from(row.n * pair_step + member_step),
             row.dense(TILEWRIGHT_AT(cosines))(row.n), row.dense(TILEWRIGHT_AT(sines))(row.n));
  row.output(to, offsetof(Arguments, to), {{pair_step, pairs}, {member_step, 2}});
  to.reorder(member, row.n).unroll(member);
  row.vectorize_if_dense(to, TailStrategy::GuardWithIf);
}

void turn_adjacent(RowBuilder& row) { turn(row, true); }
void turn_halves(RowBuilder& row) { turn(row, false); }

void weigh_scores(RowBuilder& row) {
  using Arguments = detail::SoftmaxArguments;
  const ImageParam scores = row.dense(TILEWRIGHT_AT(scores));
  const Expr visible = row.whole(TILEWRIGHT_AT(visible));
  const Expr before = row.real(TILEWRIGHT_AT(most_before));
  const Expr most =
      row.reduce(before, visible, [&](const Expr& i) { return scores(i); }, greater, before)(0, 0);
  Func weights("weights");
  weights(row.n) = softmax_weight(row.n < visible, scores(row.n), most);
  row.output(weights, offsetof(Arguments, scores), {{1, row.whole(TILEWRIGHT_AT(padded_length))}});
  if (row.lanes > 1) weights.vectorize(row.n, detail::kScoreAlignment, TailStrategy::RoundUp);
  row.store(most, offsetof(Arguments, most));
  row.store(quick_exp_f32(minus(before, most)), offsetof(Arguments, factor));
}

void add_weights(RowBuilder& row) {
  using Arguments = detail::SoftmaxArguments;
  const ImageParam weights = row.dense(TILEWRIGHT_AT(scores));
  const Expr start = times(row.real(TILEWRIGHT_AT(total_before)), row.dense(TILEWRIGHT_AT(factor))(0));
  const Func total = row.reduce(
      start, row.whole(TILEWRIGHT_AT(padded_length)), [&](const Expr& i) { return weights(i); }, plus, 0.0F);
  row.store(total(0, 0), offsetof(Arguments, total));
}

#undef TILEWRIGHT_AT

ReduceRule find_rule(const ScheduleFolder& schedules, const std::string& name) {
  const ReduceRule defaults = read_reduce_rules(schedules("map.toml")).at(0);
  for (const ReduceRule& rule : read_reduce_rules(schedules("decoder.toml"))) {
    if (rule.name.empty() || rule.name == name) return settle_reduce_rule(rule, defaults);
  }
  return settle_reduce_rule({}, defaults);
}

UnitContents decoder_contents(const std::vector<Machine>& machines, const ScheduleFolder& schedules) {
#define TILEWRIGHT_ROW(name) {#name, name},
  constexpr std::pair<const char*, void (*)(RowBuilder&)> kKernels[] = {
      TILEWRIGHT_DECODER_KERNELS(TILEWRIGHT_ROW)};
#undef TILEWRIGHT_ROW
  const ReduceRule norm = find_rule(schedules, "rms_norm");
  const ReduceRule attention = find_rule(schedules, "attention");
  UnitContents contents;
  contents.table = "#include \"contract/decoder_table.h\"\n\nnamespace tilewright::detail {\n";
  std::string entries;
  for (const Machine& machine : std::views::reverse(machines)) {
    if (machine.is_extension()) continue;
    entries += fmt::format("    {{Isa::{}", machine.isa_name());
    for (const auto& kernel : kKernels) {
      const std::string symbol = fmt::format("tilewright_decoder_{}_{}", kernel.first, machine.isa_name());
      const auto chains = static_cast<int>(*(kernel.second == normalize ? norm : attention).chains);
      contents.kernels.push_back({symbol, machine, [=] {
                                    RowBuilder row(machine, chains);
                                    kernel.second(row);
                                    return row.lower(symbol, machine);
                                  }});
      contents.table += declare_kernel(symbol);
      entries += ", " + symbol;
    }
    entries += "},\n";
  }
  contents.table += fmt::format(
      "static constexpr DecoderKernels kernels[] = {{\n{}}};\n"
      "extern \"C\" constinit const DecoderTable tilewright_decoder = {{kernels, {}, {}, {}, {}}};\n}}\n",
      entries, *norm.thread_grain, *attention.thread_grain, *attention.least_rows,
      detail::ceil_div(*attention.matmul_block, *attention.least_rows));
  return contents;
}

}  // namespace

Unit decoder_unit() { return {"decoder", decoder_contents}; }

}  // namespace tilewright::gen
