#include "scheduling/lhs_lanes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// Spells out every index in terms of the kernel's arguments and loops.
class InlineIndices : public IRMutator {
  using IRMutator::visit;

  template <class LetOrLetStmt>
  auto visit_let(const LetOrLetStmt* let) {
    if (let->value.type() != Int(32)) return IRMutator::visit(let);
    return mutate(substitute(let->name, let->value, let->body));
  }
  Expr visit(const Let* let) override { return visit_let(let); }
  Stmt visit(const LetStmt* let) override { return visit_let(let); }
};

bool has_branch(const Stmt& body) {
  struct Finder : IRVisitor {
    using IRVisitor::visit;
    void visit(const IfThenElse*) override { found = true; }
    bool found = false;
  } finder;
  body.accept(&finder);
  return finder.found;
}

/// In one turn of the loop, the lhs is read in runs of `span` adjacent elements that are `stride` apart. This
/// makes each load a slice of its whole run, and LLVM then merges the equal loads.
class SliceRuns : public IRMutator {
 public:
  SliceRuns(int span, Expr stride) : span_(span), stride_(std::move(stride)) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    // The last turn, which tests each step, may not have a whole run.
    if (has_branch(loop->body)) return loop;
    const ScopedValue<Expr> turn(turn_, Variable::make(Int(32), loop->name));
    return IRMutator::visit(loop);
  }

  Expr visit(const Load* load) override {
    const auto* ramp = load->index.as<Ramp>();
    const bool adjacent = load->type.is_scalar() || (ramp != nullptr && is_const_one(ramp->stride));
    if (!starts_with(load->name, "lhs") || !turn_.defined() || !adjacent) return IRMutator::visit(load);
    const Expr first = ramp != nullptr ? ramp->base : load->index;
    const auto lane = as_const_int(simplify(substitute(turn_, 0, substitute(stride_, 0, first))));
    if (!lane || *lane < 0 || *lane + load->type.lanes() > span_) return load;
    const int offset = static_cast<int>(*lane);
    const Expr run =
        Load::make(load->type.with_lanes(span_), load->name, Ramp::make(simplify(first - offset), 1, span_),
                   load->image, load->param, const_true(span_), ModulusRemainder());
    return Shuffle::make_slice(run, offset, 1, load->type.lanes());
  }

  int span_;
  Expr stride_;
  Expr turn_;
};

}  // namespace

Stmt read_lhs_by_lanes(const Stmt& body, const Machine& machine, const TileShape& shape, const Expr& lhs_step,
                       const Expr& lhs_row) {
  const bool has_lanes = machine.has(detail::kMultipliesByLane);
  const bool steps_are_runs =
      shape.kind == detail::KernelKind::dot || (shape.kind == detail::KernelKind::rows && shape.tile_k == 1);
  if (!has_lanes || !steps_are_runs || shape.unroll == 1) return body;
  const auto where_adjacent = [&](const Expr& near, int count, const Expr& far, const Stmt& otherwise) {
    const Stmt known = InlineIndices().mutate(substitute(near, shape.tile_k, body));
    return IfThenElse::make(near == shape.tile_k, SliceRuns(count * shape.tile_k, far).mutate(known),
                            otherwise);
  };
  // Vectors of one or two rows save too little to be worth a copy of the loop.
  const Stmt others = shape.rows > 2 ? where_adjacent(lhs_row, shape.rows, lhs_step, body) : body;
  return where_adjacent(lhs_step, shape.unroll, lhs_row, others);
}

}  // namespace tilewright::gen
