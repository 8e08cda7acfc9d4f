#include "program/codegen/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "contract/blocking.h"
#include "halide/module.h"
#include "kernels/move_kernels.h"
#include "program/codegen/link_functions.h"
#include "program/codegen/step_kernels.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

using detail::kM;
using detail::kN;

// The numbers of the kernel sizes that a walk uses along m or n. An extent that is not known may be any.
std::set<int> used_sizes(const detail::MatmulRule& rule, const detail::Blocking& blocking, detail::Loop loop,
                         std::optional<std::int64_t> extent, std::int64_t most, bool may_fuse_copy,
                         bool may_narrow) {
  const std::int64_t tile = blocking.tile[loop];
  std::set<std::int64_t> sizes = {extent.value_or(0) % tile, extent.value_or(most) >= tile ? tile : 0};
  // Past twice the largest kernel, the parts repeat.
  const std::int64_t largest = loop == kM ? rule.rows[0] : rule.columns[0];
  for (std::int64_t size = 1; !extent && size <= std::min({tile, most, 2 * largest}); ++size)
    sizes.insert(size);
  // Threads may shorten a tile by whole kernels.
  for (const std::int64_t size :
       {largest, extent.value_or(0) % largest, extent.value_or(0) % largest + largest}) {
    if (loop == kM && size <= std::min(tile, extent.value_or(0))) sizes.insert(size);
  }
  for (const std::int64_t size : std::set(sizes)) {
    if (loop == kM && may_fuse_copy && size > largest) sizes.insert(size - largest);
  }
  // They may also narrow a tile, and the kernel for one column leaves any number of rows over.
  if (loop == kN && may_narrow) {
    for (std::int64_t size = 1; size <= std::min(tile, extent.value_or(0)); ++size) sizes.insert(size);
  }
  for (std::int64_t size = 1; loop == kM && size < rule.column_rows; ++size) sizes.insert(size);
  // The sums of the rhs's columns are a product with one row.
  if (loop == kM && blocking.finds_column_sums) sizes.insert(1);
  std::set<int> used;
  for (const std::int64_t size : sizes) {
    for (const Part& part : loop == kM ? row_parts(rule, size) : column_parts(rule, size))
      used.insert(part.kernel);
  }
  return used;
}

// Blanks the recipes of a rule's list that a walk never calls.
void drop_unused_kernels(std::vector<KernelRecipe>& recipes, const MatmulStep& step,
                         const detail::MatmulRule& rule, const KnownSize& known) {
  const detail::Blocking blocking(typical_contraction(step, known), rule, 1);
  const bool may_fuse_copy = rule.fuses_copy && !step.prepacked &&
                             (blocking.rhs == detail::PackLevel::block || !is_known(step, known));
  const bool may_narrow =
      detail::Blocking(typical_contraction(step, known), rule, detail::kMaxThreads).may_narrow ||
      !is_known(step, known);
  const auto used = [&](detail::Loop loop) {
    const bool takes_any_size = &rule == &step.rules.back().rule;
    return used_sizes(rule, blocking, loop, known(step.extents[loop]),
                      takes_any_size ? INT64_MAX : rule.when[loop].most, may_fuse_copy, may_narrow);
  };
  const std::set<int> rows = used(kM);
  const std::set<int> columns = used(kN);
  for (int i = 0; i < rule.row_sizes * rule.column_sizes; ++i) {
    if (!rows.contains(i / rule.column_sizes) || !columns.contains(i % rule.column_sizes))
      recipes[i].name.clear();
  }
  if (!blocking.subtracts_lhs_zero) recipes[rule.helper(detail::kAddProducts)].name.clear();
  if (!may_fuse_copy) recipes[rule.helper(detail::kCopyRhs)].name.clear();
}

