// Gives [[matmul]] rules their meaning for one machine and one set of types.
//
// A key that a rule leaves out comes from the machine's general rule for those types, which is the first in
// its stock file with no other condition, and failing that from defaults.toml. Its row in matmul_keys.cpp
// says when it is not inherited, and what it is if no file has it. Tuned rules go before the stock file's.
// The stock file for block-quantized weights is blocks.toml, for every machine.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "contract/block_table.h"
#include "contract/types.h"
#include "rules/matmul_keys.h"
#include "rules/schedule_file.h"
#include "rules/targets.h"
#include "tilewright/packed_rhs.h"

namespace tilewright::gen {

/// Two products of a u8 with an i8 of at most this magnitude add up within 16 bits.
inline constexpr int kMostSmallWeight = 64;

/// Block-quantized weights, as far as a kernel can tell them apart.
struct BlockTypes {
  BlockFormat format;
  detail::BlockCoding coding;

  bool operator==(const BlockTypes&) const = default;
};

struct MatmulTypes {
  ElementType lhs;
  ElementType rhs;
  ElementType sum;
  /// Every element of the rhs is known to be that small, as in a model that was quantized to 7 bits.
  bool has_small_rhs = false;
  /// With these, the lhs is i8 if it is quantized and otherwise f32, whatever the caller gave.
  std::optional<BlockTypes> blocks = {};
};

/// `lhs` is i8 or f32.
inline MatmulTypes block_matmul_types(ElementType lhs, const BlockTypes& blocks) {
  return {lhs, detail::kBlockBytes, ElementType::f32, false, blocks};
}

/// Every coding that a matrix of this format may have.
std::vector<BlockTypes> codings_of(BlockFormat format);

/// A rule with every key settled.
struct MatmulSchedule {
  /// What its kernels are compiled for: the machine that was asked for, or the one below that this extends.
  Machine machine;
  MatmulTypes types;
  /// As written, over what it inherits.
  MatmulKeys keys;
  /// With a first_kernel of 0.
  detail::MatmulRule rule;
  int lanes;
  int unroll;
  int prefetch_cache;
  /// As in TileShape.
  int dot_group = 1;
};

/// m, n and k, where they are known before the call.
using StaticExtents = std::array<std::optional<std::int64_t>, 3>;

class MatmulRules {
 public:
  MatmulRules(const ScheduleFolder& stock, const Machine& machine, const MatmulTypes& types,
              detail::Cpu cpu = detail::Cpu::other);

  /// Whether the rule's types and instruction set match. The runtime tests sizes and forms, and the compiler
  /// tests the name. Only the stock library tells CPUs apart.
  bool applies(const MatmulKeys& keys) const;

  /// Throws ScheduleError if the keys do not go together. A tile of 0 becomes the loop's static extent.
  MatmulSchedule resolve(const MatmulKeys& keys, const StaticExtents& extents = {}) const;

  /// The stock rules that apply, in order. The last is the general one, which matches every call.
  std::vector<MatmulSchedule> stock() const;

  /// The machine whose stock file has the rules.
  const Machine& machine() const { return machine_; }

  /// Whether the machine that was asked for has rules that the one below it lacks.
  bool has_own_rules() const { return machine_.isa == asked_ || is_tuned_for_extension_; }
  /// The families that have other rules than these.
  const std::set<detail::Cpu>& tuned_cpus() const { return tuned_cpus_; }

 private:
  bool selects(const MatmulKeys& keys);
  void read_stock(const ScheduleFolder& stock);
  std::vector<MatmulKeys> stock_file(const ScheduleFolder& stock) const;
  void read_tuned(const ScheduleFolder& stock);

  Machine machine_;
  Isa asked_;
  MatmulTypes types_;
  detail::Cpu cpu_;
  bool is_tuned_for_extension_ = false;
  std::set<detail::Cpu> tuned_cpus_;
  MatmulKeys general_;
  std::vector<MatmulKeys> special_;
};

/// Every pair of types that the stock library multiplies, each with its sum.
std::vector<MatmulTypes> stock_types();
/// Those with one rhs. The first decides how it is packed.
std::vector<MatmulTypes> stock_types(ElementType rhs);

/// The rules that preferred_layout chooses from on `machine`.
std::vector<detail::MatmulRule> packing_rules(const ScheduleFolder& stock, const Machine& machine,
                                              ElementType rhs, detail::Cpu cpu);

}  // namespace tilewright::gen
