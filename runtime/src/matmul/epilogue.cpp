#include "matmul/epilogue.h"

#include <algorithm>
#include <utility>

#include "contract/block_table.h"
#include "contract/select.h"
#include "matmul/block_copy.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {
namespace {

bool has_adjacent_columns(const Operand* operand) {
  return operand == nullptr ||
         (operand->columns.inner == 1 && operand->columns.tile == 0 && operand->rows.tile == 0);
}

Rows at_tile(const Operand& operand, const FinishedTile& tile) {
  return rows_of(operand.of_batch(tile.batch), tile.rows.first, tile.columns.first);
}

}  // namespace

Status check_activation(const char* operation, Activation activation, double min, double max) {
  if (activation < Activation::none || activation > Activation::silu) {
    return Status::error(StatusCode::invalid_argument, "%s: %d is not an activation", operation,
                         static_cast<int>(activation));
  }
  if (min <= max) return {};
  return Status::error(StatusCode::invalid_argument, "%s: min is %g but max is %g", operation, min, max);
}

void Epilogue::combine(Contraction& contraction, double alpha, double beta) {
  if (alpha == 0) contraction.extent[kK] = 0;
  if (contraction.extent[kK] != 0) alpha_ = alpha;
  adds_out_ = beta != 0;
  if (adds_out_) terms_[addends_++] = {out_, beta};
}

void Epilogue::add_residual(const Operand& residual) {
  terms_[addends_++] = {residual, 1};
  adds_residual_ = true;
}

void Epilogue::activate(Activation activation, double min, double max) {
  constexpr Stage kStages[] = {kScaleAdd, kScaleAdd, kGeluErf, kGeluTanh, kSilu};
  activation_ = kStages[static_cast<int>(activation)];
  is_relu_ = activation == Activation::relu;
  least_ = min;
  most_ = max;
}

void Epilogue::add_gate(const Operand& gate) {
  terms_[addends_] = {gate, 1};
  is_gated_ = true;
}

void Epilogue::quantize(float scale, int32_t zero_point) {
  out_scale_ = scale;
  out_zero_ = zero_point;
}

void Epilogue::transpose(Contraction& contraction) {
  detail::transpose(contraction);
  out_ = out_.transposed();
  for (Term& term : terms()) term.operand = term.operand.transposed();
  is_transposed_ = !is_transposed_;
}

void Epilogue::point_at(Contraction& contraction, Address lhs, Address rhs, Address out) {
  contraction.lhs.data = is_transposed_ ? rhs : lhs;
  contraction.rhs.data = is_transposed_ ? lhs : rhs;
  if (contraction.out) contraction.out->data = out;
  if (contraction.start_is_a_total) contraction.start->data = out;
  for (Term& term : terms()) {
    if (term.operand.data == out_.data) term.operand.data = out;
  }
  out_.data = out;
  contraction.closure = this;
}

void Epilogue::transpose_if_better(Contraction& contraction) {
  const auto& [m, n, k] = contraction.extent;
  contraction.may_transpose = !contraction.prepacked && !is_quantized(contraction.rhs.type) &&
                              contraction.lhs.type == contraction.rhs.type;
  const Operand& decides = n == 1 ? contraction.lhs : out_;
  if (contraction.may_transpose && m != 1 && runs_down_columns(decides.rows.inner, decides.columns.inner))
    transpose(contraction);
}

/// Matrices that share a rhs and follow one another are one tall matrix, which packs that rhs once.
void Epilogue::fold_batch(Contraction& contraction) {
  int64_t& m = contraction.extent[kM];
  if (contraction.batch == 1 || contraction.rhs.batch_stride != 0) return;
  const Quantization* quantization = contraction.quantization;
  if (quantization != nullptr &&
      (quantization->lhs_scale.stride != 0 || quantization->lhs_zero.value_or(Line{}).stride != 0))
    return;
  Operand* operands[6] = {&contraction.lhs, &out_};
  Operand** end = operands + 2;
  for (Term& term : terms()) *end++ = &term.operand;
  const std::span all(operands, end);
  if (m > 1 && std::ranges::any_of(all, [&](const Operand* operand) {
        return operand->batch_stride != m * operand->rows.inner;
      }))
    return;
  for (Operand* operand : all) {
    if (m == 1) operand->rows.inner = operand->batch_stride;
    operand->batch_stride = 0;
  }
  m *= std::exchange(contraction.batch, 1);
}

void Epilogue::attach(Contraction& contraction) {
  transpose_if_better(contraction);
  fold_batch(contraction);
  // With no gate between them, a ReLU is part of the clamp.
  if (is_relu_ && !is_gated_) least_ = std::clamp(0.0, least_, most_);
  // Kernels for block-quantized weights store whole panels, for which out has no room.
  const bool holds_sums = contraction.rhs.type != kBlockBytes &&
                          out_.type == (is_quantized(contraction.rhs.type) ? ElementType::i32 : real());
  // An addend that is out itself, unscaled and first, is just where the sums start.
  if (holds_sums && adds_out_ && terms_[0].factor == 1 && alpha_ == 1) {
    contraction.start = out_;
    contraction.start_is_a_total = true;
    std::ranges::copy(terms().subspan(1), terms_);
    --addends_;
    adds_out_ = false;
  }
  if (holds_sums && !adds_out_ && !adds_residual_ && !is_gated_) contraction.out = out_;
  if (holds_sums && only_clamps() && alpha_ == 1 && least_ == -__builtin_inf() && most_ == __builtin_inf())
    return;
  contraction.closure = this;
  contraction.finish = [](const void* self, const FinishedTile& tile) {
    static_cast<const Epilogue*>(self)->apply(tile);
  };
}

