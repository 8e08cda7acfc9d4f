// The C entry points that use a packed, block-quantized matrix.
#include "c_api/blocks.h"

#include <algorithm>
#include <cstdlib>

#include "c_api/matmul.h"

namespace tilewright::c_api {
namespace {

Status measure(const tilewright_block_layout* layout, std::size_t* bytes) {
  TILEWRIGHT_TRY(require("packed_block_bytes", "layout", layout));
  TILEWRIGHT_TRY(require("packed_block_bytes", "bytes", bytes));
  const Result<std::size_t> size = packed_block_bytes(layout_of(*layout));
  if (size.ok()) *bytes = *size;
  return size.status();
}

Status read_blocks(const char* operation, const tilewright_block_rhs* rhs, detail::BlockMatrix& result) {
  TILEWRIGHT_TRY(require(operation, "rhs", rhs));
  if (rhs->kernels == nullptr)
    return Status::error(StatusCode::invalid_argument, "%s: rhs holds no matrix", operation);
  const bool has_own_kernels = rhs->kernels->format == rhs->layout.format;
  result = {layout_of(rhs->layout), rhs->data, has_own_kernels ? rhs->kernels->table : nullptr};
  return detail::check_blocks(operation, result, rhs->bytes);
}

Status view_blocks(const tilewright_block_kernels* const* list, const tilewright_block_layout* given,
                   const void* data, std::size_t bytes, tilewright_block_rhs* rhs) {
  constexpr const char* kOperation = "view_blocks";
  TILEWRIGHT_TRY(require(kOperation, "kernels", list));
  TILEWRIGHT_TRY(require(kOperation, "layout", given));
  TILEWRIGHT_TRY(require(kOperation, "rhs", rhs));
  const BlockLayout layout = layout_of(*given);
  const tilewright_block_kernels& kernels = find_kernels(list, layout.format);
  TILEWRIGHT_TRY(detail::check_blocks(kOperation, {layout, data, kernels.table}, bytes));
  *rhs = {*given, data, *packed_block_bytes(layout), &kernels, false};
  return {};
}

Status read_floats(const char* name, const tilewright_view* view, AnyView& result) {
  TILEWRIGHT_TRY(read_view("matmul", name, view, 2, 4, result));
  if (detail::is_block_operand(result.type)) return {};
  return Status::error(StatusCode::invalid_argument,
                       "matmul: %s is %s but must be f32, f16 or bf16, since rhs is block-quantized", name,
                       name_of(result.type));
}

Status multiply(const tilewright_view* lhs, const tilewright_block_rhs* rhs, const tilewright_view* out,
                const tilewright_matmul_options* given, const tilewright_context* context, Query query = {}) {
  AnyView left, result;
  detail::BlockMatrix matrix;
  MatmulOptions options = {.context = context_of(context)};
  if (query.wanted) TILEWRIGHT_TRY(require("matmul", "bytes", query.bytes));
  TILEWRIGHT_TRY(read_floats("lhs", lhs, left));
  TILEWRIGHT_TRY(read_floats("out", out, result));
  TILEWRIGHT_TRY(read_blocks("matmul", rhs, matrix));
  if (given != nullptr) TILEWRIGHT_TRY(read_options(*given, options));
  return std::max(left.rank, result.rank) == 4
             ? detail::nested_matmul(left, matrix, result, options, query.bytes)
             : detail::matmul(left, matrix, result, options, query.bytes);
}

Status read_out(const char* operation, const tilewright_view* view, View<float, 2>& result) {
  AnyView out;
  TILEWRIGHT_TRY(read_matrix(operation, "out", view, ElementType::f32, out));
  result.data = static_cast<float*>(const_cast<void*>(out.data));
  read_dims(*view, result.shape.data(), result.strides.data());
  return {};
}

Status read_block_columns(const tilewright_block_rhs* rhs, const tilewright_view* columns,
                          const tilewright_view* out) {
  detail::BlockMatrix matrix;
  View<const int32_t, 1> indices;
  View<float, 2> rows;
  TILEWRIGHT_TRY(read_blocks("read_columns", rhs, matrix));
  TILEWRIGHT_TRY(read_indices("read_columns", "columns", columns, indices));
  TILEWRIGHT_TRY(read_out("read_columns", out, rows));
  return detail::read_columns(matrix, indices, rows);
}

Status unpack_blocks(const tilewright_block_rhs* rhs, const tilewright_view* out) {
  detail::BlockMatrix matrix;
  View<float, 2> plain;
  TILEWRIGHT_TRY(read_blocks("unpack_rhs", rhs, matrix));
  TILEWRIGHT_TRY(read_out("unpack_rhs", out, plain));
  return detail::unpack_rhs(matrix, plain);
}

}  // namespace

BlockLayout layout_of(const tilewright_block_layout& layout) {
  return {static_cast<BlockFormat>(layout.format),
          layout.k,
          layout.n,
          layout.block,
          layout.has_f32_scales ? ElementType::f32 : ElementType::f16,
          layout.has_zero_points};
}

tilewright_block_layout to_c(const BlockLayout& layout) {
  return {static_cast<int>(layout.format),
          layout.k,
          layout.n,
          layout.block,
          layout.scale_type == ElementType::f32,
          layout.has_zero_points};
}

const tilewright_block_kernels& find_kernels(const tilewright_block_kernels* const* list,
                                             BlockFormat format) {
  static constexpr tilewright_block_kernels kNone = {};
  const tilewright_block_kernels* found = &kNone;
  for (; *list != nullptr && found->packer == nullptr; ++list) {
    if ((*list)->format == static_cast<int>(format)) found = *list;
  }
  return *found;
}

}  // namespace tilewright::c_api

