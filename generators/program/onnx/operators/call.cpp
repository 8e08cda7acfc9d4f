#include "program/onnx/operators/call.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/onnx/file/tensor_data.h"

namespace tilewright::gen::onnx {

DataType supported_type(std::int64_t number) {
  if (const std::optional<DataType> type = data_type(number)) return *type;
  throw Unsupported{"element type " + type_name(number)};
}

void Operand::refuse_nibbles(std::string_view use) const {
  if (nibbles) throw Unsupported{fmt::format("element type {} {}", is_unsigned ? "uint4" : "int4", use)};
}

Operand constant_of(GraphBuilder& builder, const Site& site, const TensorProto& tensor,
                    const std::filesystem::path& model) {
  const std::optional<DataType> pairs = nibble_pairs_type(tensor.data_type);
  const DataType type = pairs ? *pairs : supported_type(tensor.data_type);
  try {
    TensorData data = read_tensor(tensor, type.element, model);
    if (!data.external_file.empty()) builder.graph().external_files.insert(data.external_file);
    return {.tensor = builder.constant(site, data.type, std::move(data.bytes), data.is_splat).tensor,
            .is_unsigned = type.is_unsigned,
            .nibbles = pairs ? std::optional(tensor.dims) : std::nullopt};
  } catch (const DataError& error) {
    builder.graph().fail(site.origin.at, error.what());
  }
}

Dims other_dims(const Dims& listed, std::size_t rank) {
  Dims others = identity_dims(rank);
  std::erase_if(others, [&](int d) { return position_of(listed, d) >= 0; });
  return others;
}

void Call::unsupported(std::string_view what) const {
  throw Unsupported{fmt::format("{} {}", site.operation, what)};
}

void Call::require(Scalar condition, std::string_view message, const Shape& shown) {
  b.verifier().require(site.origin.at, condition, fmt::format("{}: {}", site.operation, message), shown);
}

const Operand& Call::operand(std::size_t i) const {
  if (!has(i)) fail(fmt::format("input {} is missing", i));
  return inputs_[i];
}

Tensor Call::input(std::size_t i, std::size_t least, std::size_t most) const {
  const std::size_t rank = input(i)->rank();
  if (rank >= least && rank <= most) return input(i);
  fail(fmt::format("input {} has rank {}, but must have {}{}", i, rank,
                   least == most  ? ""
                   : rank < least ? "at least "
                                  : "at most ",
                   rank < least ? least : most));
}

Expr Call::scalar(std::size_t i) {
  const Tensor source = input(i);
  require(equal(product(source->shape), 1), fmt::format("input {} must have one element", i));
  const std::optional<std::vector<Scalar>> known = b.elements(source);
  return expr(known ? known->front() : b.extract(site, source, Shape(source->rank(), size(0))),
              operand(i).is_unsigned);
}

std::vector<Scalar> Call::known_elements(std::size_t i, std::string_view what) {
  if (is_statically_empty(input(i, 0, 1)->shape)) return {};
  std::optional<std::vector<Scalar>> known = b.elements(input(i));
  if (!known) unsupported(fmt::format("whose input '{}' does not follow from constants and shapes", what));
  return *std::move(known);
}

Shape Call::sizes(std::size_t i, std::string_view what) {
  Shape result;
  for (const Scalar element : known_elements(i, what))
    result.push_back(expr(element, operand(i).is_unsigned).to(Element::index));
  return result;
}

Expr Call::one_size(std::size_t i, std::string_view what) {
  const Shape all = sizes(i, what);
  if (all.size() != 1) fail(fmt::format("'{}' must have one element, not {}", what, all.size()));
  return expr(all[0]);
}

Integers Call::constants(std::size_t i, std::string_view what) {
  Integers result;
  for (const Scalar element : sizes(i, what)) {
    if (!element->is_constant()) unsupported(fmt::format("whose input '{}' is not a constant", what));
    result.push_back(element->value);
  }
  return result;
}

std::vector<double> Call::real_constants(std::size_t i, std::string_view what) {
  std::vector<double> result;
  for (const Scalar element : known_elements(i, what)) {
    if (!element->is_constant()) unsupported(fmt::format("whose input '{}' is not a constant", what));
    result.push_back(decode_float(element->value, element->type));
  }
  return result;
}

std::optional<Integers> Call::list(std::string_view name, std::size_t i) {
  if (has(i) && has(name)) fail(fmt::format("'{}' is both an attribute and an input", name));
  if (has(i)) return constants(i, name);
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

const AttributeProto& Call::attribute(std::string_view name, AttributeProto::Type type) const {
  constexpr std::string_view kTypes[] = {"a float", "an integer",       "a string",          "a tensor",
                                         "a graph", "a list of floats", "a list of integers"};
  if (!has(name)) fail(fmt::format("the attribute '{}' is missing", name));
  const AttributeProto& found = *attributes_.at(name);
  if (found.type != type || (type == AttributeProto::Type::graph && !found.graph))
    fail(fmt::format("the attribute '{}' must be {}", name, kTypes[static_cast<int>(type) - 1]));
  return found;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  return otherwise && !has(name) ? *otherwise : attribute(name, AttributeProto::Type::integer).integer;
}

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? attribute(name, AttributeProto::Type::real).real : static_cast<float>(otherwise);
}

std::string_view Call::text(std::string_view name, std::optional<std::string_view> otherwise) const {
  return otherwise && !has(name) ? *otherwise : attribute(name, AttributeProto::Type::text).text;
}

Integers Call::integers(std::string_view name, std::optional<Integers> otherwise) const {
  return otherwise && !has(name) ? *std::move(otherwise)
                                 : attribute(name, AttributeProto::Type::integers).integers;
}

Operand Call::tensor(std::string_view name) {
  return constant_of(b, site, attribute(name, AttributeProto::Type::tensor).tensor,
                     b.graph().locations->path());
}

int Call::axis(std::int64_t value, std::size_t rank) const {
  const auto count = static_cast<std::int64_t>(rank);
  if (value < -count || value >= count) fail(fmt::format("a tensor of rank {} has no axis {}", rank, value));
  return static_cast<int>(value < 0 ? value + count : value);
}

Dims Call::axes(const Integers& values, std::size_t rank) const {
  b.verifier().require_rank(site.origin.at, rank);
  Dims result;
  for (const std::int64_t value : values) {
    const int d = axis(value, rank);
    if (position_of(result, d) >= 0) fail(fmt::format("axis {} is listed twice", d));
    result.push_back(d);
  }
  return result;
}

void Call::give(Tensor output) {
  give({output, has(0) && operand(0).is_unsigned && input(0)->type == output->type});
}

Shape Call::sizes(const Integers& values) {
  Shape result;
  for (const std::int64_t value : values) result.push_back(size(value));
  return result;
}

Tensor Call::map(const Shape& shape, const std::vector<Read>& reads, const Formula& formula) {
  LoopNest nest{site, std::vector<bool>(shape.size())};
  Exprs elements;
  for (const Read& read : reads) {
    const Scalar same = fill_value(b.scalars(), read.tensor);
    const Scalar element =
        same && same->is_constant() ? same : b.scalars().input(elements.size(), read.tensor->type);
    elements.push_back(expr(element, read.is_unsigned));
    nest.operands.push_back({read.tensor, accesses_of(read.map)});
  }
  nest.bodies = {formula(elements)};
  const Tensor out = b.empty(site, nest.bodies[0]->type, shape);
  b.verifier().require_type(site.origin.at, type_of(out));
  nest.operands.push_back({out, accesses_of(identity_dims(shape.size()))});
  return b.loop_nest(nest)[0];
}

Tensor Call::map(const Operand& source, const UnaryFormula& formula) {
  return map(source.tensor->shape,
             {{source.tensor, identity_dims(source.tensor->rank()), source.is_unsigned}},
             [&](const Exprs& x) { return formula(x[0]); });
}

Tensor Call::convert(const Operand& source, DataType type) {
  return source.tensor->type == type.element ? source.tensor
                                             : map(source, [&](Expr x) { return x.to(type); });
}

Tensor Call::reshape(Tensor source, const Shape& shape) {
  return shape == source->shape ? source : b.reshape(site, source, shape);
}

Tensor Call::transpose(Tensor source, const Dims& permutation) {
  return permutation == identity_dims(source->rank()) ? source : b.transpose(site, source, permutation);
}

}  // namespace tilewright::gen::onnx
