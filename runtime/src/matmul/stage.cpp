#include "matmul/stage.h"

namespace tilewright::detail {
namespace {

constexpr Rows StageCall::* kOperands[] = {&StageCall::from,   &StageCall::to,        &StageCall::other,
                                           &StageCall::addend, &StageCall::row_scale, &StageCall::row_zero};

/// At least the largest of the strides, and below twice that.
int64_t stride_bound(const StageCall& call, int64_t Rows::* stride) {
  int64_t bound = 1;
#pragma GCC unroll 6
  for (const auto operand : kOperands) bound |= magnitude(call.*operand.*stride);
  return bound;
}

bool beyond_reach(int64_t count, int64_t stride) {
  return count > 1 &&
         (stride > kMaxKernelOffset || count > kMaxKernelOffset || count * stride > kMaxKernelOffset / 2);
}

StageArguments::Rows narrowed(const Rows& rows) {
  return {rows.data, static_cast<int32_t>(rows.row), static_cast<int32_t>(rows.column)};
}

/// Runs the two halves of the rows, or else of the columns.
[[gnu::cold, gnu::noinline]] void run_in_halves(Kernel kernel, const StageCall& call, int64_t rows,
                                                int64_t columns, bool cuts_rows) {
  const int64_t half = (cuts_rows ? rows : columns) / 2;
  const StageCall rest = advanced(call, half, cuts_rows ? &Rows::row : &Rows::column);
  run_stage(kernel, call, cuts_rows ? half : rows, cuts_rows ? columns : half);
  run_stage(kernel, rest, cuts_rows ? rows - half : rows, cuts_rows ? columns : columns - half);
}

}  // namespace

StageCall advanced(StageCall call, int64_t count, int64_t Rows::* stride) {
  for (const auto operand : kOperands) {
    Rows& rows = call.*operand;
    rows.data += static_cast<Address>(count * rows.*stride) * rows.bytes;
  }
  return call;
}

void run_stage(Kernel kernel, const StageCall& call, int64_t rows, int64_t columns) {
  const bool cuts_rows = beyond_reach(rows, stride_bound(call, &Rows::row));
  if (cuts_rows || beyond_reach(columns, stride_bound(call, &Rows::column))) [[unlikely]] {
    run_in_halves(kernel, call, rows, columns, cuts_rows);
  } else if (rows > 0 && columns > 0) {
    const StageArguments arguments = {narrowed(call.from),
                                      narrowed(call.to),
                                      narrowed(call.other),
                                      narrowed(call.addend),
                                      narrowed(call.row_scale),
                                      narrowed(call.row_zero),
                                      static_cast<int32_t>(rows),
                                      static_cast<int32_t>(columns),
                                      call.scale,
                                      call.other_scale,
                                      call.least,
                                      call.most,
                                      call.offset,
                                      call.factor,
                                      call.lowest};
    kernel(&arguments);
  }
}

}  // namespace tilewright::detail
