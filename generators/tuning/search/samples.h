// The pairs of times that one start, trial or race takes, shape by shape.
#pragma once

#include "tuning/search/session.h"

namespace tilewright::tuning {

class Samples {
 public:
  explicit Samples(std::vector<TimedShape> shapes = {})
      : shapes_(std::move(shapes)), by_shape_(shapes_.size()) {}

  Bench::Outcome add_pair(Bench& bench, double deadline);
  /// Adds to `cpu_shares`.
  void check_load(Bench& bench);

  int pairs() const { return static_cast<int>(all.rival.size()); }
  /// With their medians; none before the first pair.
  std::vector<TimedShape> shapes() const;

  /// Each sample is the geometric mean over the shapes.
  Timings all;
  std::vector<double> cpu_shares;

 private:
  std::vector<TimedShape> shapes_;
  std::vector<Timings> by_shape_;
};

}  // namespace tilewright::tuning
