// The entry point for matmuls with an i8 rhs.
#include <cmath>

#include "matmul/quantized_call.h"
#include "os/float_state.h"

namespace tilewright::detail {
namespace {

constexpr const char* kOperation = "matmul";

template <class T>
Line line_of(const PerAxis<T>& values) {
  if (!values.varies) return {address_of(&values.value), 0};
  return {address_of(values.values.data), values.values.shape[0] > 1 ? values.values.strides[0] : 0};
}

std::optional<Line> zero_points_of(const PerAxis<int32_t>& zeros) {
  return zeros.varies || zeros.value != 0 ? std::optional(line_of(zeros)) : std::nullopt;
}

Status check_scale(const char* name, float scale) {
  if (scale > 0 && std::isfinite(scale)) return {};
  return Status::error(StatusCode::invalid_argument, "matmul: %s is %g but must be positive and finite", name,
                       scale);
}

Status check_zero_point(const char* name, int32_t zero, ElementType type) {
  if (zero >= lowest_of(type) && zero <= lowest_of(type) + 255) return {};
  return Status::error(StatusCode::invalid_argument, "matmul: %s is %d, which is not a value of %s", name,
                       zero, name_of(type));
}

/// Arrays of scales and zero points are data, and only their shapes are checked.
Status check_side(const Request& request, bool of_lhs, const PerAxis<float>& scale,
                  const PerAxis<int32_t>& zero, ElementType type) {
  const char* scale_name = of_lhs ? "lhs_scale" : "rhs_scale";
  const char* zero_name = of_lhs ? "lhs_zero_point" : "rhs_zero_point";
  const char* what = of_lhs ? "rows" : "columns";
  const int64_t count = request.contraction.extent[of_lhs ? kM : kN];
  TILEWRIGHT_TRY(scale.varies ? request.check_line(scale_name, scale.values, count, what)
                              : check_scale(scale_name, scale.value));
  return zero.varies ? request.check_line(zero_name, zero.values, count, what)
                     : check_zero_point(zero_name, zero.value, type);
}

/// The first option that an exact i32 result cannot take, or null.
const char* inexact_option(const QuantizedOptions& options, ElementType lhs) {
  const auto is_set = [](const PerAxis<float>& scale) { return scale.varies || scale.value != 1; };
  if (lhs != ElementType::f32 && is_set(options.lhs_scale)) return "lhs_scale";
  if (options.find_lhs_scale) return "find_lhs_scale";
  if (is_set(options.rhs_scale)) return "rhs_scale";
  if (options.bias.rank != 0 && options.bias.type != ElementType::i32) return "an f32 bias";
  if (options.residual.rank != 0) return "a residual";
  if (options.gate.rank != 0) return "a gate";
  const bool clamps = options.min != -__builtin_inf() || options.max != __builtin_inf();
  return options.activation != Activation::none || clamps ? "an activation or a clamp" : nullptr;
}

Status check_options(const Request& request, const QuantizedOptions& options) {
  const ElementType lhs = request.contraction.lhs.type;
  const ElementType out = request.out.type;
  const auto refuse = [](const char* why, const char* what = "") {
    return Status::error(StatusCode::invalid_argument, "matmul: %s%s", why, what);
  };
  if (lhs == ElementType::f32 && size_of(options.quantize_to) != 1)
    return refuse("quantize_to must be u8 or i8");
  if (lhs != ElementType::f32 && options.find_lhs_scale) return refuse("find_lhs_scale needs an f32 lhs");
  TILEWRIGHT_TRY(check_side(request, true, options.lhs_scale, options.lhs_zero_point,
                            lhs == ElementType::f32 ? options.quantize_to : lhs));
  TILEWRIGHT_TRY(check_side(request, false, options.rhs_scale, options.rhs_zero_point, ElementType::i8));
  if (options.bias.rank != 0) {
    if (options.bias.type != ElementType::i32 && options.bias.type != ElementType::f32)
      return refuse("bias must be i32 or f32, not ", name_of(options.bias.type));
    TILEWRIGHT_TRY(request.check_line("bias", options.bias, request.contraction.extent[kN], "columns"));
  }
  if (options.residual.rank != 0)
    TILEWRIGHT_TRY(request.check_like_out("residual", options.residual, ElementType::f32));
  if (options.gate.rank != 0) TILEWRIGHT_TRY(request.check_like_out("gate", options.gate, ElementType::f32));
  TILEWRIGHT_TRY(check_activation(kOperation, options.activation, options.min, options.max));
  if (size_of(out) == 1) {
    TILEWRIGHT_TRY(check_scale("out_scale", options.out_scale));
    return check_zero_point("out_zero_point", options.out_zero_point, out);
  }
  if (options.out_scale != 1 || options.out_zero_point != 0)
    return refuse("out_scale and out_zero_point need an i8 or u8 out");
  const char* inexact = out == ElementType::i32 ? inexact_option(options, lhs) : nullptr;
  return inexact != nullptr ? refuse("an i32 out is the exact sum, and cannot take ", inexact) : Status();
}

}  // namespace

void QuantizedCall::dequantize(const Epilogue& epilogue, const FinishedTile& tile) const {
  StageCall call = {.other = for_each_column(line_of(options.rhs_scale).from(tile.columns.first)),
                    .row_scale = for_each_row(tile.lhs_scale)};
  const Operand* addend = real_bias_ ? &*real_bias_ : nullptr;
  if (!epilogue.only_clamps()) {
    epilogue.pass(kDequantize, call, tile, addend, nullptr);
    return epilogue.apply(tile);
  }
  const ElementType out = epilogue.out().type;
  call.scale = options.out_scale;
  call.least = static_cast<float>(epilogue.least()) / options.out_scale;
  call.most = static_cast<float>(epilogue.most()) / options.out_scale;
  call.offset = options.out_zero_point;
  call.lowest = lowest_of(out);
  epilogue.pass(out == ElementType::f32 ? kDequantize : kRequantize, call, tile, addend, &epilogue.out());
}

Status QuantizedCall::plan(const AnyView& lhs, const AnyRhs& rhs, const AnyView& out) {
  if (!is_quantized(request.table().rhs))
    return Status::error(StatusCode::invalid_argument, "matmul: quantized options need an i8 rhs");
  TILEWRIGHT_TRY(request.describe(lhs, rhs, out));
  TILEWRIGHT_TRY(check_options(request, options));

  Contraction& contraction = request.contraction;
  quantization_ = {zero_points_of(options.lhs_zero_point),
                   zero_points_of(options.rhs_zero_point),
                   std::nullopt,
                   line_of(options.lhs_scale),
                   options.quantize_to,
                   options.find_lhs_scale};
  if (rhs.packed != nullptr) {
    PackedSize size = {};
    TILEWRIGHT_TRY(measure_packed(kOperation, rhs.packed->layout, size));
    quantization_.column_sums = Line{address_of(rhs.packed->data) + size.tiles_bytes, 1};
  }
  contraction.quantization = &quantization_;

  Epilogue& epilogue = request.begin_epilogue();
  if (options.bias.rank != 0)
    (options.bias.type == ElementType::i32 ? contraction.start : real_bias_) = line_operand(options.bias);
  if (options.residual.rank != 0) epilogue.add_residual(operand_of(options.residual));
  epilogue.activate(options.activation, options.min, options.max);
  if (options.gate.rank != 0) epilogue.add_gate(operand_of(options.gate));
  epilogue.quantize(options.out_scale, options.out_zero_point);
  epilogue.attach(contraction);
  if (out.type != ElementType::i32) {
    epilogue.owner = this;
    contraction.closure = &epilogue;
    contraction.finish = [](const void* closure, const FinishedTile& tile) {
      const Epilogue& steps = *static_cast<const Epilogue*>(closure);
      static_cast<const QuantizedCall*>(steps.owner)->dequantize(steps, tile);
    };
  }
  return request.plan();
}

Status matmul(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
              const QuantizedOptions& options, std::size_t* workspace_bytes) noexcept {
  QuantizedCall call(table, options, purpose_of(workspace_bytes));
  TILEWRIGHT_TRY(call.plan(lhs, rhs, out));
  const os::RoundingToNearest rounding;
  return call.request.run(workspace_bytes);
}

}  // namespace tilewright::detail
