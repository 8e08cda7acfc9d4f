#include "c_api/matmul.h"

#include <algorithm>
#include <cstdlib>

#include "tilewright/prepared_matmul.h"

namespace tilewright::c_api {
namespace {

constexpr StatusCode kInvalid = StatusCode::invalid_argument;

static_assert(TILEWRIGHT_SILU == static_cast<int>(Activation::silu));

Status read_tiles(const char* name, const tilewright_view* view, detail::Tiles& result) {
  TILEWRIGHT_TRY(check_view("mmt4d", name, view, 4, 4));
  result.type = type_of(*view);
  result.view.data = view->data;
  read_dims(*view, result.view.shape.data(), result.view.strides.data());
  return {};
}

Status check_types(const char* operation, ElementType lhs, ElementType rhs, ElementType out) {
  if (detail::multiplies(lhs, rhs, out)) return {};
  return Status::error(kInvalid, "%s: cannot multiply %s by %s into %s", operation, name_of(lhs),
                       name_of(rhs), name_of(out));
}

Status read_parts(const tilewright_view* views, std::size_t count, ElementType type,
                  detail::RhsParts& result) {
  AnyView part;
  for (std::size_t i = 0; i < count; ++i)
    TILEWRIGHT_TRY(read_matrix("pack_rhs", "rhs", views + i, type, part));
  result = parts_of(views, count);
  return {};
}

Status read_layout(const char* operation, const tilewright_packed_layout* layout, PackedLayout& result) {
  TILEWRIGHT_TRY(require(operation, "layout", layout));
  TILEWRIGHT_TRY(check_type(operation, "layout", layout->type));
  result = {static_cast<ElementType>(layout->type), layout->k, layout->n, layout->tile_k, layout->tile_n};
  std::copy_n(layout->order, sizeof result.order - 1, result.order);
  return {};
}

Status read_packed(const char* operation, const tilewright_packed_rhs* packed, ElementType type,
                   detail::PackedMatrix& result) {
  TILEWRIGHT_TRY(require(operation, "the packed rhs", packed));
  TILEWRIGHT_TRY(read_layout(operation, &packed->layout, result.layout));
  result.data = packed->data;
  return detail::check_packed(operation, type, result.layout, packed->data, packed->bytes);
}

bool is_none(const tilewright_view& view) { return view.rank == 0 && view.data == nullptr; }

Status read_if_given(const char* name, const tilewright_view& view, AnyView& result) {
  return is_none(view) ? Status() : read_view("matmul", name, &view, 1, 4, result);
}

template <class COptions, class Options>
Status read_epilogue(const COptions& options, Options& result) {
  const tilewright_epilogue& epilogue = options.epilogue;
  TILEWRIGHT_TRY(read_if_given("bias", epilogue.bias, result.bias));
  TILEWRIGHT_TRY(read_if_given("residual", epilogue.residual, result.residual));
  TILEWRIGHT_TRY(read_if_given("gate", options.gate, result.gate));
  if (epilogue.activation < TILEWRIGHT_NO_ACTIVATION || epilogue.activation > TILEWRIGHT_SILU) {
    return Status::error(kInvalid, "matmul: %d is not an activation", epilogue.activation);
  }
  result.activation = static_cast<Activation>(epilogue.activation);
  if (epilogue.min != nullptr) result.min = *epilogue.min;
  if (epilogue.max != nullptr) result.max = *epilogue.max;
  return {};
}

template <class T>
Status read_per_axis(const char* name, const tilewright_view& view, int most_rank, PerAxis<T>& result) {
  if (is_none(view)) return {};
  TILEWRIGHT_TRY(check_view("matmul", name, &view, 0, most_rank));
  TILEWRIGHT_TRY(check_is("matmul", name, type_of(view), kElementType<T>));
  View<const T, 1> values = {static_cast<const T*>(view.data)};
  read_dims(view, values.shape.data(), values.strides.data());
  result = view.rank == 0 ? PerAxis<T>(*values.data) : PerAxis<T>(values);
  return {};
}

/// Returns use(lhs, rhs, out, options), with the arguments as the library takes them.
template <class Options, class COptions, class Use>
Status with_arguments(RhsType rhs, const Operands& operands, const COptions* given,
                      const tilewright_context* context, const Use& use) {
  AnyView lhs, out;
  TILEWRIGHT_TRY(read_view("matmul", "lhs", operands.lhs, 2, 4, lhs));
  TILEWRIGHT_TRY(read_view("matmul", "out", operands.out, 2, 4, out));
  detail::PackedMatrix packed;
  detail::AnyRhs any_rhs{AnyView()};
  if (operands.packed != nullptr) {
    TILEWRIGHT_TRY(read_packed("matmul", operands.packed, rhs.type, packed));
    any_rhs.packed = &packed;
  } else {
    TILEWRIGHT_TRY(read_view("matmul", "rhs", operands.rhs, 2, 4, any_rhs.plain));
    TILEWRIGHT_TRY(check_is("matmul", "rhs", any_rhs.plain.type, rhs.type));
  }
  TILEWRIGHT_TRY(check_types("matmul", lhs.type, rhs.type, out.type));
  Options options = {.context = context_of(context)};
  if (given != nullptr) TILEWRIGHT_TRY(read_options(*given, options));
  return use(lhs, any_rhs, out, options);
}

template <class Options, class COptions>
Status multiply(RhsType rhs, const Operands& operands, const COptions* given,
                const tilewright_context* context, Query query) {
  if (query.wanted) TILEWRIGHT_TRY(require("matmul", "bytes", query.bytes));
  return with_arguments<Options>(
      rhs, operands, given, context,
      [&](const AnyView& lhs, const detail::AnyRhs& any_rhs, const AnyView& out, const Options& options) {
        return std::max({lhs.rank, any_rhs.plain.rank, out.rank}) == 4
                   ? detail::nested_matmul(rhs.table, lhs, any_rhs, out, options, query.bytes)
                   : detail::matmul(rhs.table, lhs, any_rhs, out, options, query.bytes);
      });
}

template <class Options, class COptions>
Status prepare(RhsType rhs, const Operands& operands, const COptions* given,
               const tilewright_context* context, tilewright_prepared_matmul** prepared) {
  TILEWRIGHT_TRY(require("matmul", "prepared", prepared));
  return with_arguments<Options>(rhs, operands, given, context, [&](const auto&... arguments) {
    const Result<const detail::Prepared*> made = detail::prepare_matmul(rhs.table, arguments...);
    if (made.ok())
      *prepared = reinterpret_cast<tilewright_prepared_matmul*>(const_cast<detail::Prepared*>(*made));
    return made.status();
  });
}

Status measure(const tilewright_packed_layout* given, std::size_t* bytes) {
  PackedLayout layout;
  TILEWRIGHT_TRY(read_layout("packed_bytes", given, layout));
  TILEWRIGHT_TRY(require("packed_bytes", "bytes", bytes));
  const Result<std::size_t> size = packed_bytes(layout);
  if (size.ok()) *bytes = *size;
  return size.status();
}

}  // namespace

Status read_options(const tilewright_matmul_options& options, MatmulOptions& result) {
  if (options.alpha != nullptr) result.alpha = *options.alpha;
  result.beta = options.beta;
  result.keep_float_lhs = options.keep_float_lhs;
  return read_epilogue(options, result);
}

Status read_options(const tilewright_quantized_options& options, QuantizedOptions& result) {
  PerAxis<float> out_scale = result.out_scale;
  PerAxis<std::int32_t> out_zero_point = result.out_zero_point;
  TILEWRIGHT_TRY(read_per_axis("lhs.scale", options.lhs.scale, 1, result.lhs_scale));
  TILEWRIGHT_TRY(read_per_axis("lhs.zero_point", options.lhs.zero_point, 1, result.lhs_zero_point));
  TILEWRIGHT_TRY(read_per_axis("rhs.scale", options.rhs.scale, 1, result.rhs_scale));
  TILEWRIGHT_TRY(read_per_axis("rhs.zero_point", options.rhs.zero_point, 1, result.rhs_zero_point));
  TILEWRIGHT_TRY(read_per_axis("out.scale", options.out.scale, 0, out_scale));
  TILEWRIGHT_TRY(read_per_axis("out.zero_point", options.out.zero_point, 0, out_zero_point));
  result.out_scale = out_scale.value;
  result.out_zero_point = out_zero_point.value;
  result.quantize_to = options.quantize_to_i8 ? ElementType::i8 : ElementType::u8;
  result.find_lhs_scale = options.find_lhs_scale;
  return read_epilogue(options, result);
}

Status matmul(RhsType rhs, const Operands& operands, const tilewright_matmul_options* options,
              const tilewright_context* context, Query query) {
  return multiply<MatmulOptions>(rhs, operands, options, context, query);
}

Status matmul(RhsType rhs, const Operands& operands, const tilewright_quantized_options* options,
              const tilewright_context* context, Query query) {
  return multiply<QuantizedOptions>(rhs, operands, options, context, query);
}

Status prepare_matmul(RhsType rhs, const Operands& operands, const tilewright_matmul_options* options,
                      const tilewright_context* context, tilewright_prepared_matmul** prepared) {
  return prepare<MatmulOptions>(rhs, operands, options, context, prepared);
}

Status prepare_matmul(RhsType rhs, const Operands& operands, const tilewright_quantized_options* options,
                      const tilewright_context* context, tilewright_prepared_matmul** prepared) {
  return prepare<QuantizedOptions>(rhs, operands, options, context, prepared);
}

Status mmt4d(RhsType rhs, const Operands& operands, bool accumulate, const tilewright_context* context,
             Query query) {
  if (query.wanted) TILEWRIGHT_TRY(require("mmt4d", "bytes", query.bytes));
  detail::Tiles lhs_tiles{}, rhs_tiles{}, out_tiles{};
  TILEWRIGHT_TRY(read_tiles("lhs", operands.lhs, lhs_tiles));
  TILEWRIGHT_TRY(read_tiles("rhs", operands.rhs, rhs_tiles));
  TILEWRIGHT_TRY(read_tiles("out", operands.out, out_tiles));
  TILEWRIGHT_TRY(check_is("mmt4d", "rhs", rhs_tiles.type, rhs.type));
  TILEWRIGHT_TRY(check_types("mmt4d", lhs_tiles.type, rhs.type, out_tiles.type));
  return detail::mmt4d(rhs.table, lhs_tiles, rhs_tiles, out_tiles, {accumulate, context_of(context)},
                       query.bytes);
}

Status preferred_tile(RhsType rhs, tilewright_type lhs, int64_t* tile) {
  TILEWRIGHT_TRY(check_type("preferred_tile", "lhs", lhs));
  TILEWRIGHT_TRY(require("preferred_tile", "tile", tile));
  const Result<TileShape> found = detail::preferred_tile(rhs.table, static_cast<ElementType>(lhs));
  if (found.ok()) std::ranges::copy(std::array{found->m, found->n, found->k}, tile);
  return found.status();
}

Status preferred_layout(RhsType rhs, int64_t k, int64_t n, tilewright_packed_layout* layout) {
  TILEWRIGHT_TRY(require("preferred_layout", "layout", layout));
  const Result<PackedLayout> found = detail::preferred_layout(rhs.table, k, n);
  if (found.ok()) *layout = to_c(*found);
  return found.status();
}

Status pack_rhs(RhsType rhs, const tilewright_view* views, std::size_t count,
                const tilewright_context* context, tilewright_packed_rhs* packed) {
  detail::RhsParts parts = {};
  TILEWRIGHT_TRY(read_parts(views, count, rhs.type, parts));
  TILEWRIGHT_TRY(require("pack_rhs", "packed", packed));
  const Result<detail::PackedMatrix> made = detail::pack_rhs(rhs.table, parts, context_of(context));
  if (made.ok()) *packed = {to_c(made->layout), made->data, *packed_bytes(made->layout)};
  return made.status();
}

Status pack_rhs_into(RhsType rhs, const tilewright_view* views, std::size_t count,
                     const tilewright_packed_layout* layout, void* memory, std::size_t bytes,
                     const tilewright_context* context) {
  detail::RhsParts parts = {};
  PackedLayout wanted;
  TILEWRIGHT_TRY(read_parts(views, count, rhs.type, parts));
  TILEWRIGHT_TRY(read_layout("pack_rhs", layout, wanted));
  return detail::pack_rhs(rhs.table, parts, wanted, memory, bytes, context_of(context));
}

Status read_columns(RhsType rhs, const tilewright_packed_rhs* packed, const tilewright_view* columns,
                    const tilewright_view* out) {
  constexpr const char* kOperation = "read_columns";
  detail::PackedMatrix matrix;
  View<const int32_t, 1> indices;
  AnyView rows;
  TILEWRIGHT_TRY(read_packed(kOperation, packed, rhs.type, matrix));
  TILEWRIGHT_TRY(read_indices(kOperation, "columns", columns, indices));
  TILEWRIGHT_TRY(read_matrix(kOperation, "out", out, rhs.type, rows));
  return detail::read_columns(rhs.table, matrix, indices, rows);
}

Status unpack_rhs(RhsType rhs, const tilewright_packed_rhs* packed, const tilewright_view* out) {
  detail::PackedMatrix matrix;
  AnyView plain;
  TILEWRIGHT_TRY(read_packed("unpack_rhs", packed, rhs.type, matrix));
  TILEWRIGHT_TRY(read_matrix("unpack_rhs", "out", out, rhs.type, plain));
  return detail::unpack_rhs(rhs.table, matrix, plain);
}

}  // namespace tilewright::c_api

tilewright_status tilewright_packed_bytes(const tilewright_packed_layout* layout, size_t* bytes) {
  return tilewright::c_api::to_c(tilewright::c_api::measure(layout, bytes));
}

tilewright_status tilewright_run_prepared_matmul(const tilewright_prepared_matmul* prepared, const void* lhs,
                                                 const void* rhs, void* out) {
  using tilewright::detail::Prepared;
  const Prepared& call =
      prepared != nullptr ? *reinterpret_cast<const Prepared*>(prepared) : tilewright::detail::kNotPrepared;
  return tilewright::c_api::to_c(call.run(call, lhs, rhs, out));
}

void tilewright_free_prepared_matmul(tilewright_prepared_matmul* prepared) {
  tilewright::detail::Free()(prepared);
}

void tilewright_free_packed_rhs(tilewright_packed_rhs* packed) {
  if (packed == nullptr) return;
  tilewright::detail::Free()(packed->data);
  *packed = {};
}
