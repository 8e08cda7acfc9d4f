// Reads one function, in MLIR's custom form, its generic form, or a mixture.
#pragma once

#include "program/text/outline.h"

namespace tilewright::gen {

// Refuses any operation that is not supported, by name.
Function parse_function(const Outline& file, const FunctionEntry& entry);

// The state of that parse. parser.cpp has functions, regions and the generic form; custom_forms.cpp the rest.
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
  void generic_form(Operation& op);
  void group_generic_operands(Operation& op, std::vector<Use> operands);

  void custom_form(Operation& op);
  void scalar_form(Operation& op);
  void affine_form(Operation& op);
  void structured_form(Operation& op);
  void pack_form(Operation& op);
  void pad_form(Operation& op);
  void slice_form(Operation& op);
  void reshape_form(Operation& op);
  void small_form(Operation& op);

  Use use();
  // None or more, with commas and no brackets.
  std::vector<Use> uses();
  std::vector<Use> uses_in(std::string_view open, std::string_view close);
  // `%a, %b : type, type`
  std::vector<Use> typed_uses();
  // `[1, %a]`
  std::vector<Use> mixed_list();
  WrittenType type();
  // `: (types) -> types`
  void function_type(std::vector<Use>& operands, Operation& op);
  // `{attributes} : source-type JOINT result-type`
  void conversion_types(Operation& op, std::string_view joint);
  // Records the value that is next as the attribute `key`, and skips it.
  void positional_attribute(Operation& op, std::string_view key);
  // `key = value`, if `key` is next.
  bool accept_keyword_attribute(Operation& op, std::string_view key);

  const Outline& file_;
  Scanner in_;
  int depth_ = 0;
  std::size_t operations_ = 0;
};

}  // namespace tilewright::gen
