#include "scheduling/tile_schedule.h"

#include <bit>

namespace tilewright::gen {
namespace {

using namespace Halide;
using detail::KernelKind;

/// A longer tile of k is a loop.
constexpr int kMostUnrolledDepth = 4;

/// Whether a kernel along k adds up the lanes of a whole row's sums together, into one vector.
bool reduces_rows(const MatmulAlgorithm& matmul, const TileShape& shape) {
  return shape.kind == KernelKind::along_k && matmul.sums.type().is_float() && shape.columns > 1 &&
         shape.columns <= shape.lanes && std::has_single_bit<unsigned>(shape.columns * shape.tile_k);
}

/// Vectors across n, and a statement for each vector and row.
void spread(Stage loops, const MatmulAlgorithm& matmul, const TileShape& shape, TailStrategy tail) {
  if (shape.is_column) {
    const Var lane("lane");
    loops.split(matmul.m, matmul.m, lane, shape.lanes, TailStrategy::RoundUp)
        .vectorize(lane)
        .unroll(matmul.n);
  } else if (reduces_rows(matmul, shape)) {
    loops.vectorize(matmul.n);
  } else if (shape.masked) {
    const Var lane("lane");
    loops.split(matmul.n, matmul.n, lane, shape.lanes, tail).vectorize(lane).unroll(matmul.n);
  } else if (shape.lanes > 1 && shape.columns > 1 && shape.kind != KernelKind::along_k) {
    const Var lane("lane");
    loops.split(matmul.n, matmul.n, lane, shape.vector_width(), TailStrategy::RoundUp)
        .vectorize(lane)
        .unroll(matmul.n);
  } else {
    loops.unroll(matmul.n);
  }
  loops.unroll(matmul.m);
}

void unroll_steps(Stage loops, const RVar& steps, int unroll) {
  const RVar step(kStepLoop);
  const RVar within("within");
  loops.split(steps, step, within, unroll, TailStrategy::GuardWithIf).unroll(within);
}

/// Each sum is a vector of partial sums, one for each k of a tile, which are added up at the end.
void schedule_along_k(MatmulAlgorithm& matmul, const TileShape& shape, const LoopLevel& level) {
  // A dot-product instruction gives one partial sum for each group of k.
  const int group = shape.dot_group;
  const Var lane("lane");
  const RVar sum("sum");
  const RVar in_group("in_group");
  Func partial = matmul.sums.update().split(matmul.k.x, sum, in_group, group).rfactor(sum, lane);
  partial.compute_at(level).store_in(MemoryType::Register).reorder_storage(lane, matmul.n, matmul.m);
  partial.reorder(lane, matmul.n, matmul.m).vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  Stage products = partial.update();
  // The operand of the inner loop stays in registers, so that is the shorter side.
  const bool is_wide = shape.columns > shape.rows;
  products.reorder(in_group, lane, is_wide ? matmul.m : matmul.n, is_wide ? matmul.n : matmul.m, matmul.k.y);
  group > 1 ? products.atomic().vectorize(in_group) : products.unroll(in_group);
  products.vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  unroll_steps(products, matmul.k.y, shape.unroll);
  spread(matmul.sums.update().atomic().vectorize(sum), matmul, shape, TailStrategy::RoundUp);
}

}  // namespace

void schedule_sums(MatmulAlgorithm& matmul, const TileShape& shape, const LoopLevel& level) {
  Func& sums = matmul.sums;
  sums.compute_at(level).store_in(MemoryType::Register).bound_storage(matmul.n, shape.columns);
  spread(sums, matmul, shape, TailStrategy::PredicateLoads);
  if (matmul.once.defined()) {
    spread(sums.update(1).reorder(matmul.n, matmul.m, matmul.once), matmul, shape,
           TailStrategy::PredicateLoads);
  }
  if (shape.kind == KernelKind::along_k) return schedule_along_k(matmul, shape, level);

  Stage products = sums.update();
  if (shape.kind == KernelKind::dot) {
    products.reorder(matmul.k.x, matmul.n, matmul.m, matmul.k.y).atomic().vectorize(matmul.k.x);
  } else {
    products.reorder(matmul.n, matmul.m, matmul.k.x, matmul.k.y);
    if (shape.tile_k <= kMostUnrolledDepth) products.unroll(matmul.k.x);
  }
  // An interleaved rhs is always packed, in whole vectors.
  spread(products, matmul, shape,
         shape.kind == KernelKind::rows ? TailStrategy::PredicateLoads : TailStrategy::RoundUp);
  // The operand of the inner loop stays in registers, and several panels of the rhs are too many.
  if (shape.panel != 0 && shape.kind == KernelKind::dot) products.reorder(matmul.m, matmul.n);
  if (shape.panel != 0 && shape.kind != KernelKind::dot && shape.tile_k <= kMostUnrolledDepth)
    products.reorder(matmul.m, matmul.k.x, matmul.n);
  unroll_steps(products, matmul.k.y, shape.unroll);
}

void schedule_tile(MatmulAlgorithm& matmul, const TileShape& shape, bool has_epilogue) {
  schedule_sums(matmul, shape, LoopLevel(matmul.out, Var::outermost()));
  // An epilogue's loads need the mask too. Where the width is not a constant, that makes more code.
  spread(matmul.out, matmul, shape, has_epilogue ? TailStrategy::Predicate : TailStrategy::PredicateStores);
}

}  // namespace tilewright::gen
