#include "program/schedule/convolutions.h"

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/graph/winograd.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// The dimensions of the weights for the two taps, the inputs and the outputs, if `node` is a convolution as
// the builder makes one, of constant f32 weights in one group, with windows of 3x3 adjacent pixels and
// strides of 1.
std::optional<Dims> weight_dims(ScalarPool& scalars, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || op->rule >= 0 || node.type != Element::f32 || node.rank() != 4) return std::nullopt;
  const Node& lhs = *node.inputs[0];
  const Node& rhs = *node.inputs[1];
  const auto* windows = lhs.as<node::Windows>();
  const auto* constant = rhs.as<node::Constant>();
  const Scalar start = fill_value(scalars, node.inputs[2]);
  if (!windows || !constant || constant->is_splat || lhs.type != node.type || rhs.type != node.type ||
      !start || !start->is(0))
    return std::nullopt;
  if (windows->dims != Dims{0, 1, 2, 1, 2, 3} || windows->steps != Shape(6, scalars.size(1)) ||
      !lhs.shape[3]->is(Winograd::kTaps) || !lhs.shape[4]->is(Winograd::kTaps) ||
      op->maps[0] != identity_dims(6) || op->maps[2] != Dims{0, 1, 2, 6} || is_statically_empty(op->loops))
    return std::nullopt;
  Dims dims = {3, 4, 5, 6};
  for (int& loop : dims) loop = position_of(op->maps[1], loop);
  return is_permutation(dims, rhs.rank()) ? std::optional(dims) : std::nullopt;
}

// In the comments, N is the batch, C and M are the channels in and out, and (Y, X) is a tile. (a, b) is one
// of a tile's products, and (i, j) one of its pixels.
class WinogradConvolution {
 public:
  WinogradConvolution(Rewriter& rewriter, const Node& node, int size)
      : rewriter_(rewriter),
        s_(rewriter.scalars()),
        node_(node),
        matrices_(size),
        size_(s_.size(size)),
        products_(s_.size(matrices_.products)),
        down_(s_.ceil_div(node.shape[1], size_)),
        across_(s_.ceil_div(node.shape[2], size_)) {}

  Tensor rewrite(std::shared_ptr<const std::string>& bytes, const Dims& dims) {
    if (!bytes) bytes = std::make_shared<const std::string>(matrices_.transformed(*node_.inputs[1], dims));
    const Tensor tiles = transformed_tiles();
    const Shape loops = {tiles->shape[0], tiles->shape[1], node_.shape[3], tiles->shape[2]};
    const Shape shape = pick(loops, {0, 1, 2});
    const Tensor weights = rewriter_.add(
        {node::Constant{bytes}, node_.type, pick(loops, {0, 3, 2}), {}, node_.inputs[1]->origin});
    return pixels(rewriter_.add({node::Contraction{{{0, 1, 3}, {0, 3, 2}, {0, 1, 2}}, loops},
                                 node_.type,
                                 shape,
                                 {tiles, weights, zeros(shape)},
                                 node_.origin}));
  }

 private:
  Tensor add(decltype(Node::op) op, Shape shape, std::vector<Tensor> inputs) {
    return rewriter_.add({std::move(op), node_.type, std::move(shape), std::move(inputs), {node_.origin.at}});
  }
  Tensor zeros(const Shape& shape) {
    return rewriter_.add(make_fill(s_.constant(node_.type, 0), shape, {node_.origin.at}));
  }
  Tensor reshaped(Tensor source, const Shape& shape) {
    return reshape_to(s_, [this](Node node) { return rewriter_.add(std::move(node)); }, source, shape,
                      {node_.origin.at});
  }

