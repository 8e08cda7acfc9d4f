// A program's text, and errors that point into it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "files/input_error.h"

namespace tilewright::gen {

// A position in a source, in bytes.
using Offset = std::size_t;

class Source {
 public:
  // Drops a byte-order mark, and refuses text that is too long or not UTF-8.
  Source(std::string path, std::string text);

  const std::string& path() const { return path_; }
  std::string_view text() const { return text_; }

  // "line:column", both counted from 1.
  std::string position(Offset at) const;
  // "path:line:column: error: message", then the line with a caret under `at`.
  std::string report(Offset at, std::string_view message) const;
  [[noreturn]] void fail(Offset at, std::string_view message) const;

 private:
  std::size_t line_of(Offset at) const;

  std::string path_;
  std::string text_;
  std::vector<Offset> line_starts_;
};

}  // namespace tilewright::gen
