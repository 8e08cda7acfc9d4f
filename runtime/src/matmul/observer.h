// Reports shapes and their rules to the app's observer. Without one, a call pays a load and a branch.
#pragma once

#include <atomic>

#include "contract/contraction.h"
#include "tilewright/shape_observer.h"

namespace tilewright::detail {

extern std::atomic<const tilewright_shape_observer*> shape_observer;

inline bool observes_shapes() { return shape_observer.load(std::memory_order_relaxed) != nullptr; }

[[gnu::cold]] tilewright_matmul_shape shape_of(const Contraction& contraction, const Operand& out,
                                               const tilewright_rule& rule);
[[gnu::cold]] void report_shape(const tilewright_matmul_shape& shape);

}  // namespace tilewright::detail
