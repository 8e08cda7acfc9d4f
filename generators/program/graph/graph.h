// A program as a graph of tensor operations.
//
// Nodes never change once made; a pass makes new ones. Every extent is a scalar expression of the
// function's arguments, so asking for one needs no node, and an extent is static exactly when it is a
// constant. A node may assume that the graph's checks hold: the builder (builder.h) collects them, and no
// pass drops one.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "program/graph/location.h"
#include "program/graph/scalar.h"
#include "tilewright/block_rhs.h"

namespace tilewright::gen {

using Shape = std::vector<Scalar>;
using Dims = std::vector<int>;
// The loop that indexes each dimension of an operand.
using IndexingMap = Dims;

// A tiling in the words of linalg.pack. The tiles themselves are the last extents of the packed shape.
struct Tiling {
  Dims inner_dims_pos;
  Dims outer_dims_perm;  // always written out in full
  bool operator==(const Tiling&) const = default;
};

// The kinds of node. The comment on each names its inputs.
namespace node {

struct Argument {
  int number;
};
struct Constant {
  std::shared_ptr<const std::string> bytes;  // row-major and little-endian; one element if a splat
  bool is_splat = false;
};
// A constant k x n matrix of f32 that is stored block-quantized, and has no elements to view. It may only be
// the rhs of a contraction whose sums are f32 and start from zero, and in which its rows are all of k.
struct Blocks {
  BlockLayout layout;
  std::shared_ptr<const std::string> bytes;  // packed
  bool quantizes_lhs = false;                // the contraction rounds its lhs to 8 bits, in groups
};
struct Empty {};  // reads as zeros
struct Cast {};   // (source): the same tensor with more extents known

// (inputs...): every elementwise operation, fill, transpose and broadcast. Its loops are its dimensions.
struct Map {
  std::vector<IndexingMap> maps;
  Scalar body;
  Dims written_loops = {};  // the dimension that each of the reader's loops became, if not in order
};

// (lhs, rhs, init): init + the sum of lhs * rhs over the loops that do not index the result.
// Operands are no wider than the result, and are all integers or all floats.
struct Contraction {
  std::vector<IndexingMap> maps;
  Shape loops;
  bool lhs_unsigned = false;
  bool rhs_unsigned = false;
  std::string_view spelling = {};  // the reader's name for the operation, which a printer may keep
  int rule = -1;                   // the schedule rule that packed the operands, if one has
  bool has_small_rhs = false;      // as MatmulTypes means it
};

// (inputs..., starts...): any reduction but a contraction. Its loops are the result's dimensions, and then
// those that it reduces. It keeps an accumulator for each body, which begins as the element of a start.
// In a body, the accumulators are the inputs after those that have a map.
struct Reduce {
  std::vector<IndexingMap> maps;
  Shape loops;
  std::vector<Scalar> bodies;  // the next value of each accumulator; the first is the result
};

// (source): each element is `op` of the result's element before it along `axis`, and of the source's own.
struct Scan {
  int axis;
  ScalarOp op;
};

// (source): overlapping windows, as a convolution or a pooling reads them. Nothing is copied. A step along
// dimension i of the result is steps[i] steps along dimension dims[i] of the source.
struct Windows {
  Dims dims;
  Shape steps;
};

struct Concat {  // (parts...)
  int axis;
};

struct Pad {  // (source)
  Shape low;
  Shape high;
  Scalar value;  // may use the result's indices
  bool nofold = false;
};
struct Pack {  // (source)
  Tiling tiling;
  Scalar padding = nullptr;
  Dims unread_padding = {};  // source dimensions whose padding reaches no result
};
struct Unpack {  // (source)
  Tiling tiling;
};

// A strided window of a tensor. The window's own shape leaves out the dimensions that are not `kept`.
struct Window {
  Shape offsets;
  Shape sizes;
  Shape strides;
  Dims kept;
};
struct Slice : Window {};   // (source)
struct Insert : Window {};  // (source, destination)

struct Reshape {  // (source): `groups` lists the dimensions of the higher-ranked side
  std::vector<Dims> groups;
};

}  // namespace node

// Where an operation came from, and the name by which a schedule rule can pick it out. The name must outlive
// the graph, as text that the location table holds does.
struct Origin {
  Location at = {};
  std::string_view name = {};
  bool is_labelled = false;  // the name was given for schedules (tilewright.name), and is not the result's
};

struct Node {
  std::variant<node::Argument, node::Constant, node::Blocks, node::Empty, node::Cast, node::Map,
               node::Contraction, node::Pad, node::Pack, node::Unpack, node::Slice, node::Insert,
               node::Reshape, node::Reduce, node::Scan, node::Windows, node::Concat>
      op;
  Element type;
  Shape shape;
  std::vector<Tensor> inputs = {};
  Origin origin = {};

  template <typename Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
  std::size_t rank() const { return shape.size(); }
};

// A tensor or a scalar: exactly one is set.
struct Value {
  Tensor tensor = nullptr;
  Scalar scalar = nullptr;
};

struct Parameter {
  std::string name;
  StaticType type;
  bool is_weight = false;  // given once, ahead of the calls
  Value value;
  bool is_unsigned = false;                       // for its callers; the graph's own integers have no sign
  std::vector<std::string> dimension_names = {};  // a model's, with "" where it gives none
};

struct Result {
  StaticType type;
  Value value;
  std::string name = {};  // a model's
  bool is_unsigned = false;
};

// Something that must hold at run time, and that the builder could not decide.
struct Check {
  enum class Kind : std::uint8_t { condition, assertion, pad, pack, unpack };

