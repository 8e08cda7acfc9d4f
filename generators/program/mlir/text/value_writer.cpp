#include "program/mlir/text/value_writer.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "program/limits.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/printer.h"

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
  for (const Parameter& parameter : graph.parameters) taken_.insert("%" + parameter.name);
  for (const Parameter& parameter : graph.parameters) {
    // In MLIR, a name that starts with a digit has only digits.
    const std::size_t digits = parameter.name.find_first_not_of("0123456789");
    const std::string name =
        digits == 0 || digits == std::string::npos ? "%" + parameter.name : fresh_name("");
    (parameter.value.tensor ? tensors_[parameter.value.tensor] : scalars_[parameter.value.scalar]) = name;
  }
}

const std::string& ValueWriter::name(const Parameter& parameter) const {
  return parameter.value.tensor ? name(parameter.value.tensor) : scalars_.at(parameter.value.scalar);
}

void ValueWriter::line(std::string_view text) { text_.append(2 * indent_, ' ').append(text).append("\n"); }

std::string ValueWriter::fresh_name(std::string_view preferred) {
  // Numbers would clash with those given out here, and say nothing.
  const bool is_word = !preferred.empty() && (preferred[0] < '0' || preferred[0] > '9');
  std::string name = is_word ? fmt::format("%{}", preferred) : fmt::format("%{}", next_number_++);
  while (!taken_.insert(name).second) name = fmt::format("%{}", next_number_++);
  return name;
}

std::string ValueWriter::define(std::string_view operation, std::string_view preferred_name) {
  std::string name = fresh_name(preferred_name);
  line(fmt::format("{} = {}", name, operation));
  return name;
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

std::string ValueWriter::region(const std::vector<Scalar>& arguments, Scalar body,
                                std::string_view ending_format) {
  // What does not vary is written outside, where later operations can use it too.
  const std::vector<Scalar> inside = post_order({&body, 1}, std::not_fn(&ScalarNode::varies));
  if (!body->varies()) name(body);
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
  line(fmt::format(fmt::runtime(ending_format), name(body)));
  --indent_;
  for (const Scalar scalar : inside) scalars_.erase(scalar);
  for (const Scalar argument : arguments) scalars_.erase(argument);
  text_.append(2 * indent_, ' ').append("}");
  return std::exchange(text_, std::move(outer_text));
}

}  // namespace tilewright::gen::mlir
