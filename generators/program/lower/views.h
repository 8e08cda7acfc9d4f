// The operations that move no element, as arithmetic on the strides of a view.
#pragma once

#include "program/lower/steps.h"

namespace tilewright::gen {

View dense_view(ScalarPool& scalars, Buffer* buffer, const Shape& shape);
// Whether the strides are known to be row-major, from any offset.
bool is_dense(ScalarPool& scalars, const View& view);
// Of two views of one shape: each element is as far into its buffer in both.
bool is_same_layout(const View& a, const View& b);

View window_of(ScalarPool& scalars, const View& view, const node::Window& window);
View windows_of(ScalarPool& scalars, const View& view, const node::Windows& windows, const Shape& shape);

// The view with one dimension for each loop, and a stride of 0 along those that do not index it. It keeps its
// own extents where it has them: they are equal to the loops', but only those are in its strides.
View over_loops(ScalarPool& scalars, const View& view, const IndexingMap& map, const Shape& extents);
// Nothing, if dimensions that merge are not known to be adjacent in memory.
std::optional<View> reshaped(ScalarPool& scalars, const View& view, const Node& reshape);

// Loops that run as one. Each view's stride is that of the innermost of them.
struct MergedLoop {
  Scalar extent;
  int innermost;
};
// Drops the loops of extent 1, and merges each with the next if every view lets it. Outermost first.
std::vector<MergedLoop> merge_loops(ScalarPool& scalars, const Dims& loops, const Shape& extents,
                                    const std::vector<View>& views);

}  // namespace tilewright::gen
