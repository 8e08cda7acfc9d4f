// MLIR text as read, before anything is given a meaning.
//
// The custom and the generic syntax of an operation become the same Operation. An attribute is only a
// position in the text: whoever needs one reads it as the kind it should be, so unknown ones cost nothing.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "program/graph/element.h"
#include "program/mlir/text/source.h"

namespace tilewright::gen::mlir {

using Attributes = std::map<std::string_view, Offset>;

// A use of a value, or with no name an integer that stands in a value's place.
struct Use {
  Offset at = 0;
  std::string_view name = {};
  std::int64_t number = 0;  // the N of %name#N, or the integer
  std::optional<StaticType> type = {};
};

struct Definition {
  Offset at = 0;
  std::string_view name = {};
  std::int64_t count = 1;  // the N of %name:N
};

struct BlockArgument {
  Definition definition;
  StaticType type;
  Attributes attributes = {};
};

struct Operation;

struct Block {
  std::vector<BlockArgument> arguments;
  std::vector<Operation> operations;
};

// The operations that share a syntax, and the operand groups that each has.
enum class Family : std::uint8_t {
  constant,    //
  scalar,      // operands
  affine,      // dimensions and symbols
  call,        // arguments
  terminator,  // values
  assertion,   // condition
  index,       //
  structured,  // ins; outs
  pack,        // source; destination; padding value; tiles
  pad,         // source; low; high
  empty,       // dynamic sizes
  generate,    // dynamic sizes
  dim,         // source and dimension
  extract,     // source and indices
  cast,        // source
  slice,       // source and perhaps destination; offsets; sizes; strides
  reshape,     // source; output shape
  to_shape,    // source and shape
  concat,      // parts
  elements,    // the elements
  splat,       // value and dynamic sizes
  insert,      // value, destination and indices
};

struct Operation {
  Offset at = 0;
  std::string_view name;
  Family family = Family::scalar;
  std::vector<Definition> results;
  std::vector<StaticType> result_types;
  std::vector<std::vector<Use>> groups;
  Attributes attributes;
  std::optional<Block> region;

  std::optional<Offset> attribute(std::string_view key) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? std::nullopt : std::optional(found->second);
  }
};

struct Function {
  Offset at = 0;
  std::string_view name;
  std::vector<StaticType> result_types;
  Block body;
  Attributes attributes = {};
};

}  // namespace tilewright::gen::mlir