namespace c = tilewright::c_api;

tilewright_status tilewright_packed_block_bytes(const tilewright_block_layout* layout, size_t* bytes) {
  return c::to_c(c::measure(layout, bytes));
}

tilewright_status tilewright_view_blocks(const tilewright_block_kernels* const* kernels,
                                         const tilewright_block_layout* layout, const void* data,
                                         size_t bytes, tilewright_block_rhs* rhs) {
  return c::to_c(c::view_blocks(kernels, layout, data, bytes, rhs));
}

void tilewright_free_block_rhs(tilewright_block_rhs* rhs) {
  if (rhs == nullptr) return;
  if (rhs->owns_data) tilewright::detail::Free()(rhs->data);
  *rhs = {};
}

tilewright_status tilewright_matmul_blocks(const tilewright_view* lhs, const tilewright_block_rhs* rhs,
                                           const tilewright_view* out,
                                           const tilewright_matmul_options* options,
                                           const tilewright_context* context) {
  return c::to_c(c::multiply(lhs, rhs, out, options, context));
}

tilewright_status tilewright_matmul_blocks_workspace_bytes(const tilewright_view* lhs,
                                                           const tilewright_block_rhs* rhs,
                                                           const tilewright_view* out,
                                                           const tilewright_matmul_options* options,
                                                           const tilewright_context* context, size_t* bytes) {
  return c::to_c(c::multiply(lhs, rhs, out, options, context, {true, bytes}));
}

tilewright_status tilewright_read_columns_blocks(const tilewright_block_rhs* rhs,
                                                 const tilewright_view* columns, const tilewright_view* out) {
  return c::to_c(c::read_block_columns(rhs, columns, out));
}

tilewright_status tilewright_unpack_rhs_blocks(const tilewright_block_rhs* rhs, const tilewright_view* out) {
  return c::to_c(c::unpack_blocks(rhs, out));
}

const tilewright_rule* tilewright_tuned_matmul_rules_blocks(const tilewright_block_kernels* kernels,
                                                            size_t* count) {
  return c::to_c(kernels != nullptr ? tilewright::detail::tuned_rules(*kernels->table)
                                    : std::span<const tilewright_rule>(),
                 count);
}
