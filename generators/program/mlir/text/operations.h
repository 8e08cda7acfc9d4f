// The MLIR operations that are supported, by name. The parser, the importer and the printer share these
// tables.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "program/graph/graph.h"
#include "program/mlir/text/syntax.h"

namespace tilewright::gen::mlir {

// Nothing for an operation that is not supported.
std::optional<Family> family_of(std::string_view name);
// Whether a linalg operation's region says what it computes. For the others, the name does.
bool has_own_region(std::string_view name);

// "arith.addi" or "math.exp", from the table in graph/scalar_ops.h.
std::string full_name(ScalarOp op);
std::optional<ScalarOp> scalar_op_named(std::string_view name);
// In the order of IntPredicate for cmpi, and of FloatPredicate for cmpf.
std::span<const std::string_view> predicate_names(ScalarOp comparison);

// A kind of linalg.elementwise, and the scalar operation behind it.
struct ElementwiseKind {
  std::string_view name;
  ScalarOp on_floats;
  ScalarOp on_integers;
  bool is_operation = false;  // whether linalg.<name> is supported too
};
// Null if there is none.
const ElementwiseKind* elementwise_kind(std::string_view name);

// The indexing maps of a named contraction such as linalg.mmt4d; none for any other name.
std::vector<IndexingMap> standard_maps(std::string_view name);
// The named contraction that has these maps, or else linalg.contract.
std::string_view contraction_named_for(const std::vector<IndexingMap>& maps);

}  // namespace tilewright::gen::mlir
