// Readers for the types and the attribute values that programs use. Each follows aliases.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/mlir/text/outline.h"

namespace tilewright::gen::mlir {

StaticType read_type(const Outline& file, Scanner& in);
// One type, or a list in parentheses. Attributes on the entries are skipped.
std::vector<StaticType> read_result_types(const Outline& file, Scanner& in);

// `[1, 2]`, `array<i64: 1, 2>` or `dense<[1, 2]> : ...`. `dense<1> : ...` gives its one value.
std::vector<std::int64_t> read_integers(const Outline& file, Offset at);
// The position of each entry of `[a, b]`.
std::vector<Offset> read_array(const Outline& file, Offset at);
// The name of an enumerator: `"parallel"`, `add`, or `#linalg.type_fn<cast_signed>`.
std::string_view read_enumerator(const Outline& file, Offset at);

// An affine expression in postfix order.
struct AffineTerm {
  enum class Kind : std::uint8_t { constant, operand, add, sub, mul, floordiv, ceildiv, mod };
  Kind kind;
  std::int64_t value = 0;  // the constant, or the operand's position among the dimensions and then symbols
};

struct AffineMap {
  std::size_t dimensions = 0;
  std::size_t symbols = 0;
  std::vector<std::vector<AffineTerm>> results;
};
AffineMap read_affine_map(const Outline& file, Offset at);

// An affine expression that is a constant plus a multiple of each operand.
struct LinearForm {
  std::int64_t constant = 0;
  std::vector<std::int64_t> factors;
};
// Nothing if it divides, multiplies two operands, or overflows.
std::optional<LinearForm> linear_form(std::span<const AffineTerm> terms, std::size_t operands);

// A scalar, or a dense tensor, with its type.
struct Literal {
  StaticType type;
  std::string bytes;  // row-major and little-endian; one element for a scalar or a splat
  bool is_splat = false;
};
Literal read_literal(const Outline& file, Offset at);

}  // namespace tilewright::gen::mlir
