// The steps that the stock library's entry points share: check the operands, describe them, and run.
#pragma once

#include "contract/matmul_table.h"
#include "support/region.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

/// One row of values, for every row of out.
inline Operand line_operand(const AnyView& line) {
  Operand operand = operand_of(line);
  operand.rows.inner = 0;
  return operand;
}

inline Region region_of(const char* name, const AnyView& view) {
  return {name,
          view.data,
          size_of(view.type),
          view.rank,
          view.shape + 3 - view.rank,
          view.strides + 3 - view.rank};
}

/// Refuses a layout that is not valid, and otherwise gives its size and where its column sums begin.
struct PackedSize {
  int64_t tiles_bytes;
  int64_t bytes;
};
Status measure_packed(const char* operation, const PackedLayout& layout, PackedSize& size);

class Request {
 public:
  /// Given `workspace_bytes`, the request is a query: it may have null data, and run only reports the size.
  Request(const char* operation, const MatmulTable& table, const Context& context,
          std::size_t* workspace_bytes)
      : operation_(operation), table_(table), context_(context), workspace_bytes_(workspace_bytes) {}

  /// Checks out, which the later calls compare with, and finds the kernels.
  Status begin(ElementType lhs_type, const Region& out_region);
  Status check_input(const Region& input) const;

  /// Calls the two above, and fills in the extents, lhs, rhs and `out`.
  Status describe(const AnyView& lhs, const AnyRhs& rhs, const AnyView& result);
  /// One value for each of `count` rows or columns.
  Status check_line(const char* name, const AnyView& line, int64_t count, const char* of_what) const;
  Status check_residual(const AnyView& residual, ElementType type) const;

  /// Chooses a rule and walks the contraction.
  Status run();

  Contraction contraction;
  Operand out;
  const MatmulEntry* entry = nullptr;
  Movers movers;

 private:
  Status check_one(Region region) const;
  Status describe_packed(const PackedMatrix& packed);

  const char* operation_;
  const MatmulTable& table_;
  const Context& context_;
  std::size_t* workspace_bytes_;
  Region out_region_ = {};
  const PackedLayout* layout_ = nullptr;
};

}  // namespace tilewright::detail
