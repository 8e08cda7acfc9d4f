// The text of an MLIR file, and errors that point into it. It is the location table of the graph that is read
// from it: a Location is an offset into the text, and its words are a line and a column.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "program/graph/location.h"

namespace tilewright::gen::mlir {

// A position in a source, in bytes.
using Offset = std::size_t;

class Source final : public LocationTable {
 public:
  // Drops a byte-order mark, and refuses text that is too long or not UTF-8.
  Source(std::string path, std::string text);

  const std::string& path() const override { return path_; }
  std::string_view contents() const override { return text_; }
  // "line:column", both counted from 1.
  std::string position(Location location) const override;

  [[noreturn]] void fail(Offset at, std::string_view message) const {
    LocationTable::fail(Location{at}, message);
  }

 private:
  std::string_view separator() const override { return ":"; }
  // The line, with a caret under the location.
  std::string excerpt(Location location) const override;
  Offset offset_of(Location location) const;
  std::size_t line_of(Offset at) const;

  std::string path_;
  std::string text_;
  std::vector<Offset> line_starts_;
};

}  // namespace tilewright::gen::mlir
