#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "program/graph/patterns.h"
#include "program/graph/quote.h"
#include "program/graph/verifier.h"
#include "program/lower/legalize.h"
#include "program/lower/moves.h"
#include "program/lower/phase_builder.h"
#include "program/rewrite/equal_sizes.h"
#include "program/schedule/packing.h"

namespace tilewright::gen {
namespace {

using StepKind = detail::Step::Kind;

// One function, overloaded with each of some lambdas.
template <class... Lambdas>
struct Cases : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Cases(Lambdas...) -> Cases<Lambdas...>;

// An argument may be a result's memory if the first step to touch that result is the last to read the
// argument, and does so element by element.
void allow_results_in_place(Phase& phase) {
  std::unordered_map<const Buffer*, const Step*> first;
  std::unordered_map<const Buffer*, const Step*> last;
  for (const Step& step : phase.steps) {
    for_each_buffer(step, [&](Buffer* buffer) {
      first.try_emplace(buffer, &step);
      last[buffer] = &step;
    });
  }
  for (Buffer* argument : phase.arguments) {
    const Buffer* result = last.contains(argument) ? written_in_place(*last[argument], argument) : nullptr;
    if (result && result->kind == Buffer::Kind::result && first[result] == last[argument]) {
      argument->may_be_result = static_cast<int>(result->number - std::ssize(phase.arguments));
    }
  }
}

// The same check, whose message has "?" for each size that the prepare call does not know.
Check without_late_sizes(Check check, BindingTimes& times) {
  if (!check.condition) return check;
  std::size_t hole = 0;
  for (const Scalar size : std::exchange(check.sizes, {})) {
    hole = check.message.find("{}", hole);
    if (times.is_early(size)) check.sizes.push_back(size);
    if (!times.is_early(size)) check.message.replace(hole, 2, "?");
    ++hole;
  }
  return check;
}

}  // namespace

std::int64_t ConstantPool::add(const Bytes& data) {
  static constexpr char kGap[detail::kCacheLine] = {};
  const auto [entry, is_new] = offsets_.try_emplace(*data, detail::in_cache_lines(size_));
  if (is_new) {
    pieces_.emplace_back(kGap, entry->second - size_);
    pieces_.emplace_back(*owners_.emplace_back(data));
    size_ = entry->second + std::ssize(*data);
  }
  return entry->second;
}

std::string display_name(const Graph& graph, const Origin& origin) {
  if (origin.name.empty()) return fmt::format("the value at {}", graph.locations->position(origin.at));
  return origin.is_labelled ? fmt::format("\"{}\"", origin.name) : fmt::format("%{}", origin.name);
}

PhaseBuilder::PhaseBuilder(Lowering& lowering, Phase& phase, PhaseBuilder* prepare)
    : lowering_(lowering),
      graph_(lowering.graph),
      scalars_(graph_.scalars),
      phase_(phase),
      prepare_(prepare) {
  add_arguments();
}

Buffer* PhaseBuilder::add_buffer(Buffer::Kind kind, Element type, const Shape& shape, std::string name) {
  return &lowering_.program.buffers.emplace_back(kind, type, shape, std::move(name));
}

View PhaseBuilder::temporary(Element type, const Shape& shape, std::string name) {
  const Buffer::Kind kind = loop_ ? Buffer::Kind::block : Buffer::Kind::workspace;
  return dense_view(scalars_, add_buffer(kind, type, shape, std::move(name)), shape);
}

void PhaseBuilder::add_arguments() {
  EqualSizes equal(graph_);
  for (const int number : identity_dims(graph_.parameters.size())) {
    const Parameter& parameter = graph_.parameters[number];
    if (parameter.is_weight != (prepare_ == nullptr)) continue;
    const Tensor tensor = parameter.value.tensor;
    Buffer* buffer = add_buffer(Buffer::Kind::argument, parameter.type.element,
                                tensor ? tensor->shape : Shape(), argument_name(graph_, parameter));
    buffer->number = std::ssize(phase_.arguments);
    phase_.arguments.push_back(buffer);
    phase_.parameters.push_back(number);
    if (!tensor) continue;
    // A call's steps come after its checks, and so may use the sizes that the nodes have.
    Shape shape = tensor->shape;
    for (Scalar& size : shape) size = parameter.is_weight ? size : equal.resolve(size);
    views_[tensor] = dense_view(scalars_, buffer, shape);
  }
}

void PhaseBuilder::require(Location at, Scalar condition, std::string message, Shape sizes) {
  if (condition->is_constant() && !condition->is(0)) return;
  if (!required_.insert(condition).second) return;
  phase_.checks.push_back({Check::Kind::condition, at, condition, std::move(message), std::move(sizes)});
}

void PhaseBuilder::build() {
  BindingTimes& times = lowering_.times;
  const std::vector<Tensor> nodes = graph_.live_nodes();
  lowering_.uses = count_uses(graph_, nodes);
  for (const Tensor node : nodes) times.is_early(node);
  find_fusions(nodes);
  find_loops(nodes);
  find_hosts(nodes);

  std::vector<std::pair<Tensor, const Check*>> on_elements;
  for (const Check& check : graph_.checks) {
    if (check.elements) {
      on_elements.emplace_back(check.elements, &check);
    } else if (check.condition && !times.is_size(check.condition)) {
      on_elements.emplace_back(graph_.add(make_fill(check.condition, {}, {check.at})), &check);
    } else {
      const bool is_early = check.condition ? times.is_early(check.condition) : times.is_early(check.sizes);
      if (!is_early || prepare_->phase_.arguments.empty()) {
        phase_.checks.push_back(check);
      } else {
        prepare_->phase_.checks.push_back(without_late_sizes(check, times));
      }
    }
  }
  // No node has a destination yet, so a check that fails leaves the results as they were.
  for (const auto& [truths, check] : on_elements) {
    emit_all({&truths, 1});
    add_step(RequireStep{dense(view(truths), truths->origin), check->message}, {check->at});
  }
  add_results();
  allow_results_in_place(phase_);
}

void PhaseBuilder::add_results() {
  std::vector<Tensor> results;
  for (const Result& result : graph_.results) {
    Tensor tensor = result.value.tensor ? result.value.tensor
                                        : graph_.add(make_fill(result.value.scalar, {}, {graph_.at}));
    Buffer* buffer =
        add_buffer(Buffer::Kind::result, tensor->type, tensor->shape,
                   graph_.is_model ? quote(result.name) : fmt::format("result {}", results.size()));
    buffer->number = std::ssize(phase_.arguments) + std::ssize(results);
    phase_.results.push_back(buffer);
    results.push_back(tensor);
    // The destination passes through the nodes that leave every element where it is.
    while (destinations_.try_emplace(tensor, buffer).second) {
      const bool updates = tensor->as<node::Insert>() && lowering_.uses[tensor->inputs[1]] == 1;
      if (!updates && !tensor->as<node::Cast>() && !tensor->as<node::Reshape>()) break;
      if (updates && (tensor->inputs[1]->as<node::Cast>() || tensor->inputs[1]->as<node::Reshape>())) break;
      tensor = tensor->inputs.back();
    }
  }
  emit_all(results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const View out = dense_view(scalars_, phase_.results[i], results[i]->shape);
    const Scalar value = fill_value(scalars_, results[i]);
    if (value && !views_.contains(results[i])) {
      MoveStep step = {StepKind::fill, {}, out};
      set_value(step, value, results[i]->origin);
      add_step(step, results[i]->origin);
    } else if (view(results[i]).buffer != out.buffer) {
      copy(view(results[i]), out, results[i]->origin);
    }
  }
}

// These get a view only if a step asks for one. A fill is often just a value, a constant is often packed, and
// a fused node is a part of a later one's step.
bool PhaseBuilder::is_lazy(Tensor node) {
  if (is_held(node) || node->as<node::Empty>() || fused_.contains(node)) return true;
  if (prepare_ && lowering_.times.is_early(node)) return true;
  return fill_value(scalars_, node) && !lowering_.rules.find(*node);
}

void PhaseBuilder::emit_all(std::span<const Tensor> roots) {
  for (const Tensor node :
       topological_order(roots, [this](Tensor known) { return views_.contains(known); })) {
    if (!is_lazy(node)) view(node);
  }
}

const View& PhaseBuilder::view(Tensor tensor) {
  if (const auto found = views_.find(tensor); found != views_.end()) return found->second;
  View made = prepare_ && lowering_.times.is_early(tensor) ? prepare_->keep(tensor) : emit(tensor);
  return views_[tensor] = std::move(made);
}

View PhaseBuilder::keep(Tensor tensor) {
  emit_all({&tensor, 1});
  View kept = view(tensor);
  if (kept.buffer->kind == Buffer::Kind::argument) {
    const View weight = std::exchange(kept, temporary(tensor->type, tensor->shape, kept.buffer->name));
    copy(weight, kept, tensor->origin);
  }
  if (kept.buffer->kind != Buffer::Kind::prepared) kept.buffer->name.insert(0, "prepared ");
  kept.buffer->kind = Buffer::Kind::prepared;
  const bool is_moved = tensor->as<node::Pack>() || tensor->as<node::Unpack>() || tensor->as<node::Pad>() ||
                        tensor->as<node::Map>();
  if (is_moved) lowering_.program.fired.push_back({11, "move-to-prepare", tensor->origin.at});
  return kept;
}

View PhaseBuilder::dense(const View& view, const Origin& origin) {
  if (is_dense(scalars_, view)) return view;
  View copied = temporary(view.buffer->type, view.shape, "a copy of " + view.buffer->name);
  copy(view, copied, origin);
  return copied;
}

View PhaseBuilder::emit(Tensor node) {
  if (const auto run = runs_.find(node); run != runs_.end()) return loop(run->second);
  if (const auto found = fusions_.find(node); found != fusions_.end()) {
    const Fusion fusion = found->second;
    return fusion.head->as<node::Reduce>() ? reduce(fusion) : contract(fusion);
  }
  const auto source = [&]() -> const View& { return view(node->inputs[0]); };
  // There is no case for any other kind, so a new one does not compile until it is lowered.
  const Cases cases = {
      [](const node::Argument&) -> View {
        throw std::logic_error("an argument has its view from the start");
      },
      [](const node::Blocks&) -> View { throw std::logic_error("only a matmul step can read blocks"); },
      [&](const node::Contraction&) { return contract({node}); },
      [&](const node::Reduce&) { return reduce({node}); },
      [&](const node::Scan&) { return reduce({node}); },
      [&](const node::Windows& windows) { return windows_of(scalars_, source(), windows, node->shape); },
      [&](const node::Concat&) { return concat(node); },
      [&](const node::Constant&) { return constant_view(node); },
      [&](const node::Empty&) {
        return uniform_view(scalars_.constant(node->type, 0), node->shape, node->origin);
      },
      [&](const node::Cast&) { return cast_view(node); },
      [&](const node::Map&) { return map(node); },
      [&](const node::Insert&) { return insert(node); },
      [&](const node::Reshape&) { return reshape(node); },
      [&](const node::Slice& slice) { return window_of(scalars_, source(), slice); },
      [&](const node::Pad&) { return pad(node); },
      [&](const node::Pack& pack) {
        return move(node, pack.padding, {.kind = StepKind::pack, .from = source(), .tiling = pack.tiling});
      },
      [&](const node::Unpack& unpack) {
        return move(node, nullptr, {.kind = StepKind::unpack, .from = source(), .tiling = unpack.tiling});
      }};
  return std::visit(cases, node->op);
}

View PhaseBuilder::reshape(Tensor node) {
  const View& source = view(node->inputs[0]);
  if (std::optional<View> same = reshaped(scalars_, source, *node)) return *same;
  const View out = place(node);
  copy(source, *reshaped(scalars_, out, {node->op, node->type, source.shape}), node->origin);
  return out;
}

View PhaseBuilder::constant_view(Tensor node) {
  const node::Constant& constant = *node->as<node::Constant>();
  if (constant.is_splat) return uniform_view(fill_value(scalars_, node), node->shape, node->origin);
  Buffer* buffer =
      add_buffer(Buffer::Kind::constant, node->type, node->shape, display_name(graph_, node->origin));
  buffer->number = lowering_.constants.add(constant.bytes);
  return dense_view(scalars_, buffer, node->shape);
}

// One element, with strides of 0.
View PhaseBuilder::uniform_view(Scalar value, const Shape& shape, const Origin& origin) {
  View one = temporary(value->type, {}, display_name(graph_, origin));
  if (value->is_constant()) {
    const std::uint64_t bits = detail::zero_extend(value->value, bits_of(value->type));
    one.buffer->kind = Buffer::Kind::constant;
    one.buffer->number = lowering_.constants.add(
        std::make_shared<const std::string>(reinterpret_cast<const char*>(&bits), sizeof bits));
  } else if (lowering_.times.is_size(value)) {
    MoveStep step = {StepKind::fill, {}, one};
    set_value(step, value, origin);
    add_step(step, origin);
  } else {
    add_map_step(graph_.add(make_fill(value, {}, {origin.at})), one);
  }
  return over_loops(scalars_, one, {}, shape);
}

View PhaseBuilder::cast_view(Tensor node) {
  View cast = view(node->inputs[0]);
  // The graph's own check may involve the arguments of a call, which come too late for the prepare phase.
  for (std::size_t d = 0; !prepare_ && d < node->rank(); ++d) {
    require(
        node->origin.at, scalars_.equal(cast.shape[d], node->shape[d]),
        fmt::format("the shape is {}, but must be {}", shape_placeholder(node->rank()), type_of(node).text()),
        cast.shape);
  }
  if (is_dense(scalars_, cast)) cast.strides = dense_view(scalars_, nullptr, node->shape).strides;
  cast.shape = node->shape;
  return cast;
}

View PhaseBuilder::insert(Tensor node) {
  const Tensor destination = node->inputs[1];
  const View part = view(node->inputs[0]);
  View whole = view(destination);
  const auto wanted = destinations_.find(node);
  const bool is_in_place =
      owners_.contains(destination) && lowering_.uses[destination] == 1 &&
      whole.buffer->kind == (wanted == destinations_.end() ? Buffer::Kind::workspace : Buffer::Kind::result);
  if (is_in_place) {
    owners_.insert(node);
  } else {
    const View before = std::exchange(whole, place(node));
    copy(before, whole, node->origin);
  }
  copy(part, window_of(scalars_, whole, *node->as<node::Insert>()), node->origin);
  return whole;
}

View PhaseBuilder::move(Tensor node, Scalar value, MoveStep step) {
  if (value) set_value(step, value, node->origin);
  step.to = place(node);
  add_step(step, node->origin);
  return step.to;
}

void PhaseBuilder::set_value(MoveStep& step, Scalar value, const Origin& origin) {
  if (!lowering_.times.is_size(value)) {
    step.value = uniform_view(value, {}, origin);
  } else {
    step.bits = value->type == Element::i1 ? scalars_.convert(value, Element::i8, true) : value;
  }
}

void PhaseBuilder::copy(const View& from, const View& to, const Origin& origin) {
  if (is_statically_empty(to.shape)) return;
  if (from.buffer->shape.empty())
    return add_step(
        MoveStep{.kind = StepKind::fill, .to = to, .value = dense_view(scalars_, from.buffer, {})}, origin);
  add_step(
      MoveStep{
          .kind = StepKind::copy, .from = from, .to = to, .tiling = {{}, identity_dims(to.shape.size())}},
      origin);
}

LoweredProgram lower(Graph& graph, Rules& rules, std::span<Rules> machines, ConstantPool& constants) {
  const std::vector<Result> results = graph.results;
  const std::vector<Check> checks = graph.checks;
  const auto restore = [&](Graph* changed) {
    changed->results = results;
    changed->checks = checks;
  };
  const std::unique_ptr<Graph, decltype(restore)> restorer(&graph, restore);
  if (graph.parameters.size() + results.size() > detail::kMaxPlanTensors) {
    graph.fail(graph.at,
               fmt::format("a function may have at most {} arguments and results", detail::kMaxPlanTensors));
  }

  LoweredProgram program = {&graph, rules.machine, pack_contractions(graph, rules)};
  std::ranges::copy(transform_convolutions(graph, rules, constants.transformed),
                    std::back_inserter(program.fired));
  std::ranges::copy(legalize(graph, rules), std::back_inserter(program.fired));
  Lowering lowering = {graph, rules, machines, constants, program, BindingTimes(graph)};
  PhaseBuilder prepare(lowering, program.prepare, nullptr);
  PhaseBuilder(lowering, program.run, &prepare).build();
  schedule_moves(program.prepare, rules.machine);
  schedule_moves(program.run, rules.machine);
  return program;
}

}  // namespace tilewright::gen
