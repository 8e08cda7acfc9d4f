// The builder's parameters, results, scalars and computed tensors. builder_moves.cpp has the rest.
#include "program/graph/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

// Parallel loops over `operands`, as many as their maps name.
LoopNest nest_over(const Site& site, const std::vector<Indexed>& operands) {
  LoopNest nest{site};
  int loops = 0;
  for (const auto& [tensor, map] : operands) {
    nest.operands.push_back({tensor, accesses_of(map)});
    for (const int loop : map) loops = std::max(loops, std::min<int>(loop, kMaxTensorRank) + 1);
  }
  nest.is_reduction.assign(loops, false);
  return nest;
}

}  // namespace

GraphBuilder::GraphBuilder(std::shared_ptr<const LocationTable> locations, std::string name, Location at)
    : graph_(std::move(locations)) {
  graph_.name = std::move(name);
  graph_.at = at;
}

Graph GraphBuilder::finish() && {
  std::ranges::stable_partition(graph_.checks, std::not_fn(&Check::is_late));
  return std::move(graph_);
}

Tensor GraphBuilder::add(Node node) {
  verifier_.require_rank(node.origin.at, node.rank());
  graph_.names.insert(node.origin.name);
  return graph_.add(std::move(node));
}

Value GraphBuilder::parameter(const Origin& origin, const StaticType& type, bool is_weight,
                              const Shape& same) {
  verifier_.require_type(origin.at, type);
  const int number = static_cast<int>(graph_.parameters.size());
  Value value;
  if (type.is_tensor) {
    Shape shape;
    for (const std::int64_t extent : type.extents)
      shape.push_back(extent == StaticType::kDynamic ? scalars().extent(number, shape.size()) : size(extent));
    for (std::size_t d = 0; d < std::min(same.size(), shape.size()); ++d) {
      if (!same[d] || shape[d]->is_constant()) continue;
      verifier_.require(origin.at, scalars().equal(shape[d], same[d]),
                        fmt::format("dimension {} is {{}}, but an earlier one of the same name is {{}}", d),
                        {shape[d], same[d]});
      shape[d] = same[d];
    }
    value.tensor = graph_.add({node::Argument{number}, type.element, shape, {}, origin});
  } else {
    value.scalar = scalars().make({ScalarOp::argument, type.element, number});
  }
  graph_.parameters.push_back({std::string(origin.name), type, is_weight, value});
  return value;
}

void GraphBuilder::result(Value value, const std::optional<StaticType>& declared) {
  if (value.scalar) verifier_.require_uniform(graph_.at, "a result", value.scalar);
  const StaticType type = declared ? *declared : type_of(value);
  graph_.results.push_back({type, refine(graph_.at, value, type)});
}

Value GraphBuilder::constant(const Site& site, const StaticType& type, std::string bytes, bool is_splat) {
  const Location at = site.origin.at;
  verifier_.require_type(at, type);
  std::size_t needed = bytes_of(type.element);
  Shape shape;
  for (const std::int64_t extent : type.extents) {
    if (extent == StaticType::kDynamic) graph_.fail(at, "a constant must have a static shape");
    shape.push_back(size(extent));
    if (!is_splat) needed *= extent;
  }
  if (bytes.size() != needed) {
    graph_.fail(
        at, fmt::format("this constant has {} bytes, but {} needs {}", bytes.size(), type.text(), needed));
  }
  // Kernels count on a truth being stored as 0 or 1.
  if (type.element == Element::i1) {
    for (char& byte : bytes) byte = byte == 0 ? 0 : 1;
  }
  const node::Constant data{std::make_shared<const std::string>(std::move(bytes)), is_splat};
  const Node node{data, type.element, shape, {}, site.origin};
  if (type.is_tensor) return {add(node)};
  graph_.names.insert(site.origin.name);
  return {nullptr, constant_element(scalars(), &node, 0)};
}

Tensor GraphBuilder::blocks(const Site& site, const StoredBlocks& source, bool quantizes_lhs) {
  const auto [entry, is_new] = packed_.try_emplace(source);
  if (is_new) entry->second = packed_blocks(source);
  if (!entry->second) return nullptr;
  node::Blocks op = *entry->second;
  op.quantizes_lhs = quantizes_lhs;
  return add({op, Element::f32, {size(source.k), size(source.n)}, {}, site.origin});
}

