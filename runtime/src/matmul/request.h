// The steps that the stock library's entry points share: check the operands, describe them, and run.
#pragma once

#include <algorithm>
#include <memory>

#include "contract/blocking.h"
#include "contract/matmul_table.h"
#include "matmul/epilogue.h"
#include "support/region.h"
#include "support/scratch.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

/// One row of values, for every row of out.
inline Operand line_operand(const AnyView& line) {
  Operand operand = operand_of(line);
  operand.rows.inner = 0;
  return operand;
}

/// For a view of at most three dimensions.
inline Region region_of(const char* name, const AnyView& view) {
  return {name,
          view.data,
          size_of(view.type),
          view.rank,
          view.shape + 3 - view.rank,
          view.strides + 3 - view.rank};
}

/// The region of a view of any rank. It holds its own shape and strides, since an AnyView keeps its outer
/// batch apart.
class ViewRegion : public Region {
 public:
  ViewRegion(const char* view_name, const AnyView& view);
  ViewRegion(const ViewRegion&) = delete;
  ViewRegion& operator=(const ViewRegion&) = delete;

 private:
  int64_t shape_[4];
  int64_t strides_[4];
};

/// 0 if the view is the same for the whole outer batch.
inline int64_t outer_stride_of(const AnyView& view) { return view.outer_extent > 1 ? view.outer_stride : 0; }

struct NestedViews;

/// Refuses a layout that is not valid, and otherwise gives its size and where its column sums begin.
struct PackedSize {
  int64_t tiles_bytes;
  int64_t bytes;
};
Status measure_packed(const char* operation, const PackedLayout& layout, PackedSize& size);

/// For read_columns of a k x n matrix: checks the indices, and the shape of an `out` that has passed
/// check_region.
Status check_columns(const View<const int32_t, 1>& columns, const AnyView& out, int64_t k, int64_t n);

/// Room for a T that is made later. A std::optional would first be cleared, which a small call notices.
template <class T>
union Late {
  Late() {}  // NOLINT(*-member-init, modernize-use-equals-default)

  template <class... Arguments>
  T& emplace(const Arguments&... arguments) {
    return *std::construct_at(&value, arguments...);
  }

  T value;
};

enum class Purpose : std::uint8_t {
  run,
  measure,  // only the size of the workspace is wanted, and any data may be null
  prepare,  // it will run later on other data, so that of lhs, rhs and out may be null
};

class Request {
 public:
  Request(const char* operation, const MatmulTable& table, const Context& context, Purpose purpose)
      : operation_(operation), table_(table), context_(context), purpose_(purpose) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  /// Checks out, which the later calls compare with, and finds the kernels.
  Status begin(ElementType lhs_type, const Region& out_region);
  /// `is_factor` says that it is the lhs or the rhs.
  Status check_input(const Region& input, bool is_factor = false) const;

  /// Calls the two above, and fills in the extents, lhs, rhs and `out`.
  Status describe(const AnyView& lhs, const AnyRhs& rhs, const AnyView& result);
  /// The part of that which needs only the shape of the rhs. It takes the table's entry for `entry_lhs`.
  Status describe_all_but_rhs(const AnyView& lhs, const AnyView& shaped, const AnyView& result,
                              ElementType entry_lhs);
  /// One value for each of `count` rows or columns.
  Status check_line(const char* name, const AnyView& line, int64_t count, const char* of_what) const;
  /// A residual or a gate, which has out's shape and may be out itself.
  Status check_like_out(const char* name, const AnyView& view, ElementType type) const;

  /// Makes the epilogue, which has no steps yet.
  Epilogue& begin_epilogue() { return epilogue_.emplace(*entry, movers, out); }

  const Epilogue& epilogue() const { return epilogue_.value; }

  /// Chooses a rule and a blocking, once the epilogue is attached. An empty out needs no epilogue.
  Status plan();
  /// Walks the contraction or, given `workspace_bytes`, only reports the size there.
  Status run(std::size_t* workspace_bytes) const;
  /// Walks it on other data.
  Status run_at(Address lhs, Address rhs, Address result) const;

  /// As `run`, for each index of the outer batch. The plan is that of the first.
  Status run_nested(const NestedViews& views, std::size_t* workspace_bytes) const;

  const MatmulTable& table() const { return table_; }

  Contraction contraction;
  Operand out;
  const MatmulEntry* entry = nullptr;
  Movers movers;
  /// A caller that will go through the outer batch, as nested.h describes, raises this to 4.
  int most_rank = 3;

 private:
  Status check_one(Region region, bool may_move) const;
  Status describe_packed(const PackedMatrix& packed);
  Status walk_with_scratch(const Contraction& placed) const;

  const char* operation_;
  const MatmulTable& table_;
  const Context& context_;
  Purpose purpose_;
  Region out_region_ = {};
  Late<ViewRegion> out_view_;
  const PackedLayout* layout_ = nullptr;
  Late<Epilogue> epilogue_;
  const MatmulRule* rule_ = nullptr;  // stays null if out is empty
  Late<MatmulRule> recut_;
  Late<Blocking> blocking_;
};

/// What matmul_workspace_bytes says for a walk that needs that many.
inline std::size_t reported_size(int64_t bytes) {
  return static_cast<std::size_t>(std::min<std::uint64_t>(workspace_for(bytes), SIZE_MAX));
}

inline Purpose purpose_of(const std::size_t* workspace_bytes) {
  return workspace_bytes != nullptr ? Purpose::measure : Purpose::run;
}

}  // namespace tilewright::detail
