// What the generator hands to the runtime for one type of rhs: rules and kernels for each lhs type and
// instruction set.
#pragma once

#include <span>

#include "contract/contraction.h"
#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "tilewright/rule.h"

namespace tilewright::detail {

/// The kernels of an epilogue. generators/kernels/stage_kernels.cpp defines them. Those that a type never
/// needs are null.
enum Stage : std::uint8_t {
  kScaleAdd,  // to = clamp(scale * from + other_scale * other)
  kGeluErf,   // these three apply their function before the clamp
  kGeluTanh,
  kSilu,
  kGate,    // to = clamp(from * other)
  kAddF16,  // as kScaleAdd, with a 16-bit other
  kAddBf16,
  kGateF16,  // as kGate, with a 16-bit other and to
  kGateBf16,
  kStoreF16,  // as kScaleAdd, with a 16-bit to
  kStoreBf16,
  kDequantize,  // to = clamp((from * row_scale * other + addend) / scale)
  kRequantize,  // the same, rounded to 8 bits with the zero point `offset`
  kQuantize,    // from / scale, rounded likewise
  kStageCount
};

/// Of a stage for f16 and its twin for bf16, the one for `narrow`.
constexpr Stage stage_for(ElementType narrow, Stage of_f16) {
  return static_cast<Stage>(of_f16 + (narrow == ElementType::bf16 ? 1 : 0));
}

struct MatmulEntry {
  Isa isa;
  ElementType lhs;
  std::span<const MatmulRule> rules;  // the last matches every call
  const Kernel* kernels;
  const Kernel* stages;
  Cpu cpu = Cpu::other;                           // the family that the rules were tuned for
  const tilewright_rule* descriptions = nullptr;  // one for each rule

  /// `rule` is an element of `rules`, and not a copy of one.
  const tilewright_rule& describe(const MatmulRule& rule) const { return descriptions[&rule - rules.data()]; }
};

struct MatmulTable;

/// The short ways of matmul/direct.h, for one type and each form of rhs.
struct DirectPaths {
  template <class Rhs>
  using Path = bool (*)(const MatmulTable& table, const AnyView& lhs, const Rhs& rhs, const AnyView& out,
                        bool accumulate, const Context& context);
  Path<AnyView> plain;
  Path<PackedMatrix> packed;
};
extern const DirectPaths kDirectF32, kDirectF64;

/// Null for a type that has none. A table names its own, so that an app links no others.
constexpr const DirectPaths* direct_paths_of(ElementType rhs) {
  return rhs == ElementType::f32 ? &kDirectF32 : rhs == ElementType::f64 ? &kDirectF64 : nullptr;
}

struct MatmulTable {
  ElementType rhs;
  std::span<const MatmulEntry> entries;  // best first
  const MoveTable* movers[4];            // as in Movers
  const DirectPaths* direct = nullptr;
  std::span<const tilewright_rule> tuned_rules = {};

  /// The best entry that may run here, or null.
  const MatmulEntry* find(ElementType lhs) const {
    const IsaSet isas = usable_isas();
    for (const MatmulEntry& entry : entries) {
      if (entry.lhs == lhs && contains(isas, entry.isa) && suits_this_cpu(entry.cpu)) return &entry;
    }
    return nullptr;
  }

  /// Call only once find has succeeded.
  Movers usable_movers() const {
    Movers usable;
    for (int i = 0; i < 4; ++i) {
      if (movers[i] != nullptr) usable.by_log_bytes[i] = select_mover(*movers[i], usable_isas());
    }
    return usable;
  }
};

}  // namespace tilewright::detail
