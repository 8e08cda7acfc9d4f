// Which threads a call runs on.
#pragma once

#include "numpy_api.h"
#include "tilewright/c_types.h"

namespace tilewright::python {

struct Threads {
  int count;
  /// Those of the OpenMP library that `find_openmp` found, in place of the runtime's own.
  bool are_openmp;
};

/// Null means the runtime's own threads, as many as the limit that threadpoolctl can set.
tilewright_context context_of(const Threads* threads);

}  // namespace tilewright::python
