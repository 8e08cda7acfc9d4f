#include "program/codegen/map_operands.h"

#include <fmt/format.h>

#include <cstddef>

#include "contract/map_arguments.h"
#include "program/codegen/element_exprs.h"

namespace tilewright::gen {
namespace {

using detail::MapArguments;
using Halide::Expr;
using std::int64_t;

std::size_t operand_offset(int64_t operand) {
  return offsetof(MapArguments, operands) + operand * sizeof(MapArguments::Rows);
}
std::size_t scalar_offset(int64_t number) {
  return offsetof(MapArguments, scalars) + number * sizeof(int64_t);
}
std::size_t first_offset(int64_t loop) { return offsetof(MapArguments, first) + loop * sizeof(int64_t); }

}  // namespace

int stride_class(Scalar stride) {
  return stride->is(0) || stride->is(1) ? static_cast<int>(stride->value) : kAnyStride;
}

Expr MapOperands::field(const std::string& name, Halide::Type type, std::size_t offset) {
  Expr& value = fields_[name];
  if (!value.defined()) value = builder.scalar(name, type, offset);
  return value;
}

Expr MapOperands::zero() { return field("zero", Halide::UInt(64), offsetof(MapArguments, zero)); }

Expr MapOperands::columns() { return field("columns", Halide::Int(32), offsetof(MapArguments, columns)); }

// Every target is little-endian, so the low half of a 64-bit field is at its start.
Expr MapOperands::integer(Scalar size) {
  if (size->is_constant()) return static_cast<int>(size->value);
  return field(fmt::format("size{}", size->value), Halide::Int(32), scalar_offset(size->value));
}

std::vector<BufferDim> MapOperands::dims_of(int64_t operand, const std::vector<BufferDim>& inner) {
  const auto stride = [&](const char* name, std::size_t offset) {
    return field(fmt::format("{}{}", name, operand), Halide::Int(32), operand_offset(operand) + offset);
  };
  std::vector<BufferDim> dims = {
      {strides_[operand] == kAnyStride ? stride("column", offsetof(MapArguments::Rows, column))
                                       : strides_[operand]},
      {rows_[operand] ? integer(rows_[operand]) : stride("row", offsetof(MapArguments::Rows, row))}};
  dims.insert(dims.end(), inner.begin(), inner.end());
  return dims;
}

Expr MapOperands::leaf(Scalar node, const Expr& position, const Inner& inner) {
  const Halide::Type type = value_type(node->type);
  const int64_t number = node->value;
  if (node->op == ScalarOp::argument)
    return field(fmt::format("scalar{}", number), type, scalar_offset(number));
  if (node->op == ScalarOp::index) {
    const Expr first = field(fmt::format("first{}", number), type, first_offset(number));
    return number > 1 ? first : first + Halide::cast(type, number == 0 ? x_ : y_);
  }
  const bool is_table = node->op == ScalarOp::extract;
  const int64_t operand = is_table ? number : number + 1;
  if (!buffers_.contains(operand)) {
    buffers_.emplace(operand,
                     builder.input(fmt::format("{}{}", is_table ? "table" : "input", number), type,
                                   operand_offset(operand),
                                   is_table ? std::vector<BufferDim>{{1}} : dims_of(operand, inner.dims)));
  }
  has_tables_ |= is_table;
  if (is_table && node->operands.size() == 1) return buffers_.at(operand)(position);
  if (is_table)
    return buffers_.at(operand)(position + field("first_column", Halide::Int(32), first_offset(0)) + x_);
  std::vector<Expr> at = {strides_[operand] == 0 ? Expr(0) : x_, y_};
  at.insert(at.end(), inner.at.begin(), inner.at.end());
  return buffers_.at(operand)(at);
}

void MapOperands::output(const Halide::Func& out, const std::vector<BufferDim>& inner) {
  std::vector<BufferDim> dims = dims_of(0, inner);
  dims[0].extent = columns();
  dims[1].extent = field("rows", Halide::Int(32), offsetof(MapArguments, rows));
  builder.output(out, operand_offset(0), dims);
}

}  // namespace tilewright::gen
