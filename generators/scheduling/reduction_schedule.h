// How the loops of algorithms/reductions.h run.
#pragma once

#include "algorithms/reductions.h"

namespace tilewright::gen {

/// Keeps a tile of `width` x `rows` accumulators in registers. The last tile each way overlaps the one before
/// it, so the result must have at least one whole tile, and must not be an input too.
inline void schedule_ordered(OrderedReduction& reduction, int width, int rows, int unrolled_loops) {
  auto& [x, y, r, sums, out] = reduction;
  const Halide::Var xi("xi");
  const Halide::Var yi("yi");
  out.tile(x, y, xi, yi, width, rows, Halide::TailStrategy::ShiftInwards).unroll(yi).never_partition_all();
  std::vector<Halide::VarOrRVar> order = {x, y};
  for (int d = 0; d < r.dimensions(); ++d) order.emplace_back(r[d]);
  sums.compute_at(out, x)
      .store_in(Halide::MemoryType::Register)
      .bound_extent(x, width)
      .bound_extent(y, rows)
      .unroll(y);
  sums.update().reorder(order).unroll(y);
  for (int d = 0; d < unrolled_loops; ++d) sums.update().unroll(r[d]);
  if (width == 1) return;
  out.vectorize(xi);
  sums.vectorize(x);
  sums.update().vectorize(x);
}

/// Each chain is a lane of a register.
inline void schedule_interleaved(InterleavedReduction& reduction) {
  const auto in_registers = [&](Halide::Func& func) {
    return func.compute_at(reduction.out, reduction.x).store_in(Halide::MemoryType::Register);
  };
  const auto by_lanes = [&](Halide::Func& func, const Halide::RDom& r) {
    std::vector<Halide::VarOrRVar> order = {reduction.lane};
    for (int d = 0; d < r.dimensions(); ++d) order.emplace_back(r[d]);
    in_registers(func).vectorize(reduction.lane).never_partition_all();
    func.update().reorder(order).vectorize(reduction.lane).never_partition_all();
  };
  by_lanes(reduction.wide, reduction.whole);
  by_lanes(reduction.narrow, reduction.rest);
  for (Halide::Func& half : reduction.halves) {
    if (&half != &reduction.halves.back()) in_registers(half).vectorize(reduction.lane);
  }
  in_registers(reduction.total);
}

/// Vectors run across the scans.
inline void schedule_scan(Scan& scan, int lanes) {
  if (lanes == 1) return;
  scan.out.vectorize(scan.x, lanes, Halide::TailStrategy::GuardWithIf);
  scan.out.update().reorder(scan.x, scan.r).vectorize(scan.x, lanes, Halide::TailStrategy::GuardWithIf);
}

}  // namespace tilewright::gen
