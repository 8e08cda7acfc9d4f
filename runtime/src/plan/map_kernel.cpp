#include "plan/map_kernel.h"

#include <algorithm>

namespace tilewright::detail {

void call_map_kernel(Kernel kernel, MapArguments& arguments, const MapRows* operands, int count, int64_t rows,
                     int64_t columns) {
  int64_t row_bound = 1;
  int64_t column_bound = 1;
  for (int i = 0; i < count; ++i) {
    row_bound |= magnitude(operands[i].row);
    column_bound |= magnitude(operands[i].column);
  }
  // Each bound is below twice the largest stride. A quarter of the reach goes to each loop, and half is left
  // for a reduction's.
  const auto most = [](int64_t extent, int64_t bound) {
    if ((extent | bound) < 1 << 14) [[likely]]
      return extent;
    return std::clamp<int64_t>(kMaxKernelOffset / 4 / bound, 1, extent);
  };
  const int64_t most_rows = most(rows, row_bound);
  const int64_t most_columns = most(columns, column_bound);
  const int64_t first_column = arguments.first[0];
  const int64_t first_row = arguments.first[1];
  for (int64_t row = 0; row < rows; row += most_rows) {
    for (int64_t column = 0; column < columns; column += most_columns) {
      for (int i = 0; i < count; ++i) {
        const MapRows& operand = operands[i];
        arguments.operands[i] = {
            operand.data + (row * operand.row + column * operand.column) * operand.element_bytes,
            static_cast<int32_t>(operand.row), static_cast<int32_t>(operand.column)};
      }
      arguments.rows = static_cast<int32_t>(std::min(most_rows, rows - row));
      arguments.columns = static_cast<int32_t>(std::min(most_columns, columns - column));
      arguments.first[0] = first_column + column;
      arguments.first[1] = first_row + row;
      kernel(&arguments);
    }
  }
}

}  // namespace tilewright::detail
