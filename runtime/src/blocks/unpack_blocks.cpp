// Reads the values of a block-quantized matrix, with the kernel that expands it for a lhs of floats.
#include <algorithm>

#include "blocks/block_walk.h"
#include "matmul/block_copy.h"
#include "matmul/request.h"

namespace tilewright::detail {
namespace {

/// The rows of a panel that are expanded at once, on the stack.
constexpr int64_t kRowsAtOnce = 256;

class ValueReader {
 public:
  ValueReader(const char* operation, const BlockMatrix& matrix) : operation_(operation), matrix_(matrix) {}

  /// Makes every check but that of out's shape.
  Status begin(const View<float, 2>& out) {
    int64_t bytes = 0;
    TILEWRIGHT_TRY(measure_matrix(operation_, matrix_, bytes));
    const Region region = region_of("out", out, sizeof(float));
    TILEWRIGHT_TRY(check_region(operation_, region));
    TILEWRIGHT_TRY(check_distinct_elements(operation_, region));
    TILEWRIGHT_TRY(check_disjoint(operation_, region, bytes_region("the packed rhs", matrix_.data, bytes)));
    const MatmulTable& table = matrix_.table->products_for(matrix_.layout);
    entry_ = table.find(ElementType::f32);
    if (entry_ == nullptr) return no_usable_isa(operation_);
    movers_ = table.usable_movers();
    return {};
  }

  /// Copies columns that lie in one panel to the same indices of `to`.
  void read(Span columns, const Operand& to) const {
    const MatmulRule& rule = entry_->rules.back();
    Expansion expansion(matrix_.layout, address_of(matrix_.data), rule);
    expansion.kernel = entry_->kernels[place_of(rule, kExpandRhs)];
    const Span panel = {columns.first - columns.first % kPanelColumns, kPanelColumns};
    alignas(kCacheLine) float values[kRowsAtOnce * kPanelColumns];
    for (int64_t first = 0; first < matrix_.layout.k; first += kRowsAtOnce) {
      const Span rows = {first, std::min(kRowsAtOnce, matrix_.layout.k - first)};
      copy_block(movers_, expansion.expand(expansion, rows, panel, address_of(values)), to, rows, columns);
    }
  }

 private:
  const char* operation_;
  const BlockMatrix& matrix_;
  const MatmulEntry* entry_ = nullptr;
  Movers movers_;
};

}  // namespace

Status read_columns(const BlockMatrix& rhs, const View<const int32_t, 1>& columns,
                    const View<float, 2>& out) noexcept {
  ValueReader reader("read_columns", rhs);
  TILEWRIGHT_TRY(reader.begin(out));
  TILEWRIGHT_TRY(check_columns(columns, out, rhs.layout.k, rhs.layout.n));
  const Operand rows = operand_of(out);
  for (int64_t i = 0; i < columns.shape[0]; ++i)
    reader.read({columns.data[i * columns.strides[0]], 1},
                {rows.at(i, 0), rows.type, false, rows.columns, {0}});
  return {};
}

Status unpack_rhs(const BlockMatrix& rhs, const View<float, 2>& out) noexcept {
  ValueReader reader("unpack_rhs", rhs);
  TILEWRIGHT_TRY(reader.begin(out));
  const int64_t shape[] = {rhs.layout.k, rhs.layout.n};
  if (!std::ranges::equal(out.shape, shape)) {
    return Status::error(StatusCode::invalid_argument, "unpack_rhs: out is %s but the matrix is %s",
                         ListText(out.shape.data(), 2).c_str(), ListText(shape, 2).c_str());
  }
  for (int64_t first = 0; first < rhs.layout.n && rhs.layout.k > 0; first += kPanelColumns)
    reader.read({first, std::min<int64_t>(kPanelColumns, rhs.layout.n - first)}, operand_of(out));
  return {};
}

}  // namespace tilewright::detail
