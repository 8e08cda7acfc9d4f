// Ways to move elements, from which several operators are made.
#pragma once

#include "program/onnx/operators/call.h"

namespace tilewright::gen::onnx {

// `count` elements along `axis`, starting at `first`.
Tensor sliced(Call& c, Tensor source, int axis, Scalar first, Scalar count, std::int64_t step = 1);
// The result has no `axis`.
Tensor element_along(Call& c, Tensor source, int axis, Scalar position);
Tensor reversed(Call& c, Tensor source, int axis);
// A negative amount removes elements.
Tensor padded(Call& c, Tensor source, const Shape& low, const Shape& high, Scalar value);
Tensor padded(Call& c, Tensor source, int axis, Scalar low, Scalar high, Scalar value);
// Along `axis`, "ab" becomes "aabb" with `each`, and otherwise "abab".
Tensor repeated(Call& c, Tensor source, int axis, Scalar times, bool each);
// `shape`, with `extents` in place of `count` dimensions from `axis` on.
Shape replaced(const Shape& shape, int axis, const Shape& extents, int count = 1);

}  // namespace tilewright::gen::onnx
