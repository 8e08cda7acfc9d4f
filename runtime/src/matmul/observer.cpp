#include "matmul/observer.h"

#include "contract/select.h"

namespace tilewright::detail {
namespace {

struct Storage {
  const char* form;
  int64_t stride;
};

Storage storage_of(const Operand& operand, int64_t rows, int64_t columns) {
  const unsigned form = form_of(rows, columns, operand.rows.inner, operand.columns.inner);
  const auto stride = [](int64_t lines, const Axis& axis, int64_t length) {
    return lines > 1 ? std::max(magnitude(axis.inner), length) : length;
  };
  if (form == kTransposed) return {name_of(kTransposed), stride(columns, operand.columns, rows)};
  return {name_of(static_cast<Form>(form)), stride(rows, operand.rows, columns)};
}

}  // namespace

std::atomic<const tilewright_shape_observer*> shape_observer{nullptr};

tilewright_matmul_shape shape_of(const Contraction& contraction, const Operand& out,
                                 const tilewright_rule& rule) {
  const auto& [m, n, k] = contraction.extent;
  const Storage lhs = storage_of(contraction.lhs, m, k);
  const Storage rhs =
      contraction.prepacked ? Storage{name_of(kPacked), 0} : storage_of(contraction.rhs, k, n);
  return {m,
          n,
          k,
          contraction.batch,
          name_of(contraction.lhs.type),
          name_of(contraction.rhs.type),
          lhs.form,
          rhs.form,
          lhs.stride,
          rhs.stride,
          std::max(magnitude(out.rows.inner), n),
          &rule,
          0,
          false,
          ""};
}

void report_shape(const tilewright_matmul_shape& shape) {
  const tilewright_shape_observer* observer = shape_observer.load(std::memory_order_acquire);
  if (observer != nullptr && shape.k != 0) observer->observe(observer->user, &shape);
}

}  // namespace tilewright::detail

void tilewright_observe_shapes(const tilewright_shape_observer* observer) {
  tilewright::detail::shape_observer.store(observer, std::memory_order_release);
}
