// Reductions and scans. Each is a map over the result's loops, whose kernel has further loops inside it.
#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/limits.h"
#include "program/lower/body_closer.h"
#include "program/lower/long_bodies.h"

namespace tilewright::gen {
namespace {

// A loop this short, as those of a window are, is built into the kernel. Any other extent is passed to it, so
// that layers of different sizes share one.
constexpr std::int64_t kMostBuiltInExtent = 8;
// Such a loop, or a tile, reaches less than 2^30 with it.
constexpr std::int64_t kMostBuiltInStride = 1 << 24;

}  // namespace

class PhaseBuilder::ReductionBuilder {
 public:
  ReductionBuilder(PhaseBuilder& phase, const Fusion& fusion)
      : phase_(phase),
        s_(phase.scalars_),
        fusion_(fusion),
        node_(*fusion.head),
        rule_(phase.lowering_.rules.reduce_rule(std::array{fusion.head, fusion.last()})) {}

  View build() {
    View result = phase_.place(fusion_.last());
    if (is_statically_empty(result.shape)) return result;
    node_.as<node::Scan>() ? describe_scan(result) : describe_reduction(result);
    const std::vector<Scalar> all = expressions();
    const bool keeps_loops = std::ranges::any_of(all, &ScalarNode::uses_index);
    outer_ = merged(outer_dims_, keeps_loops);
    inner_ = merged(inner_dims_, keeps_loops);
    if (inner_.empty()) inner_.push_back({s_.size(1), -1});
    choose_kind();
    renumber_indices();
    phase_.add_step(step(), node_.origin);
    return result;
  }

 private:
  using Kind = Reduction::Kind;

  // Adds an operand, and gives the value that a body reads from it.
  Scalar read(Tensor input, const IndexingMap& map) {
    if (const Scalar value = value_everywhere(s_, input)) return value;
    views_.push_back(over_loops(s_, phase_.view(input), map, loops_));
    return s_.input(views_.size() - 2, input->type);
  }

  Scalar accumulator(std::size_t number, Element type) {
    return s_.input(Reduction::kFirstAccumulator + number, type);
  }

  void describe_scan(const View& result) {
    const auto [axis, op] = *node_.as<node::Scan>();
    loops_ = node_.shape;
    inner_dims_ = {axis};
    outer_dims_ = identity_dims(node_.rank());
    views_ = {result};
    reduction_.kind = Kind::scan;
    reduction_.starts = {read(node_.inputs[0], outer_dims_)};
    finish_ = accumulator(0, node_.type);
    reduction_.steps = {s_.binary(op, finish_, reduction_.starts[0])};
    std::erase(outer_dims_, axis);
  }

  void describe_reduction(const View& result) {
    const node::Reduce& op = *node_.as<node::Reduce>();
    loops_ = op.loops;
    for (const int loop : identity_dims(loops_.size()))
      (loop < static_cast<int>(node_.rank()) ? outer_dims_ : inner_dims_).push_back(loop);
    const Dims result_dims = fusion_.result_loops();
    views_ = {over_loops(s_, result, result_dims, loops_)};
    std::vector<Scalar> elements;
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      const Scalar element = read(node_.inputs[i], loops_of_input(node_, i));
      elements.push_back(i < op.maps.size() ? element : accumulator(i - op.maps.size(), element->type));
      if (i >= op.maps.size()) reduction_.starts.push_back(element);
    }
    for (const Scalar body : op.bodies) reduction_.steps.push_back(s_.substitute(body, elements));
    reduction_.joining = joining_of(s_, op);
    finish_ = accumulator(0, node_.type);
    if (!fusion_.map) return;

    const node::Map& map = *fusion_.map->as<node::Map>();
    elements.clear();
    for (const Tensor input : fusion_.map->inputs)
      elements.push_back(input == &node_ ? finish_
                                         : read(input, pick(result_dims, map.maps[elements.size()])));
    finish_ = s_.substitute(map.body, elements);
  }

  std::vector<Scalar> expressions() const {
    return concatenate({reduction_.starts, reduction_.steps, {finish_}});
  }

  std::vector<MergedLoop> merged(const Dims& dims, bool keeps_loops) {
    if (!keeps_loops) return merge_loops(s_, dims, loops_, views_);
    std::vector<MergedLoop> kept;
    for (const int d : dims) kept.push_back({loops_[d], d});
    return kept;
  }

  // A loop of -1 is one that was added, and has one index.
  Scalar stride(std::size_t operand, const MergedLoop& loop) {
    return loop.innermost < 0 || operand >= views_.size() ? s_.size(0)
                                                          : views_[operand].strides[loop.innermost];
  }

  // Whether vectors along it load whole: some input is adjacent along it, and each other is too, or stays
  // put.
  bool suits_vectors(const MergedLoop& loop) {
    bool moves = false;
    for (std::size_t i = 1; i < views_.size(); ++i) {
      if (!stride(i, loop)->is(0) && !stride(i, loop)->is(1)) return false;
      moves |= stride(i, loop)->is(1);
    }
    return moves;
  }