  Kind kind;
  Location at;
  Scalar condition = nullptr;  // condition, assertion
  std::string message = {};    // each "{}" stands for the next of `sizes`
  // For pad: source, low, high, result. For pack and unpack: unpacked, tiles, packed.
  Shape sizes = {};
  std::size_t rank = 0;  // of the unpacked shape
  std::size_t tile_count = 0;
  Tiling tiling = {};
  bool has_padding = false;
  Tensor elements = nullptr;  // for an assertion inside a loop, in place of a condition: all must be true
  // A late check is usually the echo of a mistake that another check describes better.
  bool is_late = false;
};

class Graph {
 public:
  explicit Graph(std::shared_ptr<const LocationTable> table) : locations(std::move(table)) {}
  Graph(const Graph&) = delete;
  Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor): a deque allocates as it moves

  Tensor add(Node node) { return &nodes_.emplace_back(std::move(node)); }

  // The tensors that the results and the checks read.
  std::vector<Tensor> roots() const;
  // Those and all that they need, each after all that it reads.
  std::vector<Tensor> live_nodes() const;

  // Frees the bytes of the constants that are no longer live. Nothing may look at those nodes again.
  void release_dead_constants();

  [[noreturn]] void fail(Location where, std::string_view message) const { locations->fail(where, message); }

  std::shared_ptr<const LocationTable> locations;
  std::string name;
  Location at = {};
  mutable ScalarPool scalars;  // interning an expression changes no other
  std::vector<Parameter> parameters;
  std::vector<Result> results;
  std::vector<Check> checks;
  // A model's format does not say how each step rounds, so rewrites may reorder its arithmetic. Its names
  // are any text, and its users know its arguments and results by them.
  bool is_model = false;
  // The result names and labels of the operations that were built, for schedule rules to pick from.
  std::unordered_set<std::string_view> names;
  // Pads, packs and unpacks whose type became more static as they were built, which is rewrite 2 at work.
  std::vector<Location> sharpened;
  // Whole lines, from the reader.
  std::vector<std::string> warnings;
  // The files of external data that a model's constants were read from, relative to its folder.
  std::set<std::string> external_files;
  // What messages call an extract. Most are checked as part of a map, which knows only its own operation.
  std::string_view extract_name = "extract";

 private:
  std::deque<Node> nodes_;
};

// What a check says when the precondition of an extract or a division is false.
std::string precondition_message(const Graph& graph, ScalarOp op);

// Whether the types give the shape of every result, and of every argument that is not a weight.
bool has_static_interface(const Graph& graph);

// Calls visit(scalar) for each scalar that a node computes elements from, as opposed to sizes. `AnyNode` is
// `const Node`, or `Node` if `visit` is to replace them.
template <typename AnyNode, typename Visit>
void for_each_element_scalar(AnyNode& node, const Visit& visit) {
  if (auto* map = std::get_if<node::Map>(&node.op)) visit(map->body);
  if (auto* reduce = std::get_if<node::Reduce>(&node.op)) {
    for (auto& body : reduce->bodies) visit(body);
  }
  if (auto* pad = std::get_if<node::Pad>(&node.op)) visit(pad->value);
  if (auto* pack = std::get_if<node::Pack>(&node.op); pack && pack->padding) visit(pack->padding);
}
std::vector<Scalar> element_scalars(const Node& node);
// A node's inputs, then the tensors that its scalars extract from.
std::vector<Tensor> dependencies(const Node& node);
std::vector<Tensor> tensors_read_by(std::span<const Scalar> scalars);
// `roots` and all that they depend on, each after all that it reads. It neither lists nor enters one that
// `skip` accepts.
std::vector<Tensor> topological_order(std::span<const Tensor> roots,
                                      const std::function<bool(Tensor)>& skip = {});

// How many nodes and roots read each tensor of `nodes`, which are the graph's live ones.
std::unordered_map<Tensor, int> count_uses(const Graph& graph, const std::vector<Tensor>& nodes);

// Extents as a type shows them, with kDynamic for those that are not constants.
std::vector<std::int64_t> static_extents(const Shape& shape);
bool is_static(const Shape& shape);
bool is_statically_empty(const Shape& shape);
StaticType type_of(Tensor tensor);
StaticType type_of(Value value);
// `shape`, with the constants of `other` in place of its own unknown extents.
Shape sharpest(Shape shape, const Shape& other);

Dims identity_dims(std::size_t rank);
Dims inverse(const Dims& permutation);
bool is_permutation(const Dims& dims, std::size_t rank);
// The position of `value` in `dims`, or -1.
int position_of(const Dims& dims, int value);

inline std::vector<std::int64_t> widened(const Dims& dims) { return {dims.begin(), dims.end()}; }

// result[i] = values[dims[i]]
template <typename T>
std::vector<T> pick(const std::vector<T>& values, const Dims& dims) {
  std::vector<T> result;
  result.reserve(dims.size());
  for (const int dim : dims) result.push_back(values[dim]);
  return result;
}

}  // namespace tilewright::gen