Value GraphBuilder::refine(Location at, Value value, const StaticType& type) {
  const StaticType known = type_of(value);
  if (known == type) return value;
  if (known.is_tensor != type.is_tensor || known.element != type.element ||
      known.extents.size() != type.extents.size()) {
    graph_.fail(at, fmt::format("the result is {}, not {}", known.text(), type.text()));
  }
  verifier_.require_type(at, type);
  const Tensor tensor = value.tensor;
  const std::string message =
      fmt::format("the shape is {}, but the type says {}", shape_placeholder(tensor->rank()), type.text());
  Shape shape = tensor->shape;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (type.extents[d] == StaticType::kDynamic) continue;
    shape[d] = size(type.extents[d]);
    verifier_.require(at, scalars().equal(tensor->shape[d], shape[d]), message, tensor->shape);
  }
  return {shape == tensor->shape ? tensor : graph_.add({node::Cast{}, tensor->type, shape, {tensor}, {at}})};
}

Scalar GraphBuilder::make(const Site& site, ScalarNode node) {
  verifier_.require_operands(site.or_called(info_of(node.op).name), node.op, node.operands, node.type);
  const Signature signature = info_of(node.op).signature;
  if (signature != Signature::cast && signature != Signature::comparison)
    node.type = (signature == Signature::power ? node.operands.front() : node.operands.back())->type;
  // The check comes first, because a division may fold away.
  verifier_.guard(site.origin.at, &node);
  return scalars().make(std::move(node));
}

Scalar GraphBuilder::apply(const Site& site, ScalarOp op, const std::vector<Scalar>& operands,
                           std::optional<Element> type) {
  const Signature signature = info_of(op).signature;
  if (signature == Signature::leaf || signature == Signature::comparison)
    throw std::logic_error("apply takes neither a leaf nor a comparison");
  const Element of_operands = operands.empty() ? Element::index : operands.back()->type;
  return make(site, {op, type.value_or(of_operands), 0, nullptr, operands});
}

Scalar GraphBuilder::compare(const Site& site, IntPredicate predicate, Scalar a, Scalar b) {
  return make(site, {ScalarOp::cmpi, Element::i1, static_cast<std::int64_t>(predicate), nullptr, {a, b}});
}

Scalar GraphBuilder::compare(const Site& site, FloatPredicate predicate, Scalar a, Scalar b) {
  return make(site, {ScalarOp::cmpf, Element::i1, static_cast<std::int64_t>(predicate), nullptr, {a, b}});
}

Scalar GraphBuilder::extent(const Site& site, Tensor tensor, Scalar dimension) {
  const Shape& shape = tensor->shape;
  verifier_.require_size(site.origin.at, "the dimension", dimension);
  verifier_.require(site.origin.at, scalars().compare(IntPredicate::ult, dimension, size(std::ssize(shape))),
                    fmt::format("{}: a tensor of rank {} has no dimension {{}}",
                                site.or_called("extent").operation, shape.size()),
                    {dimension});
  Scalar chosen = size(0);
  for (const int d : identity_dims(shape.size()))
    chosen = scalars().select(scalars().equal(dimension, size(d)), shape[d], chosen);
  return chosen;
}

Scalar GraphBuilder::extract(const Site& site, Tensor source, const std::vector<Scalar>& indices) {
  const Site called = site.or_called("extract");
  const auto is_index = [](Scalar index) { return index->type == Element::index; };
  if (indices.size() != source->rank() || !std::ranges::all_of(indices, is_index))
    verifier_.fail(called, fmt::format("{} needs {} indices", type_of(source).text(), source->rank()));
  graph_.extract_name = called.operation;
  const Scalar element =
      verifier_.guard(site.origin.at, scalars().make({ScalarOp::extract, source->type, 0, source, indices}));
  const Scalar size = is_static(indices) ? elements_.find(source, static_extents(indices)) : nullptr;
  return size ? size : element;
}

std::optional<std::vector<Scalar>> GraphBuilder::elements(Tensor tensor) {
  return elements_.find_all(tensor);
}

void GraphBuilder::assertion(Location at, Scalar condition, std::string message) {
  if (condition->type != Element::i1) graph_.fail(at, "an assertion takes an i1");
  verifier_.require_uniform(at, "an assertion", condition);
  verifier_.require({Check::Kind::assertion, at, condition, std::move(message)});
}

Tensor GraphBuilder::empty(const Site& site, Element type, const Shape& shape) {
  verifier_.require_shape(site.or_called("empty"), shape);
  return add({node::Empty{}, type, shape, {}, site.origin});
}

Scalar GraphBuilder::element_at_indices(const Site& site, std::size_t rank, const Body& body) {
  std::vector<Scalar> indices;
  for (const int d : identity_dims(rank)) indices.push_back(scalars().index(d));
  const Scalar value = body(indices);
  if (value->uses_input) verifier_.fail(site, "the value cannot use the inputs of a map");
  return value;
}