// The same for block-quantized weights. That walk cuts the rows into bands first, so any height may be left
// over.
void drop_unused_block_kernels(std::vector<KernelRecipe>& recipes, const MatmulStep& step,
                               const detail::MatmulRule& rule, const KnownSize& known) {
  const std::int64_t m = known(step.extents[kM]).value_or(INT64_MAX);
  for (int i = 0; i < rule.row_sizes * rule.column_sizes; ++i) {
    if (rule.rows[i / rule.column_sizes] > m) recipes[i].name.clear();
  }
  const auto drop = [&](detail::BlockHelper helper) { recipes[place_of(rule, helper)].name.clear(); };
  if (step.lhs.type != ElementType::f16) drop(detail::kWidenF16);
  if (step.lhs.type != ElementType::bf16) drop(detail::kWidenBf16);
  if (rule.rhs.pack == detail::PackLevel::edges) drop(detail::kExpandRhs);
}

bool may_match(const detail::MatmulRule& rule, const MatmulStep& step, const KnownSize& known) {
  return std::ranges::all_of(std::array{kM, kN, detail::kK}, [&](detail::Loop loop) {
    const std::optional<std::int64_t> extent = known(step.extents[loop]);
    return !extent || (rule.when[loop].least <= *extent && *extent <= rule.when[loop].most);
  });
}

KernelRecipe odd_tile_kernel(const MoveStep& step, const Machine& machine) {
  const int bytes = bytes_of(step.to.buffer->type);
  return {fmt::format("transpose_u{}_{}_{}", 8 * bytes, name_of(step.odd_tile), machine.isa_name()), machine,
          [=, tile = step.odd_tile](const std::string& symbol) {
            return MoveKernel{symbol, machine, bytes}.transpose(OddRule{tile});
          }};
}

}  // namespace

KnownSize in_first_block(const Graph& graph, KnownSize known) {
  return [&graph, known = std::move(known)](Scalar size) {
    return known(graph.scalars.transform(size, std::not_fn(&ScalarNode::is_constant), [&](Scalar part) {
      return part->op == ScalarOp::counter ? graph.scalars.size(0) : part;
    }));
  };
}

KnownSize sizes_given(const Graph& graph, std::span<const tilewright_view> arguments) {
  if (arguments.empty()) return constant_size;
  return [&graph, arguments](Scalar size) {
    return constant_size(
        graph.scalars.transform(size, std::not_fn(&ScalarNode::is_constant), [&](Scalar leaf) {
          if (leaf->op != ScalarOp::extent && leaf->op != ScalarOp::argument) return leaf;
          if (leaf->op == ScalarOp::extent)
            return graph.scalars.size(
                arguments[leaf->value / kMaxTensorRank].shape[leaf->value % kMaxTensorRank]);
          std::int64_t bits = 0;
          std::memcpy(&bits, arguments[leaf->value].data, bytes_of(leaf->type));
          return leaf->type == Element::i1 ? graph.scalars.truth(bits != 0)
                                           : graph.scalars.constant(leaf->type, bits);
        }));
  };
}

Build::Build(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
             std::optional<detail::Cpu> cpu, const KnownSize& known) {
  check_names(schedule, program.graph);
  std::vector<Rules> all;
  all.reserve(machines.size());
  for (const Machine& machine : machines) all.emplace_back(schedule, machine);
  for (const Machine& machine : machines) {
    Rules general(schedule, machine, cpu.value_or(detail::Cpu::other));
    add_variant(program, general, all, known);
    for (const detail::Cpu tuned : cpu ? std::set<detail::Cpu>() : general.tuned_cpus()) {
      Rules rules(schedule, machine, tuned);
      add_variant(program, rules, all, known);
    }
  }
}

void Build::add_variant(Program& program, Rules& rules, std::span<Rules> machines, const KnownSize& known) {
  Variant& variant = variants_.emplace_back(lower(program.graph, rules, machines, constants_), rules.cpu);
  LoweredProgram& steps = variant.steps;
  steps.fired.insert(steps.fired.begin(), program.fired.begin(), program.fired.end());
  // A direct kernel may have its buffers' places built in.
  variant.plan = write_plan(steps);
  for (Phase* phase : {&steps.prepare, &steps.run}) {
    for (Step* each : inner_steps(phase->steps)) {
      Step& step = *each;
      if (auto* move = std::get_if<MoveStep>(&step.action); move != nullptr && move->odd_tile.cell != 0)
        move->group = add_group({odd_tile_kernel(*move, root_machine(rules.machine))}, variant);
      if (auto* map = std::get_if<MapStep>(&step.action))
        map->group =
            add_group({(map->reduction ? reduction_kernel : map_kernel)(*map, rules.machine)}, variant);
      if (auto* matmul = std::get_if<MatmulStep>(&step.action)) add_kernels(*matmul, known, variant);
    }
  }
  variant.plan = write_plan(steps);
  const auto otherwise = std::find_if(variants_.rbegin() + 1, variants_.rend(), [&](const Variant& earlier) {
    return earlier.cpu == variant.cpu || earlier.cpu == detail::Cpu::other;
  });
  if (otherwise != variants_.rend() && otherwise->plan.bytes == variant.plan.bytes) variants_.pop_back();
}

