// Reads one function, in MLIR's custom syntax, its generic syntax, or a mixture.
#pragma once

#include "program/mlir/text/outline.h"

namespace tilewright::gen::mlir {

// Refuses any operation that is not supported, by name.
Function parse_function(const Outline& file, const FunctionEntry& entry);

// The state of that parse. parser.cpp has functions, regions and the generic syntax; custom_syntax.cpp the
// rest.
class Parser {
 public:
  Parser(const Outline& file, Offset at) : file_(file), in_(file.source(), at) {}

  Function function(std::string_view name);

 private:
  void custom_function(Function& function);
  void generic_function(Function& function);
  BlockArgument block_argument();
  void region(Block& block);
  Operation operation();
  // Sets its place, its name and its family.
  void operation_name(Operation& op);
  void generic_syntax(Operation& op);
  void group_generic_operands(Operation& op, std::vector<Use> operands);

  void custom_syntax(Operation& op);
  void scalar_syntax(Operation& op);
  void affine_syntax(Operation& op);
  void ins_and_outs(Operation& op);
  void structured_syntax(Operation& op);
  // Of linalg.map and linalg.reduce.
  void payload_syntax(Operation& op);
  // Gives `linalg.map { payload }` or `linalg.reduce { payload }` the region that it is short for.
  void spell_out(Operation& op, Operation payload);
  void pack_syntax(Operation& op);
  void pad_syntax(Operation& op);
  void slice_syntax(Operation& op);
  void reshape_syntax(Operation& op);
  void small_syntax(Operation& op);

  Use use();
  // None or more, with commas and no brackets.
  std::vector<Use> uses();
  std::vector<Use> uses_in(std::string_view open, std::string_view close);
  // `%a, %b : type, type`
  std::vector<Use> typed_uses();
  // `[1, %a]`
  std::vector<Use> mixed_list();
  StaticType type();
  // `: (types) -> types`
  void function_type(std::vector<Use>& operands, Operation& op);
  // `{attributes} : source-type JOINT result-type`
  void conversion_types(Operation& op, std::string_view joint);
  // Records the value that is next as the attribute `key`, and skips it.
  void positional_attribute(Operation& op, std::string_view key);
  // `word(value)`, where the word is also the attribute's key.
  void bracketed_attribute(Operation& op, std::string_view key);
  // `key = value`, if `key` is next.
  bool accept_keyword_attribute(Operation& op, std::string_view key);

  const Outline& file_;
  Scanner in_;
  int depth_ = 0;
  std::size_t operations_ = 0;
};

}  // namespace tilewright::gen::mlir
