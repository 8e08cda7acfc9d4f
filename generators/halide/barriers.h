// Keeps Halide and LLVM from the simplifications that would change a program's result. Each barrier is an OR
// with `zero`, a UInt(64) that they cannot know to be 0.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// The float x, computed so that LLVM cannot trace it. Halide tells it that no cast, call or fast operation
/// sees or gives a NaN, an infinity or a -0, and it would carry that over to the exact operations on either
/// side.
Halide::Expr hidden(const Halide::Expr& x, const Halide::Expr& zero);

/// x, with a barrier at every operation that needs one. Many expressions need none, so unlike a pass this
/// may find nothing.
Halide::Expr with_barriers(const Halide::Expr& x, const Halide::Expr& zero);

}  // namespace tilewright::gen
