#include "program/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "contract/plan.h"
#include "program/graph/patterns.h"

namespace tilewright::gen {
namespace {

// A result's name may be written with its percent sign.
std::string_view bare(std::string_view name) { return name.substr(name.starts_with('%') ? 1 : 0); }

bool has_name(const Node& node, std::string_view name) {
  return name.empty() || bare(name) == node.origin.name;
}

// The stock files are read once in a process.
const ScheduleFolder& cached_stock_folder() {
  static thread_local const ScheduleFolder folder = [] {
    const auto files = std::make_shared<std::map<std::string, Section>>();
    ScheduleFolder cached = [files](const std::string& name) {
      if (!files->contains(name)) files->emplace(name, stock_schedule(name));
      return files->at(name);
    };
    cached.tuned = stock_folder().tuned;
    return cached;
  }();
  return folder;
}

}  // namespace

void check_names(const Schedule& schedule, const Graph& graph) {
  const auto check = [&](const std::string& name, const std::optional<Section>& rule) {
    if (name.empty() || !rule || graph.names.contains(bare(name))) return;
    rule->place("when").fail(fmt::format(R"(@{} has no operation named "{}")", graph.name, name));
  };
  for (const MatmulKeys& rule : schedule.matmuls) check(rule.when.name, rule.source);
  for (const MapRule& rule : schedule.maps) check(rule.name, rule.source);
  for (const ReduceRule& rule : schedule.reductions) check(rule.name, rule.source);
  for (const ConvolutionRule& rule : schedule.convolutions) check(rule.name, rule.source);
}

MatmulTypes matmul_types(const Node& contraction) {
  using enum ElementType;
  const node::Contraction& op = *contraction.as<node::Contraction>();
  if (const auto* blocks = contraction.inputs[1]->as<node::Blocks>())
    return block_matmul_types(blocks->quantizes_lhs ? i8 : f32,
                              {blocks->layout.format, detail::coding_of(blocks->layout)});
  const bool is_wide = bits_of(contraction.type) == 64;
  const ElementType sum = is_float(contraction.type) ? (is_wide ? f64 : f32) : (is_wide ? i64 : i32);
  const auto input = [&](Tensor tensor, bool is_unsigned) {
    if (is_wide || (is_unsigned && tensor->type != Element::i8)) return sum;
    return is_unsigned ? u8 : storage_type(tensor->type);
  };
  return {input(contraction.inputs[0], op.lhs_unsigned), input(contraction.inputs[1], op.rhs_unsigned), sum,
          op.has_small_rhs};
}

Rules::Rules(const Schedule& user, const Machine& target, detail::Cpu family)
    : schedule(user),
      machine(target),
      cpu(family),
      map_defaults_(read_map_rules(cached_stock_folder()("map.toml")).at(0)),
      reduce_defaults_(read_reduce_rules(cached_stock_folder()("map.toml")).at(0)),
      stock_convolutions_(read_convolution_rules(cached_stock_folder()("map.toml"))) {}

std::set<detail::Cpu> Rules::tuned_cpus() const {
  std::set<detail::Cpu> cpus;
  for (const Entry& entry : entries_)
    cpus.insert(entry.rules.tuned_cpus().begin(), entry.rules.tuned_cpus().end());
  return cpus;
}

const Rules::Entry& Rules::entry(const MatmulTypes& types) {
  const auto key = [](const MatmulTypes& of) {
    return std::tie(of.lhs, of.rhs, of.sum, of.has_small_rhs, of.blocks);
  };
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& each) { return key(each.types) == key(types); });
  if (found != entries_.end()) return *found;
  const MatmulRules rules(cached_stock_folder(), machine, types, cpu);
  return entries_.emplace_back(types, rules, rules.stock());
}

