// The custom syntax of each family of operations. syntax.h lists the operand groups that each one fills.
#include <algorithm>

#include "program/limits.h"
#include "program/mlir/text/attributes.h"
#include "program/mlir/text/formulas.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/parser.h"

namespace tilewright::gen::mlir {

void Parser::positional_attribute(Operation& op, std::string_view key) {
  op.attributes[key] = in_.here();
  in_.skip_untyped_term();
}

void Parser::bracketed_attribute(Operation& op, std::string_view key) {
  in_.expect_word(key);
  in_.expect("(");
  positional_attribute(op, key);
  in_.expect(")");
}

bool Parser::accept_keyword_attribute(Operation& op, std::string_view key) {
  if (!in_.accept_word(key)) return false;
  in_.expect("=");
  positional_attribute(op, key);
  return true;
}

void Parser::conversion_types(Operation& op, std::string_view joint) {
  accept_attributes(in_, op.attributes);
  in_.expect(":");
  op.groups[0][0].type = type();
  joint == "->" ? in_.expect(joint) : in_.expect_word(joint);
  op.result_types = {type()};
}

void Parser::custom_syntax(Operation& op) {
  switch (op.family) {
    case Family::scalar: return scalar_syntax(op);
    case Family::affine: return affine_syntax(op);
    case Family::structured:
      return op.name == "linalg.map" || op.name == "linalg.reduce" ? payload_syntax(op)
                                                                   : structured_syntax(op);
    case Family::pack: return pack_syntax(op);
    case Family::pad: return pad_syntax(op);
    case Family::slice: return slice_syntax(op);
    case Family::reshape: return reshape_syntax(op);
    default: return small_syntax(op);
  }
}

void Parser::scalar_syntax(Operation& op) {
  const std::optional<ScalarOp> kind = scalar_op_named(op.name);
  const Signature signature = kind ? info_of(*kind).signature : Signature::floats;
  if (signature == Signature::comparison) {
    positional_attribute(op, "predicate");
    in_.expect(",");
  }
  if (in_.peek() != '%') in_.fail_expecting("an operand");
  op.groups = {uses()};
  // Flags such as fastmath<fast> and overflow<nsw> only permit things. A rounding mode demands one.
  while (!in_.peek_word().empty()) {
    const std::string_view flag = in_.peek_word();
    const bool permits = flag == "fastmath" || flag == "overflow" || flag == "exact" || flag == "nneg";
    positional_attribute(op, permits ? flag : "roundingmode");
  }
  if (signature == Signature::cast) return conversion_types(op, "to");
  accept_attributes(in_, op.attributes);
  in_.expect(":");
  StaticType written = type();
  if (signature == Signature::select && in_.accept(",")) written = type();
  for (Use& operand : op.groups[0]) operand.type = written;
  if (signature == Signature::select) op.groups[0][0].type.reset();
  if (signature == Signature::power) {
    in_.expect(",");
    op.groups[0].back().type = type();
  }
  if (kind ? signature == Signature::comparison : formula_named(op.name)->gives_truth)
    written.element = Element::i1;
  op.result_types = {written};
}

void Parser::affine_syntax(Operation& op) {
  positional_attribute(op, "map");
  op.groups = {uses_in("(", ")")};
  if (in_.peek() == '[') {
    for (const Use& symbol : uses_in("[", "]")) op.groups[0].push_back(symbol);
  }
  accept_attributes(in_, op.attributes);
  op.result_types = {StaticType{}};
}

void Parser::ins_and_outs(Operation& op) {
  for (const std::string_view keyword : {"ins", "outs"}) {
    op.groups.emplace_back();
    if (!in_.accept_word(keyword)) continue;
    in_.expect("(");
    op.groups.back() = typed_uses();
    in_.expect(")");
  }
}

void Parser::payload_syntax(Operation& op) {
  std::optional<Operation> payload;
  if (in_.accept("{")) {
    operation_name(payload.emplace());
    accept_attributes(in_, payload->attributes);
    in_.expect("}");
  }
  ins_and_outs(op);
  if (op.name == "linalg.reduce" && !accept_keyword_attribute(op, "dimensions"))
    in_.fail_expecting("'dimensions'");
  accept_attributes(in_, op.attributes);
  for (const Use& out : op.groups[1]) op.result_types.push_back(*out.type);
  Block& body = op.region.emplace();
  if (payload) return spell_out(op, std::move(*payload));
  in_.list("(", ")", [&] { body.arguments.push_back(block_argument()); });
  region(body);
}

void Parser::spell_out(Operation& op, Operation payload) {
  if (op.groups[0].size() >= kMaxMapInputs || op.groups[1].size() != 1) return;  // which the importer refuses
  // No value of the text has only spaces for a name.
  static const std::string kSpaces(kMaxMapInputs + 1, ' ');
  const auto name = [](std::size_t number) { return std::string_view(kSpaces).substr(number); };
  const bool reduces = op.name == "linalg.reduce";
  std::vector<Use> operands = op.groups[0];
  if (reduces) operands.push_back(op.groups[1][0]);
  std::vector<Use> elements;
  for (const Use& input : operands) {
    elements.push_back({input.at, name(1 + elements.size())});
    op.region->arguments.push_back({{input.at, elements.back().name}, {input.type->element, false, {}}});
  }
  // The accumulator is the region's last argument, but the payload's first operand.
  if (reduces) std::ranges::rotate(elements, elements.end() - 1);
  payload.results = {{payload.at, name(0)}};
  payload.result_types = {{op.result_types[0].element, false, {}}};
  group_generic_operands(payload, std::move(elements));
  Operation yield;
  yield.at = payload.at;
  yield.name = "linalg.yield";
  yield.family = Family::terminator;
  yield.groups = {{{payload.at, name(0)}}};
  op.region->operations = {std::move(payload), std::move(yield)};
}

void Parser::structured_syntax(Operation& op) {
  const auto accept_all_attributes = [&] {
    do {
      accept_properties(in_, op.attributes);
      accept_attributes(in_, op.attributes);
    } while (accept_keyword_attribute(op, "indexing_maps") || accept_keyword_attribute(op, "kind") ||
             accept_keyword_attribute(op, "permutation") || accept_keyword_attribute(op, "dimensions"));
  };
  const bool is_generic = op.name == "linalg.generic";
  if (is_generic && in_.peek() == '#') {
    Scanner traits = file_.resolve(in_.here());
    accept_attributes(traits, op.attributes);
    in_.name_after('#');
  }
  // Since MLIR 24 the kind stands alone, as in <add>. Properties start with <{.
  if (Scanner ahead = in_; op.name == "linalg.elementwise" && ahead.accept("<") && ahead.peek() != '{') {
    op.attributes["kind"] = in_.here();
    in_.skip_brackets();
  }
  accept_all_attributes();
  if (op.name == "linalg.softmax") bracketed_attribute(op, "dimension");
  ins_and_outs(op);
  if (!is_generic) {
    accept_all_attributes();
  } else {
    if (in_.accept_word("attrs")) {
      in_.expect("=");
      accept_attributes(in_, op.attributes);
    }
    region(op.region.emplace());
  }
  if (in_.accept("->")) {
    op.result_types = read_result_types(file_, in_);
    while (in_.accept(",")) op.result_types.push_back(type());
  } else if (op.name == "linalg.transpose" || op.name == "linalg.broadcast") {
    for (const Use& out : op.groups[1]) op.result_types.push_back(*out.type);
  }
  // MLIR 20 printed these last.
  accept_keyword_attribute(op, "indexing_maps");
}

void Parser::pack_syntax(Operation& op) {
  op.groups = {{use()}, {}, {}, {}};
  accept_attributes(in_, op.attributes);
  if (in_.accept_word("padding_value")) {
    in_.expect("(");
    op.groups[2] = typed_uses();
    in_.expect(")");
  }
  accept_keyword_attribute(op, "outer_dims_perm");
  if (!accept_keyword_attribute(op, "inner_dims_pos")) in_.fail_expecting("'inner_dims_pos'");
  in_.expect_word("inner_tiles");
  in_.expect("=");
  op.groups[3] = mixed_list();
  in_.expect_word("into");
  op.groups[1] = {use()};
  conversion_types(op, "->");
  op.groups[1][0].type = op.result_types[0];
}

void Parser::pad_syntax(Operation& op) {
  op.groups = {{use()}};
  if (in_.peek_word() == "nofold") positional_attribute(op, "nofold");
  for (const std::string_view side : {"low", "high"}) {
    in_.expect_word(side);
    op.groups.push_back(mixed_list());
  }
  region(op.region.emplace());
  conversion_types(op, "to");
}

void Parser::slice_syntax(Operation& op) {
  const bool inserts = op.name == "tensor.insert_slice";
  op.groups = {{use()}};
  if (inserts) {
    in_.expect_word("into");
    op.groups[0].push_back(use());
  }
  for (int list = 0; list < 3; ++list) op.groups.push_back(mixed_list());
  conversion_types(op, inserts ? "into" : "to");
  if (inserts) op.groups[0][1].type = op.result_types[0];
}

void Parser::reshape_syntax(Operation& op) {
  op.groups = {{use()}};
  positional_attribute(op, "reassociation");
  if (in_.accept_word("output_shape")) op.groups.push_back(mixed_list());
  conversion_types(op, "into");
}

void Parser::small_syntax(Operation& op) {
  op.groups = {{}};
  std::vector<Use>& operands = op.groups[0];
  const auto trailing_type = [&] {
    accept_attributes(in_, op.attributes);
    in_.expect(":");
    return type();
  };
  // The brace after tensor.generate opens its region.
  if (op.family != Family::generate) accept_attributes(in_, op.attributes);
  switch (op.family) {
    case Family::constant:
      op.attributes["value"] = in_.here();
      in_.skip_term();
      break;
    case Family::call:
      positional_attribute(op, "callee");
      operands = uses_in("(", ")");
      accept_attributes(in_, op.attributes);
      function_type(operands, op);
      break;
    case Family::terminator: operands = typed_uses(); break;
    case Family::assertion:
      operands = {use()};
      in_.expect(",");
      positional_attribute(op, "msg");
      accept_attributes(in_, op.attributes);
      break;
    case Family::index:
      positional_attribute(op, "dim");
      op.result_types = {trailing_type()};
      break;
    case Family::empty:
      operands = uses_in("(", ")");
      op.result_types = {trailing_type()};
      break;
    case Family::generate:
      operands = uses();
      region(op.region.emplace());
      op.result_types = {trailing_type()};
      break;
    case Family::dim:
      operands = {use()};
      in_.expect(",");
      operands.push_back(use());
      operands[0].type = trailing_type();
      op.result_types = {StaticType{}};
      break;
    case Family::extract:
      operands = {use()};
      for (const Use& index : uses_in("[", "]")) operands.push_back(index);
      operands[0].type = trailing_type();
      op.result_types = {{operands[0].type->element, false, {}}};
      break;
    case Family::to_shape:
      operands = {use()};
      for (const Use& shape : uses_in("(", ")")) operands.push_back(shape);
      accept_attributes(in_, op.attributes);
      function_type(operands, op);
      break;
    case Family::concat:
      bracketed_attribute(op, "dim");
      operands = uses();
      accept_attributes(in_, op.attributes);
      function_type(operands, op);
      break;
    case Family::elements:
      operands = uses();
      op.result_types = {trailing_type()};
      break;
    case Family::splat:
    case Family::insert:
      operands = {use()};
      if (op.family == Family::insert) {
        in_.expect_word("into");
        operands.push_back(use());
      }
      if (in_.peek() == '[') {
        for (const Use& index : uses_in("[", "]")) operands.push_back(index);
      }
      op.result_types = {trailing_type()};
      break;
    default: operands = {use()}; conversion_types(op, "to");
  }
}

}  // namespace tilewright::gen::mlir