  void choose_kind() {
    const auto suits = [this](const MergedLoop& loop) { return suits_vectors(loop); };
    const auto make_last = [](std::vector<MergedLoop>& loops, auto chosen) {
      std::rotate(chosen, chosen + 1, loops.end());
    };
    const auto columns = std::ranges::find_if(outer_.rbegin(), outer_.rend(), suits);
    const auto row = std::ranges::find_if(inner_, suits);
    if (columns != outer_.rend()) {
      make_last(outer_, columns.base() - 1);
    } else if (row != inner_.end() && reduction_.joining) {
      reduction_.kind = Kind::along;
      make_last(inner_, row);
      // Threads cut the last loop only in long stretches.
      if (outer_.size() == 1) outer_.push_back({s_.size(1), -1});
    }
    while (outer_.size() < 2) outer_.insert(outer_.begin(), {s_.size(1), -1});
    if (reduction_.kind != Kind::along) reduction_.joining = nullptr;
    if (reduction_.kind != Kind::across || reduction_.steps.size() > 1 ||
        weight_of(reduction_.steps[0]) > kMostRepeatedStepWeight)
      return;
    // The last pass overlaps the one before it, so passes of equal height repeat the least.
    const std::int64_t height = constant_size(outer_[outer_.size() - 2].extent).value_or(*rule_.rows);
    reduction_.rows = static_cast<int>(detail::ceil_div(height, detail::ceil_div(height, *rule_.rows)));
  }

  void renumber_indices() {
    std::vector<Scalar> indices(loops_.size(), s_.size(0));
    for (std::size_t i = 0; i < outer_.size(); ++i) {
      if (outer_[i].innermost >= 0) indices[outer_[i].innermost] = s_.index(outer_.size() - 1 - i);
    }
    for (std::size_t i = 0; i < inner_.size(); ++i) {
      if (inner_[i].innermost >= 0) indices[inner_[i].innermost] = s_.index(kMaxTensorRank + i);
    }
    for (Scalar& each : reduction_.steps) each = s_.substitute(each, {}, indices);
  }

  void require_reach(std::size_t operand) {
    Scalar reach = s_.size(0);
    for (const MergedLoop& loop : inner_) {
      const Scalar step = stride(operand, loop);
      reach = s_.add(reach, s_.mul(s_.sub(loop.extent, s_.size(1)),
                                   s_.binary(ScalarOp::maxsi, step, s_.sub(s_.size(0), step))));
    }
    phase_.require(node_.origin.at, s_.compare(IntPredicate::sle, reach, s_.size(detail::kMaxReducedReach)),
                   "the elements that make one result may be at most 2^30 apart, but are {}", {reach});
  }

  // A tile that reads many places is only fast if they are at known distances from one address.
  bool is_built_in(Scalar stride) const {
    if (stride->is(0) || stride->is(1)) return true;
    return reduction_.rows > 1 && stride->is_constant() &&
           detail::magnitude(stride->value) <= kMostBuiltInStride;
  }

  MapStep step() {
    MapStep step = {};
    for (const View& view : views_) step.operands.push_back({view.buffer, view.offset});
    BodyCloser closer(phase_, node_, step.operands);
    for (std::vector<Scalar>* list : {&reduction_.starts, &reduction_.steps}) {
      for (Scalar& each : *list) each = closer.close(each);
    }
    const Scalar finish = closer.close(finish_);
    for (const MergedLoop& loop : inner_) {
      const bool is_short = constant_size(loop.extent).value_or(INT64_MAX) <= kMostBuiltInExtent;
      Reduction::Loop& closed =
          reduction_.loops.emplace_back(is_short ? loop.extent : closer.argument(loop.extent));
      reduction_.extents.push_back(loop.extent);
      phase_.require(node_.origin.at,
                     s_.compare(IntPredicate::sle, loop.extent, s_.size(detail::kMaxReducedReach)),
                     "at most 2^30 elements in a row may make one result, not {}", {loop.extent});
      for (std::size_t i = 0; i < step.operands.size(); ++i) {
        const Scalar own = stride(i, loop);
        closed.strides.push_back(is_built_in(own) ? own : closer.argument(own));
      }
    }
    for (std::size_t i = 0; i < views_.size(); ++i) require_reach(i);
    step.kernel = closer.finish(finish);
    step.kernel.unroll = static_cast<int>(reduction_.kind == Kind::along ? *rule_.chains : *rule_.unroll);
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const Scalar row = stride(i, outer_[outer_.size() - 2]);
      reduction_.row_strides.push_back(reduction_.rows > 1 && is_built_in(row) ? row : nullptr);
    }
    step.reduction = reduction_;

    const std::vector<std::int64_t> whole(outer_.size());
    step.schedule = {whole, whole, std::vector(step.operands.size(), detail::PackLevel::edges),
                     step.kernel.unroll, *rule_.thread_grain};
    for (const MergedLoop& loop : outer_) {
      step.extents.push_back(loop.extent);
      for (std::size_t i = 0; i < step.operands.size(); ++i)
        step.operands[i].strides.push_back(i == 0 && loop.innermost < 0 ? s_.size(1) : stride(i, loop));
    }
    return step;
  }

  PhaseBuilder& phase_;
  ScalarPool& s_;
  const Fusion& fusion_;
  const Node& node_;
  ReduceRule rule_;
  Shape loops_;
  Dims outer_dims_;
  Dims inner_dims_;
  std::vector<MergedLoop> outer_;
  std::vector<MergedLoop> inner_;
  std::vector<View> views_;  // the result first, each over all the loops
  Reduction reduction_ = {Kind::across};
  Scalar finish_ = nullptr;
};

View PhaseBuilder::reduce(const Fusion& fusion) { return ReductionBuilder(*this, fusion).build(); }

}  // namespace tilewright::gen
