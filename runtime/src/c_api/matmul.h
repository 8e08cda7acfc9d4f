// The C matmul functions for any rhs type. The build defines each type's entry points in an object of its
// own, so that a linker drops the others' kernels even without --gc-sections.
#pragma once

#include "c_api/convert.h"
#include "tilewright/matmul.h"

namespace tilewright::c_api {

/// What an entry point's suffix stands for.
struct RhsType {
  ElementType type;
  const detail::MatmulTable& table;
};

struct Operands {
  const tilewright_view* lhs;
  const tilewright_view* rhs;
  const tilewright_view* out;
  const tilewright_packed_rhs* packed = nullptr;  // in place of rhs
};

/// Whether to multiply, or only to report the size of the workspace.
struct Query {
  bool wanted = false;
  std::size_t* bytes = nullptr;
};

Status read_options(const tilewright_matmul_options& options, MatmulOptions& result);
Status read_options(const tilewright_quantized_options& options, QuantizedOptions& result);

Status matmul(RhsType rhs, const Operands& operands, const tilewright_matmul_options* options,
              const tilewright_context* context, Query query = {});
Status matmul(RhsType rhs, const Operands& operands, const tilewright_quantized_options* options,
              const tilewright_context* context, Query query = {});
Status prepare_matmul(RhsType rhs, const Operands& operands, const tilewright_matmul_options* options,
                      const tilewright_context* context, tilewright_prepared_matmul** prepared);
Status prepare_matmul(RhsType rhs, const Operands& operands, const tilewright_quantized_options* options,
                      const tilewright_context* context, tilewright_prepared_matmul** prepared);
Status mmt4d(RhsType rhs, const Operands& operands, bool accumulate, const tilewright_context* context,
             Query query = {});
Status preferred_tile(RhsType rhs, tilewright_type lhs, int64_t* tile);
Status preferred_layout(RhsType rhs, int64_t k, int64_t n, tilewright_packed_layout* layout);
Status pack_rhs(RhsType rhs, const tilewright_view* views, std::size_t count,
                const tilewright_context* context, tilewright_packed_rhs* packed);
Status pack_rhs_into(RhsType rhs, const tilewright_view* views, std::size_t count,
                     const tilewright_packed_layout* layout, void* memory, std::size_t bytes,
                     const tilewright_context* context);
Status read_columns(RhsType rhs, const tilewright_packed_rhs* packed, const tilewright_view* columns,
                    const tilewright_view* out);
Status unpack_rhs(RhsType rhs, const tilewright_packed_rhs* packed, const tilewright_view* out);

}  // namespace tilewright::c_api
