// Where in its file an operation came from.
//
// A Location is a number that only the reader which made it understands: a position in MLIR text, say, or the
// number of a node in a model. The compiler carries it along unchanged. When it has something to tell a user,
// in an error, a plan's check or `explain`, it asks the reader's LocationTable for the words.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "files/input_error.h"

namespace tilewright::gen {

enum class Location : std::size_t {};

// A graph keeps its table alive, so the table is also the place for any text that the graph has views of.
class LocationTable {
 public:
  virtual ~LocationTable() = default;

  // The file, as the user named it.
  virtual const std::string& path() const = 0;
  // The bytes that were read. The tuner tells programs apart by them.
  virtual std::string_view contents() const = 0;
  // The words for a location when the file goes without saying: "4:16", or "node 'x'".
  virtual std::string position(Location at) const = 0;

  // "models/a.mlir:4:16", or "models/a.onnx: node 'x'".
  std::string place(Location at) const;
  // The same without the folders, which a compiled library should not give away.
  std::string short_place(Location at) const;
  // Throws an InputError that says "place: error: message", and then shows the excerpt.
  [[noreturn]] void fail(Location at, std::string_view message) const;

 private:
  // What stands between the file's name and a position.
  virtual std::string_view separator() const { return ": "; }
  // Lines that show the location, if the file has any to show.
  virtual std::string excerpt(Location) const { return {}; }
};

}  // namespace tilewright::gen