  // Multiplies by a small matrix. The result has `shape`, in which dimension `row` is the matrix's rows. The
  // loop after those is its columns, and `map` has the loop for each dimension of the source.
  Tensor multiplied(const Winograd::Matrix& matrix, int row, Tensor source, const IndexingMap& map,
                    const Shape& shape) {
    std::string bytes;
    for (const std::vector<double>& line : matrix) {
      for (const double entry : line) {
        const auto value = static_cast<float>(entry);
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
    }
    const Tensor table =
        add(node::Constant{std::make_shared<const std::string>(bytes)}, {shape[row], products_}, {});
    Shape loops = shape;
    loops.push_back(products_);
    const Scalar body =
        s_.quick(ScalarOp::fma, {s_.input(0, node_.type), s_.input(1, node_.type), s_.input(2, node_.type)});
    return add(node::Reduce{{map, {row, static_cast<int>(shape.size())}}, loops, {body}}, shape,
               {source, table, zeros(shape)});
  }

  // ab x NYX x C
  Tensor transformed_tiles() {
    const Scalar none = s_.size(0);
    const Scalar one = s_.size(1);
    Tensor image = node_.inputs[0]->inputs[0];
    node::Pad pad = {Shape(4, none), Shape(4, none), s_.constant(node_.type, 0)};
    Shape whole = image->shape;
    for (const int d : {1, 2}) {
      pad.high[d] = s_.sub(s_.mul(d == 1 ? down_ : across_, size_), node_.shape[d]);
      whole[d] = s_.add(whole[d], pad.high[d]);
    }
    image = add(pad, whole, {image});
    const Scalar batch = node_.shape[0];
    const Scalar channels = whole[3];
    const Shape lines = {batch, down_, products_, whole[2], channels};
    const Tensor by_lines = add(node::Windows{{0, 1, 1, 2, 3}, {one, size_, one, one, one}}, lines, {image});
    const Tensor half = multiplied(matrices_.inputs, 2, by_lines, {0, 1, 5, 3, 4}, lines);
    // N x Y x a x b x X x C
    const Shape tiles = {batch, down_, products_, products_, across_, channels};
    const Tensor by_tiles =
        add(node::Windows{{0, 1, 2, 3, 3, 4}, {one, one, one, one, size_, one}}, tiles, {half});
    const Tensor both = multiplied(matrices_.inputs, 3, by_tiles, {0, 1, 2, 6, 4, 5}, tiles);
    return reshaped(rewriter_.add(make_transpose(s_, both, {2, 3, 0, 1, 4, 5}, {node_.origin.at})),
                    {s_.mul(products_, products_), s_.product(Shape{batch, down_, across_}), channels});
  }

  // From ab x NYX x M.
  Tensor pixels(Tensor sums) {
    const Scalar batch = node_.shape[0];
    const Scalar channels = node_.shape[3];
    sums = reshaped(sums, {products_, products_, batch, down_, across_, channels});
    // N x Y x b x i x X x M, and then N x Y x i x X x j x M
    const Tensor half = multiplied(matrices_.outputs, 3, sums, {6, 2, 0, 1, 4, 5},
                                   {batch, down_, products_, size_, across_, channels});
    const Tensor both = multiplied(matrices_.outputs, 4, half, {0, 1, 6, 2, 3, 5},
                                   {batch, down_, size_, across_, size_, channels});
    const Tensor image = reshaped(both, {batch, s_.mul(down_, size_), s_.mul(across_, size_), channels});
    if (image->shape == node_.shape) return image;
    return add(node::Slice{{Shape(4, s_.size(0)), node_.shape, Shape(4, s_.size(1)), identity_dims(4)}},
               node_.shape, {image});
  }

  Rewriter& rewriter_;
  ScalarPool& s_;
  const Node& node_;
  Winograd matrices_;
  Scalar size_;
  Scalar products_;
  Scalar down_;  // these two count tiles
  Scalar across_;
};

}  // namespace

std::vector<FiredRewrite> transform_convolutions(Graph& graph, const Rules& rules,
                                                 TransformedWeights& known) {
  if (!graph.is_model) return {};
  const auto transform = [&](Rewriter& rewriter, const Node& node) -> Tensor {
    const std::optional<Dims> dims = weight_dims(graph.scalars, node);
    if (!dims) return nullptr;
    const Node& weights = *node.inputs[1];
    const auto size = static_cast<int>(rules.convolution_rule(node).winograd.value_or(1));
    if (size == 1) return nullptr;
    return WinogradConvolution(rewriter, node, size)
        .rewrite(known[{weights.as<node::Constant>()->bytes.get(), weights.shape, *dims, size}], *dims);
  };
  const Rewrite steps[] = {{19, "winograd", transform},
                           {0, "fold-needless-pad", fold_needless_pad},
                           {0, "merge-pads", merge_pads}};
  return Rewriter(graph, steps).run();
}

}  // namespace tilewright::gen
