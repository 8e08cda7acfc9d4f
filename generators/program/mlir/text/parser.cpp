#include "program/mlir/text/parser.h"

#include <fmt/core.h>

#include <limits>

#include "program/limits.h"
#include "program/mlir/text/attributes.h"
#include "program/mlir/text/operations.h"

namespace tilewright::gen::mlir {
namespace {

// Hands out the operands of a generic operation in order.
class OperandQueue {
 public:
  OperandQueue(const Outline& file, const Operation& op, std::vector<Use> operands)
      : file_(file), op_(op), operands_(std::move(operands)) {}

  std::int64_t left() const { return std::ssize(operands_) - next_; }

  std::vector<Use> take(std::int64_t count) {
    if (count < 0 || count > left())
      file_.source().fail(op_.at, fmt::format("{} has too few operands", op_.name));
    next_ += count;
    return {operands_.begin() + next_ - count, operands_.begin() + next_};
  }

  // The attribute's integers, with an operand in place of each that is marked dynamic.
  std::vector<Use> mixed(std::string_view key) {
    const std::optional<Offset> at = op_.attribute(key);
    if (!at) file_.source().fail(op_.at, fmt::format("{} needs the attribute {}", op_.name, key));
    std::vector<Use> list;
    for (const std::int64_t value : read_integers(file_, *at)) {
      list.push_back(value == std::numeric_limits<std::int64_t>::min() ? take(1)[0] : Use{*at, {}, value});
    }
    return list;
  }

  // The size of operand group `number`, or `otherwise` if the operation does not say.
  std::int64_t segment(std::size_t number, std::int64_t otherwise) const {
    for (const std::string_view key : {"operandSegmentSizes", "operand_segment_sizes"}) {
      if (const std::optional<Offset> at = op_.attribute(key)) {
        const std::vector<std::int64_t> sizes = read_integers(file_, *at);
        if (number < sizes.size()) return sizes[number];
      }
    }
    return otherwise;
  }

