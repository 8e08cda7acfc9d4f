#include "program/mlir/text/outline.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/limits.h"

namespace tilewright::gen::mlir {
namespace {

// Whether `word` can only be the start of another top-level item.
bool starts_item(std::string_view word) {
  return word == "module" || word.find('.') != std::string_view::npos;
}

// Skips the rest of a top-level operation that we do not know, such as a global or a transform sequence.
// Its syntax is its own, so it is taken to end where a line starts with something that begins an item.
void skip_unknown_item(Scanner& in, Offset start) {
  const std::string_view text = in.source().contents();
  Offset previous = start;
  while (!in.at_end() && in.peek() != '}' && !in.next_is("{-#")) {
    const char c = in.peek();
    const std::size_t last = text.find_last_not_of(" \t", in.here() - 1);
    const bool starts_line = previous != in.here() && text[last] == '\n';
    if (starts_line && (starts_item(in.peek_word()) || c == '#' || c == '!' || c == '"' || c == '%')) return;
    previous = in.here();
    if (c == '"') {
      in.string();
    } else if (c == '(' || c == '[' || c == '{') {
      in.skip_brackets();
    } else if (!in.peek_word().empty()) {
      in.word();
    } else {
      in.expect({&c, 1});
    }
  }
}

}  // namespace

void accept_attributes(Scanner& in, Attributes& attributes) {
  if (in.peek() != '{' || in.next_is("{-#")) return;
  in.list("{", "}", [&] {
    const Offset at = in.here();
    const std::string_view key = in.key();
    const bool has_value = in.accept("=");
    attributes[key] = has_value ? in.here() : at;
    if (has_value) in.skip_term();
  });
}

void accept_properties(Scanner& in, Attributes& attributes) {
  if (!in.accept("<")) return;
  accept_attributes(in, attributes);
  in.expect(">");
}

Outline::Outline(const Source& source) : source_(source) {
  Scanner in(source, 0);
  read_items(in, 0, 0);
  if (!in.at_end()) in.fail("this brace closes nothing");
  for (std::size_t i = 0; i < functions_.size(); ++i) functions_by_name_.emplace(functions_[i].name, i);
}

void Outline::read_items(Scanner& in, int module, int depth) {
  while (!in.at_end() && in.peek() != '}') {
    const Offset at = in.here();
    const char c = in.peek();
    if (in.accept("{-#")) {
      read_metadata(in, 0);
      in.expect("#-}");
    } else if (c == '#' || c == '!') {
      const std::size_t length = in.name_after(c).size() + 1;
      in.expect("=");
      aliases_[source_.contents().substr(at, length)].push_back(in.here());
      in.skip_term();
    } else if (c == '"') {
      read_generic_item(in, module, depth);
    } else if (in.accept_word("module") || in.accept_word("builtin.module")) {
      if (in.peek() == '@') in.name_after('@');
      if (in.accept_word("attributes")) in.skip_brackets();
      read_module_body(in, depth);
    } else if (in.accept_word("func.func")) {
      read_function(in, at, module);
    } else if (c == '%' || starts_item(in.peek_word())) {
      skip_unknown_item(in, at);
    } else {
      in.fail_expecting("'func.func', 'module' or an alias");
    }
    in.skip_location();
  }
}

void Outline::read_module_body(Scanner& in, int depth) {
  if (depth == kMaxNesting) in.fail(fmt::format("modules may be nested at most {} deep", kMaxNesting));
  in.expect("{");
  if (in.peek() == '^') {
    in.name_after('^');
    in.expect(":");
  }
  read_items(in, ++modules_, depth + 1);
  in.expect("}");
}

void Outline::read_generic_item(Scanner& in, int module, int depth) {
  FunctionEntry function{.name = {}, .at = in.here(), .module = module};
  const std::string_view name = in.string();
  in.skip_brackets();
  Attributes attributes;
  accept_properties(in, attributes);
  if (in.peek() == '(' && name == "builtin.module") {
    in.list("(", ")", [&] { read_module_body(in, depth); });
  } else if (in.peek() == '(') {
    Scanner region = in;
    function.has_body = region.accept("(") && region.accept("{") && !region.accept("}");
    in.skip_brackets();
  }
  accept_attributes(in, attributes);
  in.expect(":");
  in.skip_term();
  if (name != "func.func") return;
  if (!attributes.contains("sym_name")) source_.fail(function.at, "this function has no sym_name");
  function.name = resolve(attributes["sym_name"]).string();
  function.is_public =
      !attributes.contains("sym_visibility") || resolve(attributes["sym_visibility"]).string() == "public";
  function.end = in.here();
  functions_.push_back(function);
}

void Outline::read_function(Scanner& in, Offset at, int module) {
  FunctionEntry function{.name = {}, .at = at, .module = module};
  if (in.peek() != '@') function.is_public = in.word() == "public";
  function.name = in.name_after('@');
  if (in.peek() != '(') in.fail_expecting("'('");
  in.skip_brackets();
  if (in.accept("->")) in.skip_term();
  if (in.accept_word("attributes")) in.skip_brackets();
  function.has_body = in.peek() == '{' && !in.next_is("{-#");
  if (function.has_body) in.skip_brackets();
  function.end = in.here();
  functions_.push_back(function);
}

// Metadata is nested dictionaries, whose leaves are strings.
void Outline::read_metadata(Scanner& in, int depth) {
  if (depth == kMaxNesting) in.fail("this metadata is nested too deeply");
  if (in.peek() == '}' || in.peek() == '#') return;
  do {
    const std::string_view key = in.key();
    in.expect(":");
    if (in.accept("{")) {
      read_metadata(in, depth + 1);
      in.expect("}");
    } else {
      resources_[key] = in.here();
      in.skip_term();
    }
  } while (in.accept(","));
}

const FunctionEntry& Outline::entry_point(std::string_view name) const {
  std::vector<const FunctionEntry*> found;
  for (const FunctionEntry& function : functions_) {
    if (function.has_body && (name.empty() ? function.is_public : function.name == name))
      found.push_back(&function);
  }
  if (found.size() == 1) return *found[0];
  if (found.empty()) {
    constexpr int kMostListed = 8;
    std::string message = name.empty() ? "there is no public function; name one with --function"
                                       : fmt::format("there is no function @{} with a body", name);
    int listed = 0;
    for (const FunctionEntry& function : functions_) {
      if (!function.has_body || listed > kMostListed) continue;
      message += listed == kMostListed
                     ? " and more"
                     : fmt::format("{} @{}", listed == 0 ? ". The file has" : ",", function.name);
      ++listed;
    }
    source_.fail(functions_.empty() ? 0 : functions_.front().at, message);
  }
  source_.fail(found[1]->at, name.empty()
                                 ? fmt::format("both @{} and @{} are public; choose one with --function",
                                               found[0]->name, found[1]->name)
                                 : fmt::format("@{} is defined twice", name));
}

const FunctionEntry& Outline::callee(std::string_view name, const FunctionEntry& caller, Offset at) const {
  const FunctionEntry* found = nullptr;
  for (auto [next, end] = functions_by_name_.equal_range(name); next != end; ++next) {
    const FunctionEntry& function = functions_[next->second];
    if (function.module != caller.module || !function.has_body) continue;
    if (found) source_.fail(function.at, fmt::format("@{} is defined twice", name));
    found = &function;
  }
  if (!found) source_.fail(at, fmt::format("@{} has no body in this module, so it cannot be called", name));
  return *found;
}

Scanner Outline::resolve(Offset at) const {
  for (int depth = 0; depth < kMaxNesting; ++depth) {
    Scanner in(source_, at);
    const char sigil = in.peek();
    if (sigil != '#' && sigil != '!') return in;
    const Offset start = in.here();
    const std::string_view name = source_.contents().substr(start, in.name_after(sigil).size() + 1);
    // With a dot, the name is a dialect's own attribute or type.
    if (name.find('.') != std::string_view::npos) return {source_, start};
    const auto found = aliases_.find(name);
    if (found == aliases_.end()) source_.fail(start, fmt::format("the alias {} is not defined", name));
    const auto after = std::ranges::lower_bound(found->second, start);
    at = after == found->second.begin() ? *after : *(after - 1);
  }
  source_.fail(at, "this alias stands for itself, or for too long a chain of others");
}

Scanner Outline::resource(std::string_view name, Offset at) const {
  const auto found = resources_.find(name);
  if (found == resources_.end())
    source_.fail(at, fmt::format("the file holds no data for dense_resource<{}>", name));
  return {source_, found->second};
}

}  // namespace tilewright::gen::mlir
