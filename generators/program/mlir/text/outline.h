// The top level of an MLIR file: where its functions, aliases and resources are.
//
// Bodies are skipped by their brackets, so what is never reached may be in any dialect.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "program/mlir/text/scanner.h"
#include "program/mlir/text/syntax.h"

namespace tilewright::gen::mlir {

struct FunctionEntry {
  std::string_view name;
  Offset at = 0;
  Offset end = 0;
  int module = 0;  // numbers the module that holds it
  bool is_public = true;
  bool has_body = false;
};

class Outline {
 public:
  explicit Outline(const Source& source);

  const Source& source() const { return source_; }
  const std::vector<FunctionEntry>& entries() const { return functions_; }

  // The function with this name, or with no name the only public one.
  const FunctionEntry& entry_point(std::string_view name) const;
  // The function that a call at `at`, inside `caller`, means.
  const FunctionEntry& callee(std::string_view name, const FunctionEntry& caller, Offset at) const;

  // A scanner at the attribute or type at `at`, or at what it is an alias for.
  Scanner resolve(Offset at) const;
  // A scanner at the string that holds a dense_resource's bytes.
  Scanner resource(std::string_view name, Offset at) const;

 private:
  void read_items(Scanner& in, int module, int depth);
  void read_generic_item(Scanner& in, int module, int depth);
  void read_module_body(Scanner& in, int depth);
  void read_function(Scanner& in, Offset at, int module);
  void read_metadata(Scanner& in, int depth);

  const Source& source_;
  std::vector<FunctionEntry> functions_;
  std::multimap<std::string_view, std::size_t> functions_by_name_;
  // Test files hold several programs, which reuse names. Definitions are in the order of the text.
  std::map<std::string_view, std::vector<Offset>> aliases_;
  std::map<std::string_view, Offset> resources_;
  int modules_ = 0;
};

// Reads `{key = value, ...}` into `attributes`, if one is next.
void accept_attributes(Scanner& in, Attributes& attributes);
// Reads the generic syntax's `<{key = value, ...}>`, if one is next.
void accept_properties(Scanner& in, Attributes& attributes);

}  // namespace tilewright::gen::mlir
