// The steps that the stock library's entry points share: check the operands, describe them, and run.
#pragma once

#include <memory>

#include "contract/blocking.h"
#include "contract/matmul_table.h"
#include "matmul/epilogue.h"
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
  /// One value for each of `count` rows or columns.
  Status check_line(const char* name, const AnyView& line, int64_t count, const char* of_what) const;
  Status check_residual(const AnyView& residual, ElementType type) const;

  /// Makes the epilogue, which has no steps yet.
  Epilogue& begin_epilogue() { return epilogue_.emplace(*entry, movers, out); }

  /// Chooses a rule and a blocking, once the epilogue is attached. An empty out needs no epilogue.
  Status plan();
  /// Walks the contraction or, given `workspace_bytes`, only reports the size there.
  Status run(std::size_t* workspace_bytes) const;
  /// Walks it on other data.
  Status run_at(Address lhs, Address rhs, Address result) const;

  const MatmulTable& table() const { return table_; }

  Contraction contraction;
  Operand out;
  const MatmulEntry* entry = nullptr;
  Movers movers;

 private:
  Status check_one(Region region, bool may_move) const;
  Status describe_packed(const PackedMatrix& packed);
  Status walk_with_scratch(const Contraction& placed) const;

  const char* operation_;
  const MatmulTable& table_;
  const Context& context_;
  Purpose purpose_;
  Region out_region_ = {};
  const PackedLayout* layout_ = nullptr;
  Late<Epilogue> epilogue_;
  const MatmulRule* rule_ = nullptr;  // stays null if out is empty
  Late<MatmulRule> recut_;
  Late<Blocking> blocking_;
};

inline Purpose purpose_of(const std::size_t* workspace_bytes) {
  return workspace_bytes != nullptr ? Purpose::measure : Purpose::run;
}

}  // namespace tilewright::detail
