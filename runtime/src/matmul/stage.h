// Calls a stage kernel on rows whose strides and counts may be beyond what a kernel can index.
#pragma once

#include "contract/contraction.h"
#include "contract/matmul_arguments.h"

namespace tilewright::detail {

/// One operand of a stage, from its first element.
struct Rows {
  Address data = 0;
  int64_t row = 0;
  int64_t column = 0;
  int bytes = 4;  // of one element
};

/// The part of `operand` from (row, column), within which it is not tiled.
inline Rows rows_of(const Operand& operand, int64_t row, int64_t column) {
  return {operand.at(row, column), operand.rows.inner, operand.columns.inner, size_of(operand.type)};
}

inline Rows for_each_row(const Line& line) { return {line.data, line.stride, 0}; }
inline Rows for_each_column(const Line& line) { return {line.data, 0, line.stride}; }

/// As in StageArguments.
struct StageCall {
  Rows from = {};
  Rows to = {};
  Rows other = {};
  Rows addend = {};
  Rows row_scale = {};
  Rows row_zero = {};
  double scale = 1;
  double other_scale = 1;
  double least = -__builtin_inf();
  double most = __builtin_inf();
  int32_t offset = 0;
  int32_t factor = 1;
  int32_t lowest = 0;
};

/// The same call from `count` rows or columns further on.
StageCall advanced(StageCall call, int64_t count, int64_t Rows::* stride);

void run_stage(Kernel kernel, const StageCall& call, int64_t rows, int64_t columns);

}  // namespace tilewright::detail