Tensor GraphBuilder::generate(const Site& site, const Shape& shape, const Body& body) {
  const Site called = site.or_called("generate");
  verifier_.require_shape(called, shape);
  return add(make_fill(element_at_indices(called, shape.size(), body), shape, site.origin));
}

Tensor GraphBuilder::fill(const Site& site, const Shape& shape, Scalar value) {
  verifier_.require_uniform(site.origin.at, "the value of a fill", value);
  return generate(site.or_called("fill"), shape, [value](const auto&) { return value; });
}

Tensor GraphBuilder::from_elements(const Site& site, const StaticType& type,
                                   const std::vector<Scalar>& elements) {
  const Site called = site.or_called("from_elements");
  verifier_.require_type(site.origin.at, type);
  ScalarPool& s = scalars();
  Shape shape;
  for (const std::int64_t extent : type.extents) shape.push_back(size(extent));
  const auto has_type = [&](Scalar element) { return element->type == type.element; };
  if (std::ranges::count(type.extents, StaticType::kDynamic) != 0 ||
      !s.product(shape)->is(std::ssize(elements)) || !std::ranges::all_of(elements, has_type))
    verifier_.fail(called, fmt::format("these {} elements do not make {}", elements.size(), type.text()));
  if (is_static(elements)) {
    std::string bytes;
    for (const Scalar element : elements)
      bytes.append(reinterpret_cast<const char*>(&element->value), bytes_of(type.element));
    return constant(site, {type.element, true, type.extents}, std::move(bytes)).tensor;
  }
  for (const Scalar element : elements) verifier_.require_uniform(site.origin.at, "an element", element);
  return generate(called, shape, [&](const std::vector<Scalar>& indices) {
    Scalar position = size(0);
    for (std::size_t d = 0; d < shape.size(); ++d) position = s.add(s.mul(position, shape[d]), indices[d]);
    Scalar chosen = elements[0];
    for (std::int64_t i = 1; i < std::ssize(elements); ++i)
      chosen = s.select(s.equal(position, size(i)), elements[i], chosen);
    return chosen;
  });
}

Tensor GraphBuilder::map(const Site& site, const std::vector<Indexed>& inputs, const Body& body) {
  LoopNest nest = nest_over(site.or_called("map"), inputs);
  const Shape shape = measure_loops(graph_, verifier_, nest);
  std::vector<Scalar> elements;
  elements.reserve(inputs.size());
  for (const Indexed& input : inputs)
    elements.push_back(scalars().input(elements.size(), input.tensor->type));
  nest.bodies = {body(elements)};
  const Tensor out = graph_.add({node::Empty{}, nest.bodies[0]->type, shape, {}, {site.origin.at}});
  nest.operands.push_back({out, accesses_of(identity_dims(shape.size()))});
  return loop_nest(nest)[0];
}

Tensor GraphBuilder::contraction(const Site& site, const Product& product) {
  LoopNest nest = nest_over(site.or_called("contraction"), {product.lhs, product.rhs});
  const Shape loops = measure_loops(graph_, verifier_, nest);
  if (std::ranges::any_of(product.out, [&](int loop) { return loop < 0 || loop >= std::ssize(loops); }))
    verifier_.fail(nest.site, "out has a loop that indexes neither lhs nor rhs");
  ScalarPool& s = scalars();
  const Tensor init =
      product.init
          ? product.init
          : graph_.add(make_fill(s.constant(product.type, 0), pick(loops, product.out), {site.origin.at}));
  if (init->type != product.type) {
    verifier_.fail(nest.site, fmt::format("the sums are {}, but start from {}", name_of(product.type),
                                          name_of(init->type)));
  }
  nest.operands.push_back({init, accesses_of(product.out)});
  for (const int loop : identity_dims(loops.size()))
    nest.is_reduction[loop] = position_of(product.out, loop) < 0;
  const Scalar lhs = s.convert(s.input(0, product.lhs.tensor->type), product.type, product.lhs_unsigned);
  const Scalar rhs = s.convert(s.input(1, product.rhs.tensor->type), product.type, product.rhs_unsigned);
  nest.bodies = {s.add(s.input(2, product.type), s.mul(lhs, rhs))};
  return loop_nest(nest)[0];
}

std::vector<Tensor> GraphBuilder::loop_nest(const LoopNest& nest) {
  graph_.names.insert(nest.site.origin.name);
  return build_loop_nest(graph_, verifier_, nest);
}

}  // namespace tilewright::gen