std::vector<Rules::Candidate> Rules::candidates(const Node& contraction, const StaticExtents& extents) {
  std::vector<Candidate> found;
  for (const int number : identity_dims(schedule.matmuls.size())) {
    const MatmulKeys& keys = schedule.matmuls[number];
    bool may_match =
        has_name(contraction, keys.when.name) && for_types(matmul_types(contraction)).applies(keys);
    // A program never transposes a product.
    may_match &= !keys.transpose.value_or(false);
    bool is_sure =
        keys.when.lhs == detail::kAnyForm && keys.when.rhs == detail::kAnyForm && keys.when.aliased == 0;
    for (std::size_t loop = 0; loop < extents.size(); ++loop) {
      const auto [least, most] = keys.when.sizes[loop];
      may_match &= !extents[loop] || (least <= *extents[loop] && *extents[loop] <= most);
      is_sure &= extents[loop] || (least == 0 && most == INT64_MAX);
    }
    if (may_match) found.push_back({number, is_sure});
    if (may_match && is_sure) break;
  }
  return found;
}

const MapRule* Rules::find(const Node& map) const {
  for (const MapRule& rule : schedule.maps) {
    const bool has_type = rule.types.empty() || std::ranges::count(rule.types, name_of(map.type)) != 0;
    if (!has_type || !has_name(map, rule.name)) continue;
    const std::size_t loops = std::max(rule.tile.size(), rule.block.size());
    if (loops == 0 || loops == map.rank()) return &rule;
    if (rule.name.empty()) continue;
    rule.source->place(rule.tile.empty() ? "block" : "tile")
        .fail(fmt::format(R"(this has {} sizes, but "{}" has {} loops)", loops, rule.name, map.rank()));
  }
  return nullptr;
}

ReduceRule Rules::reduce_rule(std::span<const Tensor> nodes) const {
  const auto found = std::ranges::find_if(schedule.reductions, [&](const ReduceRule& rule) {
    return std::ranges::any_of(nodes, [&](Tensor node) { return has_name(*node, rule.name); });
  });
  return settle_reduce_rule(found == schedule.reductions.end() ? reduce_defaults_ : *found, reduce_defaults_);
}

ConvolutionRule Rules::convolution_rule(const Node& convolution) const {
  const node::Contraction& op = *convolution.as<node::Contraction>();
  const LoopRoles roles = roles_of(op);
  const auto size_of_loops = [&](std::span<const int> loops) {
    std::int64_t product = 1;
    for (const int loop : loops)
      product =
          detail::times_bytes(product, op.loops[loop]->is_constant() ? op.loops[loop]->value : INT32_MAX);
    return product;
  };
  // The first loop of m is the batch, and the last of k is the channels.
  const std::int64_t pixels = size_of_loops(std::span(roles.m).subspan(roles.m.empty() ? 0 : 1));
  const std::int64_t channels =
      std::min(size_of_loops(roles.n), size_of_loops(std::span(roles.k).last(roles.k.empty() ? 0 : 1)));
  ConvolutionRule settled;
  for (const std::vector<ConvolutionRule>* rules : {&schedule.convolutions, &stock_convolutions_}) {
    for (const ConvolutionRule& rule : *rules) {
      if (!has_name(convolution, rule.name) || pixels < rule.least_pixels.value_or(0) ||
          channels < rule.least_channels.value_or(0) ||
          size_of_loops(roles.k) > rule.most_depth.value_or(INT64_MAX))
        continue;
      if (!settled.winograd) settled.winograd = rule.winograd;
      if (!settled.by_lines) settled.by_lines = rule.by_lines;
    }
  }
  return settled;
}

MapSchedule Rules::settle(const Node& map) const {
  const node::Map& op = *map.as<node::Map>();
  const MapRule* rule = find(map);
  const Dims order = op.written_loops.size() == map.rank() ? op.written_loops : identity_dims(map.rank());
  std::vector<std::vector<int>> loops_of_inputs;
  for (const IndexingMap& indexing : op.maps) loops_of_inputs.push_back(pick(inverse(order), indexing));
  MapSchedule settled = settle_map_rule(rule ? *rule : map_defaults_, map_defaults_,
                                        static_extents(pick(map.shape, order)), loops_of_inputs);
  settled.tile = pick(settled.tile, inverse(order));
  settled.block = pick(settled.block, inverse(order));
  return settled;
}

}  // namespace tilewright::gen
