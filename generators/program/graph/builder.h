// How a reader makes a graph: one call for each operation, in an order in which operands come first.
//
// The builder infers the shape of each result. It refuses an invalid operation at once, by an InputError at
// the operation's location. What it cannot decide before the sizes are known becomes a check that the
// compiled program makes. So a finished graph is valid whichever reader made it, and no later pass asks
// again.
//
//   GraphBuilder b(locations, "negate", at);
//   const Tensor x = b.parameter({at, "x"}, {Element::f32, true, {StaticType::kDynamic, 4}}).tensor;
//   b.result({b.map({at}, {{x, {0, 1}}}, [&](const auto& in) { return b.apply({at}, ScalarOp::negf, in);
//   })}); Graph graph = std::move(b).finish();
//
// A size is a Scalar of type index that follows from the parameters by integer arithmetic: a constant such as
// `b.size(4)`, an extent such as `x->shape[0]`, or an expression of those.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "program/graph/elements.h"
#include "program/graph/loop_nest.h"
#include "program/graph/stored_blocks.h"

namespace tilewright::gen {

class GraphBuilder {
 public:
  // Computes one element. Its arguments are those that the operation which takes it describes.
  using Body = std::function<Scalar(const std::vector<Scalar>&)>;

  // The function is called `name`, and errors about the whole of it are reported at `at`.
  GraphBuilder(std::shared_ptr<const LocationTable> locations, std::string name, Location at);
  Graph finish() &&;

  // The function's parameters and results, each in order. A weight is given once, ahead of the calls.
  // Where `same` has an extent of an earlier parameter, and not null, this one's is required to equal it.
  Value parameter(const Origin& origin, const StaticType& type, bool is_weight = false,
                  const Shape& same = {});
  // Callers see all that is known of its type, or else `declared`, which may leave extents unknown.
  void result(Value value, const std::optional<StaticType>& declared = {});

  // `bytes` are row-major and little-endian. A splat has one element, which stands for all.
  Value constant(const Site& site, const StaticType& type, std::string bytes, bool is_splat = false);
  // Packs the weights as a node::Blocks, which says how the result may be used. Null if no layout holds them.
  Tensor blocks(const Site& site, const StoredBlocks& source, bool quantizes_lhs);
  // The same value, once it is required to have `type`. An extent that `type` gives is known from here on.
  Value refine(Location at, Value value, const StaticType& type);

  // Scalars.

  Scalar size(std::int64_t value) { return graph_.scalars.size(value); }
  // Any operation but a comparison. Only a cast needs to be told its `type`.
  Scalar apply(const Site& site, ScalarOp op, const std::vector<Scalar>& operands,
               std::optional<Element> type = {});
  Scalar compare(const Site& site, IntPredicate predicate, Scalar a, Scalar b);
  Scalar compare(const Site& site, FloatPredicate predicate, Scalar a, Scalar b);
  // Of a dimension that is itself a size. For a fixed one, `tensor->shape` has it.
  Scalar extent(const Site& site, Tensor tensor, Scalar dimension);
  Scalar extract(const Site& site, Tensor source, const std::vector<Scalar>& indices);
  // The elements of a small tensor of static shape, in row-major order, if each is a constant or follows from
  // the parameters as a size does. That is how models compute shapes.
  std::optional<std::vector<Scalar>> elements(Tensor tensor);
  // Refuses a call, with `message`, unless `condition` is true.
  void assertion(Location at, Scalar condition, std::string message);

  // Tensors that are computed.

  // Its elements do not matter.
  Tensor empty(const Site& site, Element type, const Shape& shape);
  // `body` takes the indices of an element.
  Tensor generate(const Site& site, const Shape& shape, const Body& body);
  Tensor fill(const Site& site, const Shape& shape, Scalar value);
  // The result has a dimension for each loop that the inputs name, and `body` takes an element of each input.
  // An input is broadcast along the loops that it does not name.
  Tensor map(const Site& site, const std::vector<Indexed>& inputs, const Body& body);

  struct Product {
    Indexed lhs;
    Indexed rhs;
    IndexingMap out;        // the loops that it leaves out are summed over
    Element type;           // of the sums, to which the operands are converted
    Tensor init = nullptr;  // what the sums start from, if not zeros
    bool lhs_unsigned = false;
    bool rhs_unsigned = false;
  };
  // A matmul is {{lhs, {0, 2}}, {rhs, {2, 1}}, {0, 1}, type}.
  Tensor contraction(const Site& site, const Product& product);
  // `combine` takes the accumulator, which begins as `start`, and an element. The result has no `axes`.
  Tensor reduce(const Site& site, Tensor source, const Dims& axes, Scalar start, const Body& combine);
  // The general case of `map`, `contraction` and `reduce`, with a result for each body.
  std::vector<Tensor> loop_nest(const LoopNest& nest);
  // Element i along `axis` is `op` of the source's elements 0 to i. `op` is an addition or a multiplication.
  Tensor scan(const Site& site, Tensor source, int axis, ScalarOp op);
  // `elements` are in row-major order, and are the same in every iteration of any enclosing map.
  Tensor from_elements(const Site& site, const StaticType& type, const std::vector<Scalar>& elements);

