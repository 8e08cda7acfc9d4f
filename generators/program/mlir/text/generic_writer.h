// The part of the printer that writes a loop nest as a linalg.generic.
#pragma once

#include <string>
#include <vector>

#include "program/graph/loop_nest.h"
#include "program/mlir/text/value_writer.h"

namespace tilewright::gen::mlir {

// A value as an operand: its name and its type.
struct Operand {
  std::string name;
  StaticType type;
};

// ` ins(%a, %b : f32, f32)`, or nothing if there are no operands.
std::string operands_text(std::string_view keyword, const std::vector<Operand>& operands);
// `indexing_maps = [...]`
std::string maps_text(const std::vector<Access>& accesses, std::size_t loops);

struct Generic {
  struct Accessed {
    Operand operand;
    Access access;
  };
  Shape loops;  // those that do not index the outs are reductions
  std::vector<Accessed> ins;
  std::vector<Accessed> outs;
  // One for each out. Their inputs are the elements of the ins, and then those of the outs.
  std::vector<Scalar> bodies;
  std::string attribute = {};
  std::string before_yield = {};  // a format for one more line, as ValueWriter::region takes
};

// The text after the `=`. What it needs is written first.
std::string generic_text(ValueWriter& out, ScalarPool& scalars, const Generic& generic);

}  // namespace tilewright::gen::mlir
