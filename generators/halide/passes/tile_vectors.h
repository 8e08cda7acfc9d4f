// A tile that is held in vectors, as it passes through a ShuffleNetwork.
#pragma once

#include <functional>
#include <map>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen::ir {

class TileVectors {
 public:
  /// load(element, count) reads that many adjacent elements, from the one with that number.
  TileVectors(const ShuffleNetwork& network, const std::function<Halide::Expr(int, int)>& load);

  /// The stretches as they are to be stored, by the number of their first element.
  const std::map<int, Halide::Expr>& stretches() const { return stretches_; }

  /// `body` after the loads and the shuffles, so that it may use the stretches.
  Stmt before(Stmt body) const;

 private:
  int lanes() const { return 1 << layout_.size(); }
  std::vector<int> firsts(const Bits& layout) const;
  void shuffle(const Bits& layout);
  Halide::Expr bind(const Halide::Expr& value);

  int elements_;
  Bits layout_;
  std::map<int, Halide::Expr> vectors_;  // by the number of their first element
  std::map<int, Halide::Expr> stretches_;
  std::vector<std::pair<std::string, Halide::Expr>> lets_;
};

}  // namespace tilewright::gen::ir
