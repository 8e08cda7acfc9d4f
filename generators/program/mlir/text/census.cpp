// An unknown operation has a syntax of its own, so no parser can find its end. But its name can be told from
// the tokens around it: it is a word with a dot, or a string before a parenthesis.
#include "program/mlir/text/census.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "program/mlir/text/operations.h"

namespace tilewright::gen::mlir {
namespace {

class Census {
 public:
  Census(const Outline& file, const FunctionEntry& entry) : file_(file) {
    for (const FunctionEntry& function : file.entries()) {
      if (function.module == entry.module && function.has_body && &function != &entry)
        unreached_.emplace(function.name, &function);
    }
    reached_ = {&entry};
    // The list grows as calls are found.
    for (std::size_t i = 0; i < reached_.size(); ++i) scan(*reached_[i]);  // NOLINT(modernize-loop-convert)
  }

  std::string notes() const { return is_torch_ ? lowering_advice() : listing(); }

 private:
  struct Tally {
    std::string_view name;
    Offset first;
    std::string_view result;  // of the first, with its %, if it has one
    std::size_t count = 0;
  };

  // Moves past the next token, and returns it. A number comes one character at a time.
  std::string_view next_token(Scanner& in) const {
    const std::string_view rest = file_.source().contents().substr(in.here());
    std::size_t length = 1;
    if (rest[0] == '"') return rest.substr(0, in.string().size() + 2);
    if (!in.peek_word().empty()) return in.word();
    if (std::string_view("%@#!^").find(rest[0]) != std::string_view::npos)
      length = std::find_if_not(rest.begin() + 1, rest.end(), in_name) - rest.begin();
    in.expect(rest.substr(0, length));
    return rest.substr(0, length);
  }

  void scan(const FunctionEntry& function) {
    Scanner in(file_.source(), function.at);
    std::string_view before = next_token(in);
    std::string_view before_that;
    std::string_view value;  // the last that was named
    while (in.here() < function.end) {
      const Offset at = in.here();
      const std::string_view token = next_token(in);
      const bool is_string = token[0] == '"';
      const std::string_view text = is_string ? token.substr(1, token.size() - 2) : token;
      if (token == "loc" && in.peek() == '(') in.skip_brackets();
      if (token[0] == '%' && !(before == "," && before_that.starts_with('%'))) value = token;
      if (token[0] == '@' || before == "@") reach(is_string ? text : token.substr(1));
      is_torch_ |= token.starts_with("!torch.");
      has_onnx_ |= before == "torch.operator" && text.starts_with("onnx.");
      // An attribute's name may have a dot too. One that has no value looks like the operation in
      // `linalg.map { math.exp }`.
      const bool is_payload =
          before == "{" && (before_that == "linalg.map" || before_that == "linalg.reduce");
      const bool is_flag = (before == "{" || before == ",") && (in.peek() == ',' || in.peek() == '}');
      const bool is_operation = is_string ? in.peek() == '(' && before != "torch.operator" && before != "@"
                                          : is_payload || (!is_flag && before != "<" && in.peek() != '=');
      if (is_operation && is_word(text) && text.find('.') != std::string_view::npos && !family_of(text))
        count({text, at, before == "=" ? value : ""});
      before_that = std::exchange(before, token);
    }
  }

  void reach(std::string_view name) {
    if (const auto found = unreached_.extract(name)) reached_.push_back(found.mapped());
  }

  void count(const Tally& found) {
    is_torch_ |= found.name.starts_with("torch.");
    Tally& tally = tallies_.try_emplace(found.name, found).first->second;
    // A function may be scanned after one that comes later in the file.
    if (found.first < tally.first) tally = {found.name, found.first, found.result, tally.count};
    ++tally.count;
  }

  std::string lowering_advice() const {
    return fmt::format(
        "\n{0}: note: this program is in the Torch dialect. Lower it to linalg first:\n"
        "  torch-mlir-opt --pass-pipeline='builtin.module({1},"
        "torch-backend-to-linalg-on-tensors-backend-pipeline)' {0} -o linalg.mlir\n"
        "iree-opt takes the same options. If you have the model as an ONNX file, give tilewright that "
        "instead.",
        file_.source().path(),
        has_onnx_ ? "torch-onnx-to-torch-backend-pipeline" : "torchdynamo-export-to-torch-backend-pipeline");
  }

  std::string listing() const {
    if (tallies_.empty()) return "";
    std::vector<Tally> ordered;
    ordered.reserve(tallies_.size());
    for (const auto& [name, tally] : tallies_) ordered.push_back(tally);
    std::ranges::sort(ordered, {}, &Tally::first);
    std::string text = fmt::format("\n{}: note: these are all the operations that are not supported:",
                                   file_.source().path());
    for (const auto& [name, first, result, count] : ordered) {
      text += fmt::format(
          "\n  {}: {} at {}{}", name, count == 1 ? "once," : fmt::format("{} times, first", count),
          file_.source().position(Location{first}), result.empty() ? "" : fmt::format(" ({})", result));
    }
    return text;
  }

  const Outline& file_;
  std::map<std::string_view, const FunctionEntry*> unreached_;
  std::vector<const FunctionEntry*> reached_;
  std::map<std::string_view, Tally> tallies_;
  bool is_torch_ = false;
  bool has_onnx_ = false;
};

}  // namespace

std::string unsupported_notes(const Outline& file, const FunctionEntry& entry) {
  return Census(file, entry).notes();
}

}  // namespace tilewright::gen::mlir