void as_stock_library_sees(Contraction& contraction, const Operand& out) {
  Epilogue({}, {}, out).attach(contraction);
}

void Epilogue::apply(const FinishedTile& tile) const {
  Numbers numbers = {alpha_};
  const Operand* other = nullptr;
  for (int i = 0; i < addends_; ++i) {
    other = &terms_[i].operand;
    numbers.other_scale = terms_[i].factor;
    const bool wide = other->type == real();
    if (wide && i + 1 == addends_) break;
    step(wide ? kScaleAdd : stage_for(other->type, kAddF16), numbers, tile, other, nullptr);
    numbers.scale = 1;
    other = nullptr;
  }
  const bool narrow = size_of(out_.type) == 2;
  Stage last = activation_;
  if (is_gated_) {
    if (is_relu_) numbers.least = 0;
    if (is_relu_ || last != kScaleAdd || other != nullptr || numbers.scale != 1)
      step(last, numbers, tile, other, nullptr);
    last = narrow ? stage_for(out_.type, kGateF16) : kGate;
    other = &terms_[addends_].operand;
  } else if (narrow && last == kScaleAdd) {
    last = stage_for(out_.type, kStoreF16);
  }
  numbers.least = least_;
  numbers.most = most_;
  const bool stores = narrow ? last != activation_ : out_.type == real();
  step(last, numbers, tile, other, stores ? &out_ : nullptr);
  if (stores) return;
  step(narrow ? stage_for(out_.type, kStoreF16) : kQuantize, {out_scale_}, tile, nullptr, &out_);
}

void Epilogue::step(Stage stage, const Numbers& numbers, const FinishedTile& tile, const Operand* other,
                    const Operand* to) const {
  pass(stage,
       {.scale = numbers.scale,
        .other_scale = numbers.other_scale,
        .least = numbers.least,
        .most = numbers.most,
        .offset = out_zero_,
        .lowest = lowest_of(out_.type)},
       tile, other, to);
}

void Epilogue::pass(Stage stage, StageCall call, const FinishedTile& tile, const Operand* other,
                    const Operand* to) const {
  call.from = call.to = {tile.sums, tile.row_stride, 1, size_of(real())};
  if (other == nullptr) {
    call.factor = 0;
    // A kernel still computes the term that it leaves out. With a quiet NaN in it, that raises no flag.
    call.other_scale = __builtin_nan("");
  }
  if (call.other.data == 0) call.other = call.from;
  if (call.addend.data == 0) call.addend = call.from;
  if (!has_adjacent_columns(other) || !has_adjacent_columns(to)) [[unlikely]]
    return pass_in_parts(stage, call, tile, other, to);
  if (other != nullptr) (stage >= kDequantize ? call.addend : call.other) = at_tile(*other, tile);
  if (to != nullptr) call.to = at_tile(*to, tile);
  run_stage(stages_[stage], call, tile.rows.size, tile.columns.size);
}

/// Stages take adjacent columns only, so anything else goes through a buffer.
void Epilogue::pass_in_parts(Stage stage, const StageCall& call, const FinishedTile& tile,
                             const Operand* other, const Operand* to) const {
  constexpr int64_t kRows = 8;
  constexpr int64_t kColumns = 64;
  alignas(kCacheLine) double buffers[2][kRows * kColumns];
  for (int64_t row = 0; row < tile.rows.size; row += kRows) {
    for (int64_t column = 0; column < tile.columns.size; column += kColumns) {
      const Span rows = {tile.rows.first + row, std::min(kRows, tile.rows.size - row)};
      const Span columns = {tile.columns.first + column, std::min(kColumns, tile.columns.size - column)};
      const auto buffer = [&](int index, const Operand& like) {
        return row_major_operand(address_of(buffers[index]), like.type, rows, columns, kColumns);
      };
      StageCall part = advanced(advanced(call, row, &Rows::row), column, &Rows::column);
      if (other != nullptr) {
        copy_block(movers_, other->of_batch(tile.batch), buffer(0, *other), rows, columns);
        (stage >= kDequantize ? part.addend : part.other) =
            rows_of(buffer(0, *other), rows.first, columns.first);
      }
      if (to != nullptr) part.to = rows_of(buffer(1, *to), rows.first, columns.first);
      run_stage(stages_[stage], part, rows.size, columns.size);
      if (to != nullptr) copy_block(movers_, buffer(1, *to), to->of_batch(tile.batch), rows, columns);
    }
  }
}

}  // namespace tilewright::detail
