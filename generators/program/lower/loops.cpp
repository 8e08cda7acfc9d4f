// Turns a BlockedRun into a LoopStep. The members are made again with the shape of one block, on slices of
// their inputs, and then lowered as any other nodes are.
#include <algorithm>

#include "program/graph/patterns.h"

#include "program/lower/phase_builder.h"

namespace tilewright::gen {

class PhaseBuilder::LoopBuilder {
 public:
  LoopBuilder(PhaseBuilder& phase, const BlockedRun& run)
      : phase_(phase), s_(phase.scalars_), run_(run), last_(*run.members.back()) {}

  View build() {
    View result = phase_.place(&last_);
    if (is_statically_empty(result.shape)) return result;
    LoopStep loop = grid();
    locate_block(loop);
    std::vector<Tensor> copies;
    for (const Tensor member : run_.members) copies.push_back(copies_[member] = copy_of(*member));
    phase_.lowering_.uses[copies.back()] = 1;
    phase_.find_fusions(copies);
    phase_.places_[copies.back()] = window_of(s_, result, block_of(&last_, identity_dims(last_.rank())));

    // One block needs no loop.
    phase_.is_in_block_ = true;
    if (!loop.blocks->is(1)) phase_.loop_ = &loop;
    phase_.emit_all({&copies.back(), 1});
    phase_.is_in_block_ = false;
    if (std::exchange(phase_.loop_, nullptr)) phase_.add_step(std::move(loop), named_origin());
    return result;
  }

 private:
  Scalar at_least(Scalar size, std::int64_t least) {
    return s_.binary(ScalarOp::maxsi, size, s_.size(least));
  }
  Scalar quotient(Scalar a, Scalar b) { return s_.binary(ScalarOp::divsi, a, at_least(b, 1)); }
  Scalar parts(Scalar extent, Scalar part) { return s_.ceil_div(extent, at_least(part, 1)); }
  Scalar row_of(Tensor tensor) { return s_.product(std::span(tensor->shape).subspan(run_.loops)); }

  Origin named_origin() const {
    const auto named =
        std::ranges::find_if(run_.members, [](Tensor each) { return !each->origin.name.empty(); });
    return named == run_.members.end() ? last_.origin : (*named)->origin;
  }

  // A block is some rows along the last loop and, if that is short, several indices of the loop before it. So
  // a matmul in it has one batch loop. The threads have no say, so that they change no bit of the result.
  LoopStep grid() {
    const ReduceRule rule = phase_.lowering_.rules.reduce_rule(run_.members);
    Scalar widest = s_.size(1);
    Scalar all = s_.size(0);
    Scalar least = s_.size(1);
    std::int64_t room = *rule.block;
    for (const Tensor member : run_.members) {
      Scalar row = row_of(member);
      if (member->as<node::Contraction>()) {
        room = *rule.matmul_block;
        least = s_.size(*rule.least_rows);
        // Each of a convolution's rows is a line of pixels, whose windows are copied.
        if (member->inputs[0]->as<node::Windows>()) {
          row = row_of(member->inputs[0]);
          least = parts(least, member->shape[run_.loops]);
        }
      }
      if (!member->as<node::Reduce>()) widest = widest == row ? row : s_.binary(ScalarOp::maxsi, widest, row);
      all = s_.add(all, row);
    }
    const Shape extents(last_.shape.begin(), last_.shape.begin() + static_cast<std::ptrdiff_t>(run_.loops));
    Shape block(run_.loops, s_.size(1));
    const auto even = [&](Scalar extent, Scalar most) {
      return at_least(most, 1)->is(1) ? s_.size(1) : parts(extent, parts(extent, most));
    };
    const Scalar rows = run_.takes_single_rows ? s_.size(1) : quotient(s_.size(room), widest);
    if (run_.takes_single_rows) least = rows;
    block.back() = even(extents.back(), s_.binary(ScalarOp::maxsi, rows, least));
    if (run_.loops > 1 && !run_.takes_single_rows)
      block[run_.loops - 2] = even(extents[run_.loops - 2], quotient(rows, extents.back()));
    for (std::size_t d = 0; d < run_.loops; ++d) counts_.push_back(parts(extents[d], block[d]));
    return {extents,
            block,
            s_.product(counts_),
            counts_.back(),
            s_.mul(s_.product(extents), all),
            *rule.thread_grain,
            {}};
  }

  void locate_block(const LoopStep& loop) {
    firsts_ = sizes_ = loop.extents;
    Scalar number = s_.make({ScalarOp::counter, Element::index});
    for (std::size_t d = run_.loops; d-- > 0;) {
      const Scalar extent = loop.extents[d];
      const Scalar block = loop.block[d];
      firsts_[d] = s_.size(0);
      if (counts_[d]->is(1)) continue;
      firsts_[d] = s_.mul(s_.binary(ScalarOp::remsi, number, at_least(counts_[d], 1)), block);
      number = quotient(number, counts_[d]);
      // Where the blocks are known to be equal, their size is known too.
      const Scalar are_equal = block->is(1) ? s_.truth(true) : s_.equal(s_.mul(counts_[d], block), extent);
      sizes_[d] = s_.select(are_equal, block, s_.binary(ScalarOp::minsi, block, s_.sub(extent, firsts_[d])));
    }
  }

