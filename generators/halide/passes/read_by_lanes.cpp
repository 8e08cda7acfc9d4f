#include <ranges>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

bool has_branch(const Stmt& body) {
  struct Finder : IRVisitor {
    using IRVisitor::visit;
    void visit(const IfThenElse*) override { found = true; }
    bool found = false;
  } finder;
  body.accept(&finder);
  return finder.found;
}

/// For one case. It makes each load a slice of its whole run, and LLVM then merges the equal loads.
class SliceRuns : public ir::Mutator<> {
 public:
  SliceRuns(std::string loop, std::string buffer, const AdjacentRuns& runs)
      : loop_(std::move(loop)), buffer_(std::move(buffer)), span_(runs.loads * runs.group), far_(runs.far) {}

  bool has_sliced() const { return has_sliced_; }

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    // The last turn, which tests each step, may not have a whole run.
    if (has_branch(loop->body)) return loop;
    if (!ir::is_loop_over(loop, loop_)) return IRMutator::visit(loop);
    const ScopedValue<Expr> turn(turn_, Variable::make(Int(32), loop->name));
    return IRMutator::visit(loop);
  }

  Expr visit(const Load* load) override {
    const auto* ramp = load->index.as<Ramp>();
    const bool adjacent = load->type.is_scalar() || (ramp != nullptr && is_const_one(ramp->stride));
    if (load->name != buffer_ || !turn_.defined() || !adjacent) return IRMutator::visit(load);
    const Expr first = ramp != nullptr ? ramp->base : load->index;
    const auto lane = as_const_int(simplify(substitute(turn_, 0, substitute(far_, 0, first))));
    if (!lane || *lane < 0 || *lane + load->type.lanes() > span_) return load;
    has_sliced_ = true;
    const int offset = static_cast<int>(*lane);
    const Expr run = ir::load(load->type.with_lanes(span_), {load->name, load->param},
                              Ramp::make(simplify(first - offset), 1, span_));
    return Shuffle::make_slice(run, offset, 1, load->type.lanes());
  }

  std::string loop_;
  std::string buffer_;
  int span_;
  Expr far_;
  Expr turn_;
  bool has_sliced_ = false;
};

class ReadByLanes : public ir::Pass {
 public:
  ReadByLanes(const std::string& loop, const std::string& buffer, std::vector<AdjacentRuns> cases)
      : Pass("read_by_lanes", "adjacent loads of " + buffer + " in a loop over " + loop),
        loop_(loop),
        buffer_(buffer),
        cases_(std::move(cases)) {}

 private:
  Stmt rewrite(const Stmt& body) override {
    Stmt all = body;
    bool every_case_matched = !cases_.empty();
    for (const AdjacentRuns& runs : std::views::reverse(cases_)) {
      SliceRuns slicer(loop_, buffer_, runs);
      const Stmt known = ir::with_indices_spelt_out(substitute(runs.near, runs.group, body));
      all = IfThenElse::make(runs.near == runs.group, slicer.apply(known), all);
      every_case_matched &= slicer.has_sliced();
    }
    if (every_case_matched) matched();
    return all;
  }

  std::string loop_;
  std::string buffer_;
  std::vector<AdjacentRuns> cases_;
};

}  // namespace

void read_by_lanes(LoweredKernel& kernel, const std::string& loop, const ImageParam& buffer,
                   const std::vector<AdjacentRuns>& cases, Match match) {
  ReadByLanes(loop, buffer.name(), cases).run(kernel, match);
}

}  // namespace tilewright::gen
