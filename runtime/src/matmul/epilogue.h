// The stock library's epilogue: the float steps between a tile's final sums and out. Each is a stage that
// runs over the tile in the L1 cache, and the last addend, the activation, the clamp and the store share one.
// A gate comes between the activation and the clamp, so with one the clamp and the store share its stage.
//
// A compiled program has an epilogue of its own, in plan/matmul_step.cpp. There the operations are known when
// it is compiled, so one kernel does exactly those. Here the caller picks them at run time, and a kernel for
// each combination would not fit the library's size, so a few stages are chained. The walker knows neither:
// both are a Contraction's `finish`.
#pragma once

#include "contract/matmul_table.h"
#include "contract/types.h"
#include "matmul/stage.h"
#include "tilewright/matmul_options.h"

namespace tilewright::detail {

/// Refuses an unknown activation, and bounds that are NaN or out of order.
Status check_activation(const char* operation, Activation activation, double min, double max);

class Epilogue {
 public:
  Epilogue(const MatmulEntry& entry, const Movers& movers, const Operand& out)
      : stages_(entry.stages), movers_(movers), out_(out) {}

  /// The type that the stages compute in.
  ElementType real() const { return out_.type == ElementType::f64 ? ElementType::f64 : ElementType::f32; }
  /// Whether there is a stage that adds an operand of this type.
  bool can_add(ElementType type) const {
    return type == real() || (is_narrow_float(type) && stages_[stage_for(type, kAddF16)] != nullptr);
  }

  // The steps, in the order in which they must be added. Any may be left out.
  void combine(Contraction& contraction, double alpha, double beta);
  void add_bias(const Operand& bias) { terms_[addends_++] = {bias, 1}; }
  void add_residual(const Operand& residual);
  void activate(Activation activation, double min, double max);
  void add_gate(const Operand& gate);
  void quantize(float scale, int32_t zero_point);

  /// Makes the contraction finish through this, or write straight to out if there is nothing to do. On the
  /// way it turns the problem into an equal one that the kernels suit better.
  void attach(Contraction& contraction);

  // For the contraction that it is attached to, or a copy of both.
  /// Turns them into the product whose result is the transpose.
  void transpose(Contraction& contraction);
  /// Gives them other data, with the lhs and the rhs as the caller sees them.
  void point_at(Contraction& contraction, Address lhs, Address rhs, Address out);
  /// Does the same for the residual and the gate, if there are any. Call it after point_at.
  void point_terms_at(Address residual, Address gate) {
    if (adds_residual_) terms_[addends_ - 1].operand.data = residual;
    if (is_gated_) terms_[addends_].operand.data = gate;
  }

  void apply(const FinishedTile& tile) const;

  /// For a `finish` of the caller's own, which gets this epilogue as its closure.
  const void* owner = nullptr;

  /// Whether a stage's own clamp is all that is left to do.
  bool only_clamps() const { return addends_ == 0 && activation_ == kScaleAdd && !is_gated_; }
  double least() const { return least_; }
  double most() const { return most_; }

  /// Runs a stage from the tile. A null `other` is not used, and a null `to` is the tile itself.
  void pass(Stage stage, StageCall call, const FinishedTile& tile, const Operand* other,
            const Operand* to) const;
  const Operand& out() const { return out_; }

 private:
  struct Term {
    Operand operand;
    double factor;
  };

  /// The numbers of a StageCall that the float stages read.
  struct Numbers {
    double scale;
    double other_scale = 1;
    double least = -__builtin_inf();
    double most = __builtin_inf();
  };

  /// As `pass`. A StageCall is large, so only this builds one.
  [[gnu::noinline]] void step(Stage stage, const Numbers& numbers, const FinishedTile& tile,
                              const Operand* other, const Operand* to) const;
  std::span<Term> terms() { return {terms_, terms_ + addends_ + (is_gated_ ? 1 : 0)}; }
  [[gnu::cold]] void pass_in_parts(Stage stage, const StageCall& call, const FinishedTile& tile,
                                   const Operand* other, const Operand* to) const;
  void transpose_if_better(Contraction& contraction);
  void fold_batch(Contraction& contraction);

  const Kernel* stages_;
  const Movers& movers_;
  Operand out_;
  Term terms_[4];  // the addends, and then the gate
  int addends_ = 0;
  bool is_transposed_ = false;
  bool adds_out_ = false;
  bool adds_residual_ = false;  // which may be out too
  bool is_gated_ = false;       // and so may the gate
  bool is_relu_ = false;
  Stage activation_ = kScaleAdd;
  double alpha_ = 1;
  double least_ = -__builtin_inf();
  double most_ = __builtin_inf();
  float out_scale_ = 1;
  int32_t out_zero_ = 0;
};

}  // namespace tilewright::detail