  // `cuts` has the run's loop for each of the tensor's dimensions, or any other number where none indexes it.
  node::Window block_of(Tensor tensor, const Dims& cuts) {
    node::Window window = {Shape(tensor->rank(), s_.size(0)), tensor->shape,
                           Shape(tensor->rank(), s_.size(1)), identity_dims(tensor->rank())};
    for (const int d : window.kept) {
      if (cuts[d] < 0 || cuts[d] >= static_cast<int>(run_.loops)) continue;
      window.offsets[d] = firsts_[cuts[d]];
      window.sizes[d] = sizes_[cuts[d]];
    }
    return window;
  }

  Tensor input_of(const Node& member, std::size_t number) {
    const Tensor input = member.inputs[number];
    if (const auto found = copies_.find(input); found != copies_.end()) return found->second;
    Dims cuts = loops_of_input(member, number);
    for (int& loop : cuts) loop = position_of(loops_of_result(member), loop);
    const node::Window window = block_of(input, cuts);
    if (const Scalar value = value_everywhere(s_, input))
      return phase_.graph_.add(make_fill(value, window.sizes, input->origin));
    // Whatever makes it must run before the loop. A constant needs no step, and may yet be packed.
    if (!input->as<node::Constant>() && !phase_.lowering_.times.is_early(input)) phase_.view(input);
    if (window.sizes == input->shape) return input;
    Node slice = {node::Slice{window}, input->type, window.sizes, {input}, {member.origin.at}};
    return phase_.graph_.add(std::move(slice));
  }

  Tensor copy_of(const Node& member) {
    Node copy = member;
    for (std::size_t i = 0; i < member.inputs.size(); ++i) {
      copy.inputs[i] = input_of(member, i);
      if (copies_.contains(member.inputs[i])) ++phase_.lowering_.uses[copy.inputs[i]];
    }
    auto* reduce = std::get_if<node::Reduce>(&copy.op);
    auto* contraction = std::get_if<node::Contraction>(&copy.op);
    std::vector<Scalar> indices;
    for (const int d : identity_dims(reduce ? reduce->loops.size() : copy.rank()))
      indices.push_back(s_.index(d));
    for (std::size_t d = 0; d < run_.loops; ++d) {
      copy.shape[d] = sizes_[d];
      if (reduce) reduce->loops[d] = sizes_[d];
      if (contraction) contraction->loops[contraction->maps[2][d]] = sizes_[d];
      indices[d] = s_.add(indices[d], firsts_[d]);
    }
    for_each_element_scalar(copy, [&](Scalar& body) { body = s_.substitute(body, {}, indices); });
    return phase_.graph_.add(std::move(copy));
  }

  PhaseBuilder& phase_;
  ScalarPool& s_;
  const BlockedRun& run_;
  const Node& last_;
  Shape counts_;  // of blocks, along each loop
  Shape firsts_;  // these two are the current block's
  Shape sizes_;
  std::unordered_map<Tensor, Tensor> copies_;
};

View PhaseBuilder::loop(const BlockedRun& run) { return LoopBuilder(*this, run).build(); }

// A product with weights is left out, since its own blocks suit the caches better.
bool PhaseBuilder::may_run_in_blocks(Tensor node) {
  const std::vector<Scalar> bodies = element_scalars(*node);
  if (lowering_.times.is_early(node) || std::ranges::any_of(bodies, &ScalarNode::reads_tensor)) return false;
  if (const auto* contraction = node->as<node::Contraction>()) {
    const auto is_fixed = [&](Tensor input) { return is_held(input) || lowering_.times.is_early(input); };
    const bool may_be_weight = node->inputs[1]->as<node::Argument>() && roles_of(*contraction).batch.empty();
    return contraction->rule < 0 && !is_fixed(node->inputs[0]) && !is_fixed(node->inputs[1]) &&
           !may_be_weight && !node->inputs[0]->as<node::Windows>();
  }
  if (node->as<node::Reduce>()) return !node->inputs[0]->as<node::Windows>();
  if (!node->as<node::Map>() || node->inputs.empty() || fused_.contains(node) || is_plain_copy(*node) ||
      lowering_.rules.find(*node))
    return false;
  const auto fusion = fusions_.find(node);
  return fusion == fusions_.end() || may_run_in_blocks(fusion->second.head);
}

void PhaseBuilder::find_loops(const std::vector<Tensor>& nodes) {
  for (BlockedRun& run :
       find_blocked_runs(nodes, lowering_.uses, [this](Tensor node) { return may_run_in_blocks(node); })) {
    const Tensor last = run.members.back();
    if (fused_.contains(last)) continue;  // with a map that cannot join the run
    // The loop finds its own fusions.
    for (const Tensor member : run.members) {
      if (const auto fusion = fusions_.extract(member)) fused_.erase(fusion.mapped().head);
    }
    fused_.insert(run.members.begin(), run.members.end() - 1);
    runs_[last] = std::move(run);
  }
}

}  // namespace tilewright::gen
