#include "program/mlir/text/value_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "program/limits.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/printer.h"
#include "program/mlir/text/scanner.h"

namespace tilewright::gen::mlir {

std::string literal_text(Scalar constant) {
  if (constant->type == Element::i1) return constant->is(0) ? "false" : "true";
  if (!is_float(constant->type)) return std::to_string(constant->value);
  const std::uint64_t bits = detail::zero_extend(constant->value, bits_of(constant->type));
  const double value = decode_float(bits, constant->type);
  if (!std::isfinite(value)) return fmt::format("0x{:X}", bits);
  // MLIR needs the point, and reads the digits as a double before it rounds them to the type.
  const std::string brief = fmt::format("{:.6e}", value);
  return encode_float(std::strtod(brief.c_str(), nullptr), constant->type) == bits
             ? brief
             : fmt::format("{:.16e}", value);
}

ValueWriter::ValueWriter(const Graph& graph) : graph_(graph) {
  // The parameters whose names MLIR allows keep them, so those are taken first.
  std::vector<bool> keeps_name;
  keeps_name.reserve(graph.parameters.size());
  for (const Parameter& parameter : graph.parameters)
    keeps_name.push_back(is_value_name(parameter.name) && taken_.insert("%" + parameter.name).second);
  for (std::size_t i = 0; i < keeps_name.size(); ++i) {
    const Parameter& parameter = graph.parameters[i];
    (parameter.value.tensor ? tensors_[parameter.value.tensor] : scalars_[parameter.value.scalar]) =
        keeps_name[i] ? "%" + parameter.name : fresh_name(parameter.name);
  }
}

const std::string& ValueWriter::name(const Parameter& parameter) const {
  return parameter.value.tensor ? name(parameter.value.tensor) : scalars_.at(parameter.value.scalar);
}

void ValueWriter::line(std::string_view text) { text_.append(2 * indent_, ' ').append(text).append("\n"); }

std::string ValueWriter::fresh_name(std::string_view preferred) {
  // Numbers would clash with those given out here, and say nothing.
  const bool is_telling = !preferred.empty() && (preferred[0] < '0' || preferred[0] > '9');
  std::string name = is_telling ? fmt::format("%{}", preferred) : fmt::format("%{}", next_number_++);
  std::replace_if(name.begin() + 1, name.end(), std::not_fn(in_name), '_');
  while (!taken_.insert(name).second) name = fmt::format("%{}", next_number_++);
  return name;
}

std::string ValueWriter::define(std::string_view operation, std::string_view preferred_name,
                                std::size_t results) {
  const std::string name = fresh_name(preferred_name);
  // The operation may be a constant of many megabytes, so it is copied only once.
  text_.append(2 * indent_, ' ').append(results == 1 ? name : fmt::format("{}:{}", name, results));
  text_.append(" = ").append(operation).append("\n");
  return results == 1 ? name : name + "#0";
}

std::string ValueWriter::empty(Element type, const Shape& shape) {
  return define(fmt::format("tensor.empty({}) : {}", dynamic_sizes(shape),
                            StaticType{type, true, static_extents(shape)}.text()));
}

std::string ValueWriter::operation_text(Scalar scalar) {
  const std::string_view type = name_of(scalar->type);
  std::vector<std::string> operands;
  for (const Scalar operand : scalar->operands) operands.push_back(scalars_.at(operand));
  const std::string list = fmt::format("{}", fmt::join(operands, ", "));
  switch (scalar->op) {
    case ScalarOp::constant:
      return fmt::format("arith.constant {}{}", literal_text(scalar),
                         scalar->type == Element::i1 ? "" : fmt::format(" : {}", type));
    case ScalarOp::extent: {
      const Parameter& parameter = graph_.parameters[scalar->value / kMaxTensorRank];
      const std::string which =
          define(fmt::format("arith.constant {} : index", scalar->value % kMaxTensorRank));
      return fmt::format("tensor.dim {}, {} : {}", name(parameter), which, parameter.type.text());
    }
    case ScalarOp::index: return fmt::format("linalg.index {} : index", scalar->value);
    case ScalarOp::extract:
      return fmt::format("tensor.extract {}[{}] : {}", name(scalar->tensor), list,
                         type_of(scalar->tensor).text());
    default: break;
  }
  const ScalarOpInfo& info = info_of(scalar->op);
  const std::string_view from = name_of(scalar->operands[0]->type);
  if (info.signature == Signature::cast)
    return fmt::format("{} {} : {} to {}", full_name(info.op), list, from, type);
  if (info.signature == Signature::power)
    return fmt::format("{} {} : {}, {}", full_name(info.op), list, type, name_of(scalar->operands[1]->type));
  if (info.signature != Signature::comparison)
    return fmt::format("{} {} : {}", full_name(info.op), list, type);
  return fmt::format("{} {}, {} : {}", full_name(info.op), predicate_names(scalar->op)[scalar->value], list,
                     from);
}

std::string ValueWriter::name(Scalar scalar) {
  for (const Scalar next : post_order({&scalar, 1}, [this](Scalar s) { return scalars_.contains(s); })) {
    scalars_[next] = define(operation_text(next));
  }
  return scalars_.at(scalar);
}

std::string ValueWriter::mixed_list(const Shape& sizes) {
  std::vector<std::string> entries;
  for (const Scalar size : sizes)
    entries.push_back(size->is_constant() ? std::to_string(size->value) : name(size));
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

std::string ValueWriter::dynamic_sizes(const Shape& shape) {
  std::vector<std::string> entries;
  for (const Scalar size : shape) {
    if (!size->is_constant()) entries.push_back(name(size));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

std::string ValueWriter::region(const std::vector<Scalar>& arguments, const std::vector<Scalar>& bodies,
                                std::string_view ending_format) {
  // What does not vary is written outside, where later operations can use it too.
  const std::vector<Scalar> inside = post_order(bodies, std::not_fn(&ScalarNode::varies));
  for (const Scalar body : bodies) {
    if (!body->varies()) name(body);
  }
  for (const Scalar scalar : inside) {
    for (const Scalar operand : scalar->operands) {
      if (!operand->varies()) name(operand);
    }
  }
  std::string outer_text = std::exchange(text_, "{\n");
  std::vector<std::string> declarations;
  for (const Scalar argument : arguments) {
    scalars_[argument] = fresh_name({});
    declarations.push_back(fmt::format("{}: {}", scalars_[argument], name_of(argument->type)));
  }
  line(fmt::format("^bb0({}):", fmt::join(declarations, ", ")));
  ++indent_;
  std::vector<std::string> names;
  names.reserve(bodies.size());
  for (const Scalar body : bodies) names.push_back(name(body));
  line(fmt::format(fmt::runtime(ending_format), fmt::format("{}", fmt::join(names, ", "))));
  --indent_;
  for (const Scalar scalar : inside) scalars_.erase(scalar);
  for (const Scalar argument : arguments) scalars_.erase(argument);
  text_.append(2 * indent_, ' ').append("}");
  return std::exchange(text_, std::move(outer_text));
}

}  // namespace tilewright::gen::mlir
