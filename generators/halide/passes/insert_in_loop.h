// What the passes share that add work to each turn of a loop.
#pragma once

#include <string>
#include <vector>

#include "halide/ir.h"

namespace tilewright::gen::ir {

/// Halide may have cut the loop into a main part and a tail, and then each gets the statements.
class InsertInLoop : public Pass {
 public:
  InsertInLoop(const std::string& name, const std::string& loop)
      : Pass(name, "loop over " + loop), loop_(loop) {}

 private:
  using Pass::visit;

  /// What comes first in the turn with that number.
  virtual std::vector<Stmt> statements(const Halide::Expr& turn) const = 0;

  Stmt visit(const Halide::Internal::For* loop) override {
    using Halide::Internal::Block;
    if (!is_loop_over(loop, loop_)) return Pass::visit(loop);
    matched();
    const Stmt first = Block::make(statements(variable(Halide::Int(32), loop->name)));
    return with_body(loop, Block::make(first, loop->body));
  }

  std::string loop_;
};

}  // namespace tilewright::gen::ir
