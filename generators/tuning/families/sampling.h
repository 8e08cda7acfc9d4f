// Picks the few shapes that stand for a family. The same family always gets the same ones.
#pragma once

#include "tuning/families/family.h"
#include "tuning/search/record.h"

namespace tilewright::tuning {

struct FamilySample {
  std::vector<MatmulShape> searched;
  /// None has the sizes of a searched shape. They reach both ends of each range, in a family that has enough
  /// members.
  std::vector<MatmulShape> held_out;
};

/// The family must have two members or more. Most sizes are ragged, and a third are powers of two. A family
/// of
/// --machine is for any app, so its shapes also vary in their strides and alignment, and run on one thread as
/// well as on all `threads`.
FamilySample sample_of(const Family& family, int threads);

/// As a log names them, where a shape runs on `threads` unless it says otherwise.
std::vector<TimedShape> timed_shapes(std::span<const MatmulShape> shapes, int threads);

/// About how long a call takes, counted in multiply-adds.
double cost_of(const MatmulShape& shape);

}  // namespace tilewright::tuning
