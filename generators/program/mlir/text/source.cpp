#include "program/mlir/text/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/limits.h"

namespace tilewright::gen::mlir {

Source::Source(std::string path, std::string text) : path_(std::move(path)), text_(std::move(text)) {
  const auto refuse = [this](std::string_view why) {
    throw InputError(fmt::format("{}: error: {}", path_, why));
  };
  if (text_.size() > kMaxProgramBytes) refuse("a program may be at most 1 GiB");
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))
    refuse("the file is UTF-16; save it as UTF-8");
  if (text_.starts_with("ML\xEFR")) refuse("the file is MLIR bytecode; convert it to text with mlir-opt");
  if (text_.starts_with("\xEF\xBB\xBF")) text_.erase(0, 3);
  // A lone carriage return ends a line too. Strings cannot hold one, so none is changed.
  for (Offset at = text_.find('\r'); at != std::string::npos; at = text_.find('\r', at + 1)) {
    if (text_[at + 1] != '\n') text_[at] = '\n';
  }
  line_starts_.push_back(0);
  for (Offset at = text_.find('\n'); at != std::string::npos; at = text_.find('\n', at + 1)) {
    line_starts_.push_back(at + 1);
  }
}

std::size_t Source::line_of(Offset at) const {
  return std::ranges::upper_bound(line_starts_, at) - line_starts_.begin() - 1;
}

Offset Source::offset_of(Location location) const {
  return std::min(static_cast<Offset>(location), text_.size());
}

std::string Source::position(Location location) const {
  const Offset at = offset_of(location);
  const std::size_t line = line_of(at);
  return fmt::format("{}:{}", line + 1, at - line_starts_[line] + 1);
}

std::string Source::excerpt(Location location) const {
  // A line of weights can be megabytes long, so only this much is shown on each side of the caret.
  constexpr std::size_t kContext = 120;
  const Offset at = offset_of(location);
  const Offset start = line_starts_[line_of(at)];
  const Offset first = at - std::min(at - start, kContext);
  std::string line = first > start ? "..." : "";
  std::string caret(line.size(), ' ');
  Offset next = first;
  for (; next < text_.size() && next < at + kContext && text_[next] != '\n' && text_[next] != '\r'; ++next) {
    const auto byte = static_cast<unsigned char>(text_[next]);
    line += (byte < ' ' && byte != '\t') || byte == 0x7F ? '?' : text_[next];
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (next < at && !continues_character) caret += byte == '\t' ? '\t' : ' ';
  }
  if (next == at + kContext) line += "...";
  return fmt::format("{}\n{}^", line, caret);
}

}  // namespace tilewright::gen::mlir