  // Layers, each of which is several nodes. An image's dimensions are its batch, its channels, and then one
  // or more of space.

  Tensor softmax(const Site& site, Tensor source, int axis, bool takes_logarithm = false);

  // How a window moves, with an entry for each dimension of space. It stops before it leaves the padding.
  struct Sliding {
    Shape low;
    Shape high;
    std::vector<std::int64_t> strides;
    std::vector<std::int64_t> dilations;
  };
  // Its dimensions are the batch, the window's positions, the `taps` inside the window, and the channels.
  Tensor sliding_windows(const Site& site, Tensor image, const Shape& taps, const Sliding& sliding,
                         Scalar padding);

  struct Convolution {
    Tensor image;
    Tensor weights;  // the result's channels, the image's channels in one group, and the taps
    Sliding sliding;
    std::int64_t groups;
    Element type;              // of the sums, to which the operands are converted
    Scalar padding = nullptr;  // if not zero
    Body factor = nullptr;  // if set, it takes each element of the padded image, and gives what is multiplied
  };
  Tensor convolution(const Site& site, const Convolution& convolution);
  // Reduces each window, as `reduce` does. The padding holds `start`.
  Tensor pooling(const Site& site, Tensor image, const Shape& taps, const Sliding& sliding, Scalar start,
                 const Body& combine);

  // Tensors whose elements only move.

  // Dimension i of the result is dimension permutation[i] of `source`.
  Tensor transpose(const Site& site, Tensor source, const Dims& permutation);

  struct Padding {
    Shape low;
    Shape high;
    Body value;  // takes the indices of an element of the result
    bool nofold = false;
    // The result's extents as far as the reader knows them, or none. They are checked against the amounts.
    std::vector<std::int64_t> extents = {};
  };
  Tensor pad(const Site& site, Tensor source, const Padding& padding);

  // An empty outer_dims_perm is the identity. With no `padding`, every tile must be full. The result has the
  // least shape that fits, unless `packed` asks for one with spare tiles.
  Tensor pack(const Site& site, Tensor source, Tiling tiling, const Shape& tiles, Scalar padding = nullptr,
              const std::optional<Shape>& packed = {});
  // A packed shape does not say how much of it is padding, so the result's shape is given.
  Tensor unpack(const Site& site, Tensor source, Tiling tiling, const Shape& tiles, const Shape& unpacked);

  Tensor slice(const Site& site, Tensor source, const node::Window& window);
  // `whole`, with `part` in the window.
  Tensor insert(const Site& site, Tensor part, Tensor whole, const node::Window& window);

  // The two reshapes. Each group is a run of dimensions on the side with more, which is one on the other
  // side.
  Tensor collapse(const Site& site, Tensor source, const std::vector<Dims>& groups);
  // One extent of each group may be null, for what the others leave.
  Tensor expand(const Site& site, Tensor source, const std::vector<Dims>& groups, Shape shape);
  // To any shape with as many elements. One extent may be null, for what the others leave.
  Tensor reshape(const Site& site, Tensor source, Shape shape);
  Tensor concat(const Site& site, const std::vector<Tensor>& parts, int axis);
  // As node::Windows describes. No step may be negative.
  Tensor windows(const Site& site, Tensor source, const node::Windows& windows, const Shape& shape);

  // For what a reader needs beyond whole operations.

  // Makes expressions with no checks, so their types must agree and their divisors must not be 0.
  ScalarPool& scalars() { return graph_.scalars; }
  // Has the rules that the calls above apply. A reader may apply one earlier, at the operand that breaks it.
  Verifier& verifier() { return verifier_; }
  // For the fields that only describe the function to its callers, and for `is_model`.
  Graph& graph() { return graph_; }
  // Tells the user of something in the file that is passed over.
  void warn(Location at, std::string_view message) {
    graph_.warnings.push_back(graph_.locations->place(at).append(": warning: ").append(message));
  }
  // Has `explain` list rewrite 2 at `at`, because the shape that was inferred says more than the file did.
  void note_sharpened(Location at) { graph_.sharpened.push_back(at); }

 private:
  Tensor add(Node node);
  Scalar make(const Site& site, ScalarNode node);
  Scalar element_at_indices(const Site& site, std::size_t rank, const Body& body);
  Tensor regroup(const Site& site, Tensor source, const std::vector<Dims>& groups, const Shape& shape,
                 bool expands);

  Graph graph_;
  Verifier verifier_{graph_};
  ElementFinder elements_{graph_, verifier_};
  std::map<StoredBlocks, std::optional<node::Blocks>> packed_;  // several products may share their weights
};

}  // namespace tilewright::gen