int Build::add_group(const std::vector<KernelRecipe>& recipes, Variant& variant) {
  Group group;
  for (const int place : identity_dims(recipes.size())) {
    if (recipes[place].name.empty()) continue;
    const auto [entry, is_new] = kernel_numbers_.try_emplace(recipes[place].name, kernels_.size());
    if (is_new) kernels_.push_back(recipes[place]);
    group.emplace_back(place, entry->second);
    variant.kernel_isas.insert(recipes[place].machine.isa);
  }
  return groups_.try_emplace(group, groups_.size()).first->second;
}

void Build::add_kernels(MatmulStep& step, const KnownSize& known, Variant& variant) {
  const Phase& run = variant.steps.run;
  const bool is_all = is_one_step(variant.steps) && std::get_if<MatmulStep>(&run.steps[0].action) == &step;
  const BufferPlaces* places = is_all ? &variant.plan.places : nullptr;
  const std::optional<KernelRecipe> direct = step.direct ? direct_kernel(step, places) : std::nullopt;
  if (direct) {
    std::vector<KernelRecipe> recipes = {*direct};
    if (is_all)
      recipes.push_back(
          *direct_kernel(step, places, static_cast<int>(run.arguments.size() + run.results.size())));
    step.direct_group = add_group(recipes, variant);
    step.has_places_built_in = is_all;
  } else {
    step.direct.reset();
  }
  if (direct && step.direct->is_always) return;
  if (!step.finish_operands.empty())
    step.finish_group = add_group({epilogue_kernel(step, variant.steps.machine)}, variant);
  const bool is_decided = is_known(step, known);
  const std::size_t chosen = chosen_rule(step, typical_contraction(step, known));
  for (std::size_t i = 0; i < step.rules.size(); ++i) {
    std::vector<KernelRecipe> recipes;
    if (is_decided ? i == chosen : i + 1 == step.rules.size() || may_match(step.rules[i].rule, step, known)) {
      recipes = rule_kernels(step.rules[i]);
      (step.blocks ? drop_unused_block_kernels : drop_unused_kernels)(recipes, step, step.rules[i].rule,
                                                                      known);
    }
    step.groups.push_back(add_group(recipes, variant));
  }
}

Halide::Module Build::module(Isa isa, const std::string& symbol) const {
  const Machine& first = variants_.front().steps.machine;
  Machine machine = find_machine(first.target, detail::name_of(isa));
  machine.has_relaxed_simd = first.has_relaxed_simd;
  std::vector<LoweredKernel> functions;
  std::map<int, std::string> symbols;
  for (const int number : identity_dims(kernels_.size())) {
    const std::string& name = kernels_[number].name;
    if (kernels_[number].machine.isa != isa) continue;
    // The rest of these kinds of name only tells kernels apart, and differs from one process to the next.
    const bool is_own =
        name.starts_with("map_") || name.starts_with("reduce_") || name.starts_with("direct_");
    symbols[number] =
        symbol + "_" + (is_own ? name.substr(0, name.find('_') + 1) + std::to_string(number) : name);
    functions.push_back(kernels_[number].lower(symbols[number]));
  }
  std::map<int, GroupSymbols> groups;
  for (const auto& [group, number] : groups_) {
    for (const auto& [place, kernel] : group) {
      if (symbols.contains(kernel)) groups[number].emplace_back(place, symbols[kernel]);
    }
  }
  functions.push_back(kernel_lookup(symbol, groups, halide_target(machine).bits));
  return make_module(symbol, machine, functions);
}

}  // namespace tilewright::gen