 private:
  const Outline& file_;
  const Operation& op_;
  std::vector<Use> operands_;
  std::int64_t next_ = 0;
};

}  // namespace

Function parse_function(const Outline& file, const FunctionEntry& entry) {
  return Parser(file, entry.at).function(entry.name);
}

Function Parser::function(std::string_view name) {
  Function function{in_.here(), name, {}, {}};
  in_.peek() == '"' ? generic_function(function) : custom_function(function);
  return function;
}

void Parser::custom_function(Function& function) {
  while (in_.peek() != '@') in_.word();
  in_.name_after('@');
  in_.list("(", ")", [&] { function.body.arguments.push_back(block_argument()); });
  if (in_.accept("->")) function.result_types = read_result_types(file_, in_);
  if (in_.accept_word("attributes")) accept_attributes(in_, function.attributes);
  region(function.body);
}

void Parser::generic_function(Function& function) {
  in_.string();
  in_.skip_brackets();
  Attributes& attributes = function.attributes;
  accept_properties(in_, attributes);
  in_.expect("(");
  region(function.body);
  in_.expect(")");
  accept_attributes(in_, attributes);
  if (!attributes.contains("function_type"))
    file_.source().fail(function.at, "this function has no function_type");
  Scanner signature = file_.resolve(attributes["function_type"]);
  signature.skip_brackets();
  signature.expect("->");
  function.result_types = read_result_types(file_, signature);
  if (!attributes.contains("arg_attrs")) return;
  const std::vector<Offset> entries = read_array(file_, attributes["arg_attrs"]);
  for (std::size_t i = 0; i < std::min(entries.size(), function.body.arguments.size()); ++i) {
    Scanner entry = file_.resolve(entries[i]);
    accept_attributes(entry, function.body.arguments[i].attributes);
  }
}

BlockArgument Parser::block_argument() {
  BlockArgument argument;
  argument.definition = {in_.here(), in_.name_after('%')};
  in_.expect(":");
  argument.type = type();
  accept_attributes(in_, argument.attributes);
  in_.skip_location();
  return argument;
}

void Parser::region(Block& block) {
  if (++depth_ > kMaxNesting) in_.fail(fmt::format("regions may be nested at most {} deep", kMaxNesting));
  in_.expect("{");
  if (in_.peek() == '^') {
    in_.name_after('^');
    if (in_.peek() == '(') in_.list("(", ")", [&] { block.arguments.push_back(block_argument()); });
    in_.expect(":");
  }
  while (!in_.accept("}")) {
    if (in_.peek() == '^') in_.fail("a region with several blocks is not supported");
    block.operations.push_back(operation());
  }
  --depth_;
}

Operation Parser::operation() {
  if (++operations_ > kMaxOperations)
    in_.fail(fmt::format("a program may have at most {} operations", kMaxOperations));
  Operation op;
  if (in_.peek() == '%') {
    do {
      op.results.push_back({in_.here(), in_.name_after('%')});
      if (in_.accept(":")) op.results.back().count = in_.extent();
    } while (in_.accept(","));
    in_.expect("=");
  }
  const bool is_generic = in_.peek() == '"';
  operation_name(op);
  is_generic ? generic_syntax(op) : custom_syntax(op);
  in_.skip_location();
  return op;
}

void Parser::operation_name(Operation& op) {
  op.at = in_.here();
  if (in_.peek() != '"' && in_.peek_word().empty()) in_.fail_expecting("an operation");
  op.name = in_.key();
  if (op.name == "return") op.name = "func.return";
  if (op.name == "call") op.name = "func.call";
  const std::optional<Family> family = family_of(op.name);
  if (!family) file_.source().fail(op.at, fmt::format("the operation '{}' is not supported", op.name));
  op.family = *family;
}

void Parser::generic_syntax(Operation& op) {
  std::vector<Use> operands = uses_in("(", ")");
  accept_properties(in_, op.attributes);
  if (in_.accept("(")) {
    // A named linalg operation shows its region in this syntax, but its name says all that the region does.
    const bool is_implied = op.family == Family::structured && !has_own_region(op.name);
    is_implied ? in_.skip_brackets() : region(op.region.emplace());
    in_.expect(")");
  }
  accept_attributes(in_, op.attributes);
  function_type(operands, op);
  group_generic_operands(op, std::move(operands));
}

void Parser::group_generic_operands(Operation& op, std::vector<Use> operands) {
  OperandQueue queue(file_, op, std::move(operands));
  // The initializers of a braced list are evaluated in order.
  switch (op.family) {
    case Family::structured:
      op.groups = {
          queue.take(queue.segment(0, op.name == "linalg.reduce" ? queue.left() / 2 : queue.left() - 1)),
          queue.take(queue.left())};
      break;
    case Family::pack:
      op.groups = {queue.take(1), queue.take(1), queue.take(queue.segment(2, 0)),
                   queue.mixed("static_inner_tiles")};
      break;
    case Family::pad:
      op.groups = {queue.take(1), queue.mixed("static_low"), queue.mixed("static_high")};
      break;
    case Family::slice:
      op.groups = {queue.take(op.name == "tensor.insert_slice" ? 2 : 1), queue.mixed("static_offsets"),
                   queue.mixed("static_sizes"), queue.mixed("static_strides")};
      break;
    case Family::reshape:
      op.groups = {queue.take(1)};
      if (op.attribute("static_output_shape")) op.groups.push_back(queue.mixed("static_output_shape"));
      break;
    default: op.groups = {queue.take(queue.left())};
  }
  if (queue.left() > 0) file_.source().fail(op.at, fmt::format("{} has too many operands", op.name));
}

Use Parser::use() {
  Use result{in_.here(), in_.name_after('%')};
  // `%pair#1` has no space in it, which tells it from a value that an alias follows.
  if (in_.here() == result.at + 1 + result.name.size() && in_.accept("#")) result.number = in_.extent();
  return result;
}

std::vector<Use> Parser::uses() {
  std::vector<Use> result;
  if (in_.peek() != '%') return result;
  do {
    result.push_back(use());
  } while (in_.accept(","));
  return result;
}

std::vector<Use> Parser::uses_in(std::string_view open, std::string_view close) {
  in_.expect(open);
  std::vector<Use> result = uses();
  in_.expect(close);
  return result;
}

std::vector<Use> Parser::typed_uses() {
  std::vector<Use> result = uses();
  for (Use& operand : result) {
    in_.expect(&operand == result.data() ? ":" : ",");
    operand.type = type();
  }
  return result;
}

std::vector<Use> Parser::mixed_list() {
  std::vector<Use> result;
  in_.list("[", "]",
           [&] { result.push_back(in_.peek() == '%' ? use() : Use{in_.here(), {}, in_.integer()}); });
  return result;
}

StaticType Parser::type() { return read_type(file_, in_); }

void Parser::function_type(std::vector<Use>& operands, Operation& op) {
  in_.expect(":");
  if (in_.peek() != '(') in_.fail_expecting("'('");
  const Offset at = in_.here();
  const std::vector<StaticType> types = read_result_types(file_, in_);
  if (types.size() != operands.size()) {
    file_.source().fail(at, fmt::format("there are {} operands but {} types", operands.size(), types.size()));
  }
  for (std::size_t i = 0; i < types.size(); ++i) operands[i].type = types[i];
  in_.expect("->");
  op.result_types = read_result_types(file_, in_);
}

}  // namespace tilewright::gen::mlir
