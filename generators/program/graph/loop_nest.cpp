#include "program/graph/loop_nest.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

class NestBuilder {
 public:
  NestBuilder(Graph& graph, Verifier& verifier, const LoopNest& nest)
      : graph_(graph),
        scalars_(graph.scalars),
        verifier_(verifier),
        nest_(nest),
        site_(nest.site.or_called("loop nest")) {
    measure_loops();
  }

  const Shape& extents() const { return extents_; }

  std::vector<Tensor> build() {
    for (std::size_t i = 0; i < nest_.operands.size(); ++i) unfold_windows(i);
    const Dims all_loops = identity_dims(extents_.size());
    for (Check check : nest_.assertions) {
      check.elements = map_over(all_loops, check.condition, extents_);
      check.condition = nullptr;
      graph_.checks.push_back(std::move(check));
    }
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < nest_.bodies.size(); ++i) results.push_back(build_result(i));
    return results;
  }

 private:
  [[noreturn]] void fail(std::string_view message) const { verifier_.fail(site_, message); }

  std::string operand_name(std::size_t i) const {
    const std::size_t ins = nest_.operands.size() - nest_.bodies.size();
    if (i >= ins) return nest_.bodies.size() == 1 ? "out" : fmt::format("out {}", i - ins);
    return ins == 2 ? (i == 0 ? "lhs" : "rhs") : fmt::format("input {}", i);
  }

  // Gives each loop its extent, and requires every operand to agree.
  void measure_loops() {
    if (nest_.is_reduction.size() > kMaxTensorRank)
      fail(fmt::format("it may have at most {} loops", kMaxTensorRank));
    if (nest_.operands.size() > kMaxMapInputs)
      fail(fmt::format("it may have at most {} operands", kMaxMapInputs));
    if (nest_.bodies.size() > nest_.operands.size()) fail("each result needs an out");
    extents_.resize(nest_.is_reduction.size());
    std::vector<std::size_t> witness(extents_.size());
    for (std::size_t i = 0; i < nest_.operands.size(); ++i) {
      const auto& [tensor, access] = nest_.operands[i];
      if (access.size() != tensor->rank()) {
        fail(fmt::format("{} is {}, but must have rank {}", operand_name(i), type_of(tensor).text(),
                         access.size()));
      }
      for (std::size_t d = 0; d < access.size(); ++d) {
        const int loop = access[d].loop;
        const Scalar extent = tensor->shape[d];
        if (loop == Position::kFixed) continue;
        if (loop < 0 || loop >= std::ssize(extents_)) fail(fmt::format("there is no loop {}", loop));
        if (extents_[loop]) {
          const Shape& other = nest_.operands[witness[loop]].tensor->shape;
          verifier_.require(
              site_.origin.at, scalars_.equal(extents_[loop], extent),
              fmt::format("{}: {} is {} but {} is {}", site_.operation, operand_name(witness[loop]),
                          shape_placeholder(other.size()), operand_name(i), shape_placeholder(access.size())),
              concatenate({other, tensor->shape}));
        }
        if (!extents_[loop] || (extent->is_constant() && !extents_[loop]->is_constant())) {
          extents_[loop] = extent;
          witness[loop] = i;
        }
      }
    }
    if (std::ranges::count(extents_, nullptr) != 0) fail("one of its loops indexes no operand");
  }

  // An operand that sums of loops index becomes its windows, which have a dimension for each term.
  void unfold_windows(std::size_t number) {
    LoopOperand& operand = nest_.operands[number];
    if (std::ranges::all_of(operand.access, [](const Position& each) { return each.terms.empty(); })) return;
    if (number >= nest_.operands.size() - nest_.bodies.size()) fail("a sum of loops cannot index a result");
    Tensor source = operand.tensor;
    node::Window rest = {{}, {}, Shape(source->rank(), scalars_.size(1)), identity_dims(source->rank())};
    node::Windows windows;
    Dims loops;
    for (const int d : rest.kept) {
      const Position& position = operand.access[d];
      rest.offsets.push_back(scalars_.size(position.fixed));
      rest.sizes.push_back(scalars_.sub(source->shape[d], rest.offsets.back()));
      std::vector<Position::Term> terms = position.terms;
      if (position.loop != Position::kFixed) terms.push_back({position.loop, 1});
      for (const auto [loop, step] : terms) {
        if (loop < 0 || loop >= std::ssize(extents_)) fail(fmt::format("there is no loop {}", loop));
        loops.push_back(loop);
        windows.dims.push_back(d);
        windows.steps.push_back(scalars_.size(step));
      }
    }
    if (rest.sizes != source->shape) {
      verifier_.require_inside(site_, rest, source->shape);
      source = graph_.add({node::Slice{rest}, source->type, rest.sizes, {source}, {site_.origin.at}});
    }
    const Shape shape = pick(extents_, loops);
    verifier_.require_windows(site_, windows, shape, source->shape);
    operand = {graph_.add({windows, source->type, shape, {source}, {site_.origin.at}}), accesses_of(loops)};
  }

  // The part of an operand that `loops` reach. Any other loop has extent 1.
  node::Window window_of(const LoopOperand& operand, const Dims& loops) {
    node::Window window;
    for (const int d : identity_dims(operand.access.size())) {
      const bool is_kept = position_of(loops, operand.access[d].loop) >= 0;
      window.offsets.push_back(scalars_.size(operand.access[d].fixed));
      window.sizes.push_back(is_kept ? operand.tensor->shape[d] : scalars_.size(1));
      window.strides.push_back(scalars_.size(1));
      if (is_kept) window.kept.push_back(d);
    }
    return window;
  }

  // An operand without its fixed dimensions.
  Indexed indexed(std::size_t number, const Dims& loops) {
    const LoopOperand& operand = nest_.operands[number];
    const node::Window window = window_of(operand, loops);
    Indexed result{operand.tensor, {}};
    for (const int d : window.kept) result.map.push_back(operand.access[d].loop);
    if (window.kept.size() == operand.tensor->rank()) return result;
    verifier_.require_inside(site_, window, operand.tensor->shape);
    result.tensor = graph_.add({node::Slice{window},
                                operand.tensor->type,
                                pick(window.sizes, window.kept),
                                {operand.tensor},
                                {site_.origin.at}});
    return result;
  }

  // A map whose dimensions are `loops`.
  Tensor map_over(const Dims& loops, Scalar body, const Shape& shape) {
    std::vector<Tensor> inputs;
    node::Map map{{}, nullptr};
    const std::vector<bool> used = inputs_used_by(body, nest_.operands.size());
    for (std::size_t i = 0; i < nest_.operands.size(); ++i) {
      Indexed operand = used[i] ? indexed(i, loops) : Indexed{nest_.operands[i].tensor, {}};
      for (int& loop : operand.map) loop = position_of(loops, loop);
      inputs.push_back(operand.tensor);
      map.maps.push_back(operand.map);
    }
    std::vector<Scalar> indices;
    for (const int loop : identity_dims(extents_.size())) {
      const int dim = position_of(loops, loop);
      indices.push_back(dim < 0 ? scalars_.size(0) : scalars_.index(dim));
      if (dim >= 0) map.written_loops.push_back(dim);
    }
    map.body = scalars_.substitute(body, {}, indices);
    return graph_.add(make_map(scalars_, inputs, std::move(map), shape, site_.origin));
  }

  Tensor build_result(std::size_t number) {
    const std::size_t out_number = nest_.operands.size() - nest_.bodies.size() + number;
    const LoopOperand& whole = nest_.operands[out_number];
    const Indexed out = indexed(out_number, identity_dims(extents_.size()));
    bool sums = false;
    for (const int loop : identity_dims(extents_.size())) {
      const auto count = std::ranges::count(out.map, loop);
      if (count > 1 || (count == 0 && !nest_.is_reduction[loop] && !extents_[loop]->is(1))) {
        fail("a result must be indexed once by each parallel loop");
      }
      sums |= count == 0 && nest_.is_reduction[loop];
    }
    const Scalar body = nest_.bodies[number];
    const Tensor result = sums
                              ? reduction(out_number, out)
                              : map_over(out.map, body, sharpest(out.tensor->shape, pick(extents_, out.map)));
    if (out.tensor == whole.tensor) return result;
    return graph_.add({node::Insert{window_of(whole, out.map)},
                       result->type,
                       whole.tensor->shape,
                       {result, whole.tensor},
                       {site_.origin.at}});
  }

  // The two factors, if `body` is `sum + a * b`. For booleans, `and` multiplies, and `or` and `xor` add.
  static std::vector<Scalar> factors_of(Scalar body, Scalar sum) {
    using enum ScalarOp;
    if (body->op == fma && body->operands[2] == sum) return {body->operands[0], body->operands[1]};
    const bool is_boolean = body->type == Element::i1;
    const bool adds =
        body->op == addf || body->op == addi || (is_boolean && (body->op == ori || body->op == xori));
    if (!adds || std::ranges::count(body->operands, sum) != 1) return {};
    const Scalar product = body->operands[body->operands[0] == sum ? 1 : 0];
    const bool multiplies = product->op == mulf || product->op == muli || (is_boolean && product->op == andi);
    return multiplies ? product->operands : std::vector<Scalar>();
  }

  // A factor that only widens an operand is that operand. Any other is computed first, by a map.
  Indexed factor(Scalar value, bool& is_unsigned, const Dims& extra_loops) {
    using enum ScalarOp;
    const Scalar widened =
        value->op == extf || value->op == extsi || value->op == extui ? value->operands[0] : value;
    if (widened->op == input && widened->type != Element::i1 && extra_loops.empty()) {
      is_unsigned = value->op == extui;
      return indexed(widened->value, identity_dims(extents_.size()));
    }
    Dims loops = loops_of(value);
    loops.insert(loops.end(), extra_loops.begin(), extra_loops.end());
    return {map_over(loops, value, pick(extents_, loops)), loops};
  }

  // The loops along which `value` varies.
  Dims loops_of(Scalar value) const {
    Dims loops;
    const auto note = [&loops](int loop) {
      if (loop >= 0 && position_of(loops, loop) < 0) loops.push_back(loop);
    };
    for (const Scalar scalar : post_order({&value, 1}, std::not_fn(&ScalarNode::varies))) {
      if (scalar->op == ScalarOp::index) note(static_cast<int>(scalar->value));
      if (scalar->op != ScalarOp::input) continue;
      for (const Position& position : nest_.operands[scalar->value].access) note(position.loop);
    }
    return loops;
  }

  Tensor reduction(std::size_t out_number, const Indexed& out) {
    const std::size_t first_out = nest_.operands.size() - nest_.bodies.size();
    const Scalar body = nest_.bodies[out_number - first_out];
    const std::vector<Scalar> factors = factors_of(body, scalars_.input(out_number, body->type));
    const auto reads_an_out = [&](Scalar value) {
      const std::vector<bool> used = inputs_used_by(value, nest_.operands.size());
      return std::count(used.begin() + first_out, used.end(), true) != 0;
    };
    if (!factors.empty() && std::ranges::none_of(factors, reads_an_out))
      return contraction(body, factors, out);

    // The result's loops come first, and so does its accumulator.
    const Dims all_loops = identity_dims(extents_.size());
    Dims order = out.map;
    std::ranges::copy_if(all_loops, std::back_inserter(order),
                         [&](int loop) { return position_of(out.map, loop) < 0; });
    const Dims places = inverse(order);
    Dims operands = identity_dims(nest_.operands.size());
    std::swap(operands[first_out], operands[out_number]);
    std::vector<Scalar> elements;
    for (const int i : identity_dims(operands.size()))
      elements.push_back(scalars_.input(operands[i], nest_.operands[i].tensor->type));
    std::vector<Scalar> indices;
    for (const int place : places) indices.push_back(scalars_.index(place));

    node::Reduce op = {{}, pick(extents_, order), {}};
    std::vector<Tensor> inputs;
    for (const std::size_t i : operands) {
      const Indexed operand = i == out_number ? out : indexed(i, all_loops);
      const IndexingMap map = pick(places, operand.map);
      if (i < first_out) {
        inputs.push_back(operand.tensor);
        op.maps.push_back(map);
        continue;
      }
      op.bodies.push_back(scalars_.substitute(nest_.bodies[i - first_out], elements, indices));
      // One with other loops is no start. That matters only if this result reads it.
      const bool fits = is_permutation(map, out.map.size());
      inputs.push_back(
          !fits || std::ranges::is_sorted(map)
              ? operand.tensor
              : graph_.add(make_transpose(scalars_, operand.tensor, inverse(map), {site_.origin.at})));
      if (!fits && inputs_used_by(body, operands.size())[i])
        fail("results that read one another must have the same loops");
    }
    const Node made = make_reduce(scalars_, inputs, op, site_.origin);
    const auto starts = std::span(made.inputs).last(made.as<node::Reduce>()->bodies.size());
    if (!std::ranges::all_of(starts, [&](Tensor start) { return start->rank() == made.rank(); }))
      fail("results that read one another must have the same loops");
    return graph_.add(made);
  }

  Tensor contraction(Scalar body, std::vector<Scalar> factors, const Indexed& out) {
    // The lhs is the factor that reads the first input, however the product was written.
    if (!inputs_used_by(factors[0], nest_.operands.size())[0]) std::swap(factors[0], factors[1]);
    Dims unused_loops;
    const Dims varying = loops_of(body);
    for (const int loop : identity_dims(extents_.size())) {
      if (position_of(varying, loop) < 0) unused_loops.push_back(loop);
    }
    node::Contraction op{{}, extents_};
    const Indexed lhs = factor(factors[0], op.lhs_unsigned, unused_loops);
    const Indexed rhs = factor(factors[1], op.rhs_unsigned, {});
    op.maps = {lhs.map, rhs.map, out.map};
    op.spelling = site_.operation;
    const Node sums = {op, body->type, out.tensor->shape, {lhs.tensor, rhs.tensor, out.tensor}, site_.origin};
    return body->type == Element::i1 ? by_counting(sums, body->op == ScalarOp::ori) : graph_.add(sums);
  }

  // A contraction of booleans counts its true terms, which the kernels for bytes can do. Their `or` is
  // whether there are any, and their sum is whether there is an odd number.
  Tensor by_counting(Node sums, bool is_or) {
    const Origin unnamed = {site_.origin.at};
    const auto converted = [&](Tensor tensor, Element type) {
      return graph_.add(make_conversion(scalars_, tensor, type, true, unnamed));
    };
    sums.type = Element::i32;
    sums.inputs = {converted(sums.inputs[0], Element::i8), converted(sums.inputs[1], Element::i8),
                   converted(sums.inputs[2], sums.type)};
    const Tensor counts = graph_.add(sums);
    if (!is_or) return converted(counts, Element::i1);
    const Scalar any =
        scalars_.compare(IntPredicate::ne, scalars_.input(0, sums.type), scalars_.constant(sums.type, 0));
    return graph_.add(make_map(scalars_, {counts}, {{identity_dims(sums.rank())}, any}, sums.shape, unnamed));
  }

  Graph& graph_;
  ScalarPool& scalars_;
  Verifier& verifier_;
  LoopNest nest_;
  Site site_;
  Shape extents_;
};

}  // namespace

Access accesses_of(const IndexingMap& map) {
  Access access;
  for (const int loop : map) access.push_back({loop});
  return access;
}

Shape measure_loops(Graph& graph, Verifier& verifier, const LoopNest& nest) {
  return NestBuilder(graph, verifier, nest).extents();
}

std::vector<Tensor> build_loop_nest(Graph& graph, Verifier& verifier, const LoopNest& nest) {
  return NestBuilder(graph, verifier, nest).build();
}

}  // namespace tilewright::gen
