#include "program/lower/views.h"

#include <algorithm>

namespace tilewright::gen {
namespace {

bool follows(ScalarPool& scalars, const View& view, int outer, int inner) {
  return view.strides[outer] == scalars.mul(view.strides[inner], view.shape[inner]);
}

}  // namespace

View dense_view(ScalarPool& scalars, Buffer* buffer, const Shape& shape) {
  View view = {buffer, scalars.size(0), shape, Shape(shape.size(), scalars.size(1))};
  for (std::size_t d = shape.size(); d-- > 1;) view.strides[d - 1] = scalars.mul(view.strides[d], shape[d]);
  return view;
}

bool is_dense(ScalarPool& scalars, const View& view) {
  const Shape dense = dense_view(scalars, nullptr, view.shape).strides;
  return std::ranges::all_of(identity_dims(dense.size()),
                             [&](int d) { return view.shape[d]->is(1) || view.strides[d] == dense[d]; });
}

bool is_same_layout(const View& a, const View& b) {
  return a.offset == b.offset && std::ranges::all_of(identity_dims(a.shape.size()), [&](int d) {
           return a.shape[d]->is(1) || a.strides[d] == b.strides[d];
         });
}

View window_of(ScalarPool& scalars, const View& view, const node::Window& window) {
  View part = {view.buffer, view.offset, pick(window.sizes, window.kept)};
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    part.offset = scalars.add(part.offset, scalars.mul(window.offsets[d], view.strides[d]));
  }
  for (const int d : window.kept) {
    // The stride of one element may be any number, and must not reach a product.
    const Scalar moves = scalars.compare(IntPredicate::sgt, window.sizes[d], scalars.size(1));
    const Scalar step = window.strides[d]->is(1) ? window.strides[d]
                                                 : scalars.select(moves, window.strides[d], scalars.size(1));
    part.strides.push_back(scalars.mul(view.strides[d], step));
  }
  return part;
}

View windows_of(ScalarPool& scalars, const View& view, const node::Windows& windows, const Shape& shape) {
  View all = {view.buffer, view.offset, shape};
  for (std::size_t i = 0; i < shape.size(); ++i)
    all.strides.push_back(shape[i]->is(1) ? scalars.size(1)
                                          : scalars.mul(view.strides[windows.dims[i]], windows.steps[i]));
  return all;
}

View over_loops(ScalarPool& scalars, const View& view, const IndexingMap& map, const Shape& extents) {
  View result = {view.buffer, view.offset, extents, Shape(extents.size(), scalars.size(0))};
  for (std::size_t d = 0; d < map.size(); ++d) {
    result.shape[map[d]] = view.shape[d];
    result.strides[map[d]] = scalars.add(result.strides[map[d]], view.strides[d]);
  }
  return result;
}

std::optional<View> reshaped(ScalarPool& scalars, const View& view, const Node& reshape) {
  View result = dense_view(scalars, view.buffer, reshape.shape);
  result.offset = view.offset;
  if (is_dense(scalars, view)) return result;
  const std::vector<Dims>& groups = reshape.as<node::Reshape>()->groups;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    if (reshape.rank() < view.shape.size()) {
      const std::vector<MergedLoop> merged = merge_loops(scalars, groups[g], view.shape, {view});
      if (merged.size() > 1) return std::nullopt;
      if (!merged.empty()) result.strides[g] = view.strides[merged[0].innermost];
      continue;
    }
    Scalar stride = view.strides[g];
    for (auto d = groups[g].rbegin(); d != groups[g].rend(); ++d) {
      result.strides[*d] = stride;
      stride = scalars.mul(stride, result.shape[*d]);
    }
  }
  return result;
}

std::vector<MergedLoop> merge_loops(ScalarPool& scalars, const Dims& loops, const Shape& extents,
                                    const std::vector<View>& views) {
  std::vector<MergedLoop> merged;
  for (const int loop : loops) {
    if (extents[loop]->is(1)) continue;
    const auto lets = [&](const View& view) { return follows(scalars, view, merged.back().innermost, loop); };
    if (!merged.empty() && std::ranges::all_of(views, lets)) {
      merged.back() = {scalars.mul(merged.back().extent, extents[loop]), loop};
    } else {
      merged.push_back({extents[loop], loop});
    }
  }
  return merged;
}

}  // namespace tilewright::gen
