#include "program/lower/body_closer.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/limits.h"

namespace tilewright::gen {

Scalar PhaseBuilder::BodyCloser::argument(Scalar size) {
  passed_.push_back(size);
  return scalars_.make({ScalarOp::argument, size->type, std::ssize(passed_) - 1});
}

Scalar PhaseBuilder::BodyCloser::pass(Scalar size) {
  if (size->is_constant()) return size;
  const auto found = std::ranges::find(passed_, size);
  return found == passed_.end() ? argument(size)
                                : scalars_.make({ScalarOp::argument, size->type, found - passed_.begin()});
}

// The checks have passed for every element that counts. Clamping keeps the others, such as padding, in
// bounds.
Scalar PhaseBuilder::BodyCloser::extract(const ScalarNode& read) {
  ScalarPool& s = scalars_;
  const Graph& graph = phase_.graph_;
  const Shape& shape = read.tensor->shape;
  const Scalar count = s.product(shape);
  if (tables_.try_emplace(read.tensor, operands_.size()).second) {
    const View table = phase_.dense(phase_.view(read.tensor), node_.origin);
    operands_.push_back({table.buffer, table.offset});
    const auto* reduce = node_.as<node::Reduce>();
    const Scalar has_no_elements = s.equal(s.product(reduce ? reduce->loops : node_.shape), s.size(0));
    phase_.require(node_.origin.at, s.either(has_no_elements, s.compare(IntPredicate::ne, count, s.size(0))),
                   precondition_message(graph, ScalarOp::extract));
    phase_.require(
        node_.origin.at, s.compare(IntPredicate::ule, count, s.size(detail::kMaxKernelOffset)),
        fmt::format("{}: a kernel cannot index {{}} elements; the most is 2^31 - 1", graph.extract_name),
        {count});
  }
  // A gather of whole rows, such as embeddings, loads vectors. A map with a rule may run past its own
  // extents.
  const bool takes_rows = !shape.empty() && read.operands.back() == s.index(0) && node_.as<node::Map>() &&
                          shape.back() == node_.shape.back() && !phase_.lowering_.rules.find(node_);
  Scalar position = s.size(0);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    position = s.mul(position, pass(shape[d]));
    if (!takes_rows || d + 1 < shape.size()) position = s.add(position, read.operands[d]);
  }
  const Scalar last =
      s.binary(ScalarOp::maxsi, s.sub(count, takes_rows ? shape.back() : s.size(1)), s.size(0));
  std::vector<Scalar> operands = {s.binary(ScalarOp::minui, position, pass(last))};
  if (takes_rows) operands.push_back(s.truth(true));
  return s.make({ScalarOp::extract, read.type, tables_[read.tensor], read.tensor, operands});
}

void PhaseBuilder::BodyCloser::limit(std::size_t count, std::size_t most, std::string_view what) const {
  if (count > most)
    phase_.graph_.fail(node_.origin.at, fmt::format("one element may depend on at most {} {}", most, what));
}

Scalar PhaseBuilder::BodyCloser::close(Scalar body) {
  BindingTimes& times = phase_.lowering_.times;
  const std::vector<Scalar> parts = post_order({&body, 1}, [&](Scalar part) { return times.is_size(part); });
  limit(parts.size(), kMaxBodyOperations, "scalar operations");
  std::unordered_map<Scalar, Scalar> rebuilt;
  const auto closed = [&](Scalar part) { return times.is_size(part) ? pass(part) : rebuilt.at(part); };
  for (const Scalar part : parts) {
    ScalarNode copy = *part;
    for (Scalar& operand : copy.operands) operand = closed(operand);
    rebuilt[part] = part->op == ScalarOp::extract ? extract(copy) : scalars_.make(std::move(copy));
  }
  return closed(body);
}

MapBody PhaseBuilder::BodyCloser::finish(Scalar body) const {
  limit(passed_.size(), detail::kMaxMapScalars, "scalars from outside its operation");
  limit(operands_.size(), detail::kMaxMapOperands, "tensors");
  return {body, passed_};
}

MapBody PhaseBuilder::close_body(Scalar body, const Node& node, std::vector<View>& operands) {
  BodyCloser closer(*this, node, operands);
  return closer.finish(closer.close(body));
}

}  // namespace tilewright::gen
