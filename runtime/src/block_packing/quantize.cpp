// Quantizes floats to blocks, and packs those.
//
// The kernels take only dense f32s, so each strip goes through a stage on the stack, a few blocks at a time.
// Only the fit of a block shows whether it can be quantized. So that a refused call leaves the caller's
// memory as it was, every block is then fitted twice: once to check it, and once to store it.
#include <atomic>
#include <cinttypes>
#include <cmath>
#include <cstdio>

#include "block_packing/destination.h"
#include "contract/isa.h"
#include "layout/move.h"
#include "matmul/request.h"
#include "os/float_state.h"

namespace tilewright::detail {
namespace {

constexpr const char* kOperation = "quantize_blocks";

/// The floats in a stage, and so the most in a block.
constexpr int64_t kStageFloats = 4096;

/// The least number that rounds to an f16 infinity.
constexpr float kBeyondF16 = 65520;

Status check_layout(const BlockLayout& layout) {
  if (fit_of(layout) == Fit::none) {
    return Status::error(StatusCode::unsupported,
                         "%s: cannot quantize to %s, though blocks that another tool made can be packed",
                         kOperation, name_of(layout.format));
  }
  if (block_of(layout) <= kStageFloats) return {};
  return Status::error(StatusCode::unsupported, "%s: the block is %d but may be at most %" PRId64, kOperation,
                       layout.block, kStageFloats);
}

Status check_floats(const Destination& destination, const PartList<AnyView>& parts) {
  const BlockLayout& layout = destination.layout();
  int64_t columns_left = layout.n;
  for (std::size_t index = 0; index < parts.count && columns_left >= 0; ++index) {
    const AnyView part = parts[index];
    char name[32];
    std::snprintf(name, sizeof name, "part %zu", index);
    if (part.rank != 2 || !is_block_operand(part.type)) {
      return Status::error(StatusCode::invalid_argument,
                           "%s: %s is %s of rank %d, but must be a matrix of f32, f16 or bf16", kOperation,
                           name, name_of(part.type), part.rank);
    }
    const Region region = region_of(name, part);
    TILEWRIGHT_TRY(destination.check_source(region));
    if (region.shape[0] != layout.k) {
      return Status::error(StatusCode::invalid_argument, "%s: %s is %s but the layout's k is %" PRId64,
                           kOperation, name, ListText(region).c_str(), layout.k);
    }
    columns_left -= region.shape[1];
  }
  if (columns_left == 0) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s: the parts have %s columns than the layout's n, which is %" PRId64, kOperation,
                       columns_left < 0 ? "more" : "fewer", layout.n);
}

/// There is one wherever a packer can run.
const Mover& mover_to_f32(ElementType from) {
  const MoveTable& table = from == ElementType::f16    ? tilewright_convert_f16_f32
                           : from == ElementType::bf16 ? tilewright_convert_bf16_f32
                                                       : tilewright_matmul_move_4;
  return *select_mover(table, usable_isas());
}

class Quantizer {
 public:
  Quantizer(const Destination& destination, const PartList<AnyView>& parts)
      : destination_(destination),
        parts_(parts),
        k_(destination.layout().k),
        block_(block_of(destination.layout())),
        stage_depth_(std::max(block_, kStageFloats / kPanelColumns)),
        limit_(destination.layout().scale_type == ElementType::f16 ? kBeyondF16 : INFINITY) {}

  /// Fits every block, and if `stores` is set, also quantizes it.
  Status run(bool stores) {
    destination_.for_each_strip([&](std::size_t part) { return width_of(part); },
                                [&](const Strip& strip) { run_strip(strip, stores); });
    return first_fault_ == kNoFault ? Status() : describe_fault();
  }

 private:
  static constexpr int64_t kNoFault = INT64_MAX;

  int64_t width_of(std::size_t part) const { return parts_[part].shape[2]; }

  /// Copies `depth` rows of a strip to a stage, and fills up their last block with zeros.
  void load(const Strip& strip, int64_t first_k, int64_t depth, float* stage) const {
    const AnyView part = parts_[strip.part];
    const int64_t* strides = part.strides + 1;
    const int64_t first = first_k * strides[0] + strip.first_in_part * strides[1];
    Dim dims[] = {{strip.columns, strides[1], stage_depth_}, {depth, strides[0], 1}};
    copy(mover_to_f32(part.type), pointer_to(address_of(part.data) + first * size_of(part.type)), stage, dims,
         2);
    if (const int64_t gap = round_up(depth, block_) - depth; gap != 0) {
      Dim padding[] = {{strip.columns, 0, stage_depth_}, {gap, 0, 1}};
      fill(mover_to_f32(ElementType::f32), 0, stage + depth, padding, 2);
    }
  }

  void run_strip(const Strip& strip, bool stores) {
    alignas(kCacheLine) float stage[kStageFloats];
    float fits[kStageFloats / kLeastGroup][kFitFields];
    const int64_t most_columns = kStageFloats / stage_depth_;
    for (int64_t done = 0; done < strip.columns; done += most_columns) {
      const Strip some = {strip.part, strip.first_in_part + done, strip.first + done,
                          std::min(most_columns, strip.columns - done)};
      for (int64_t first_k = 0; first_k < k_; first_k += stage_depth_) {
        const int64_t depth = std::min(stage_depth_, k_ - first_k);
        PackArguments arguments = {.source = {address_of(stage), static_cast<int32_t>(stage_depth_)},
                                   .columns = static_cast<int32_t>(some.columns)};
        destination_.aim(arguments, some.first, first_k, depth);
        arguments.fits = {address_of(fits), arguments.blocks * kFitFields};
        load(some, first_k, depth, stage);
        destination_.kernels().fit(&arguments);
        const std::span found(fits, arguments.columns * arguments.blocks);
        const auto is_storable = [&](const float* fit) {
          return std::abs(fit[kFitScale]) < limit_ && std::abs(fit[kFitShift]) < limit_;
        };
        if (const auto bad = std::ranges::find_if_not(found, is_storable); bad != found.end()) {
          const int64_t index = bad - found.begin();
          note_fault(some.first + index / arguments.blocks, first_k / block_ + index % arguments.blocks);
        } else if (stores) {
          destination_.kernels().quantize(&arguments);
        }
      }
    }
  }

  /// Keeps the first in the order of a file, so that the message is the same for any threads.
  void note_fault(int64_t column, int64_t block) {
    const int64_t fault = column * ceil_div(k_, block_) + block;
    int64_t first = first_fault_;
    while (fault < first && !first_fault_.compare_exchange_weak(first, fault)) {
    }
  }

  Status describe_fault() const {
    const int64_t blocks = ceil_div(k_, block_);
    const int64_t column = first_fault_ / blocks;
    Strip strip = {0, column, column, 1};
    while (strip.first_in_part >= width_of(strip.part)) strip.first_in_part -= width_of(strip.part++);
    const int64_t first_k = first_fault_ % blocks * block_;
    const int64_t depth = std::min(block_, k_ - first_k);
    float stage[kStageFloats];
    load(strip, first_k, depth, stage);
    const float* worst = std::max_element(stage, stage + depth, [](float a, float b) {
      return std::isfinite(a) && !(std::abs(b) <= std::abs(a));
    });
    char what[Status::kMessageBytes];
    std::snprintf(what, sizeof what, "%g, which is too large for the %s scales of %s", *worst,
                  name_of(destination_.layout().scale_type), name_of(destination_.layout().format));
    return Status::error(StatusCode::invalid_argument,
                         "%s: the weight at k = %" PRId64 ", n = %" PRId64 " of part %zu is %s", kOperation,
                         first_k + (worst - stage), strip.first_in_part, strip.part,
                         std::isnan(*worst)   ? "NaN"
                         : std::isinf(*worst) ? "infinite"
                                              : what);
  }

  const Destination& destination_;
  const PartList<AnyView>& parts_;
  int64_t k_;
  int64_t block_;
  int64_t stage_depth_;
  float limit_;  // on the magnitude of a field
  std::atomic<int64_t> first_fault_ = kNoFault;
};

}  // namespace

Result<BlockMatrix> quantize_parts(const BlockPacker* packer, const PartList<AnyView>& parts,
                                   const BlockLayout& layout, const BlockMemory* memory,
                                   const Context& context) {
  Destination destination;
  TILEWRIGHT_TRY(check_parts(kOperation, parts.list, parts.count));
  TILEWRIGHT_TRY(destination.plan(kOperation, packer, layout, memory, context));
  TILEWRIGHT_TRY(check_layout(layout));
  TILEWRIGHT_TRY(check_floats(destination, parts));
  const os::RoundingToNearest rounding;
  Quantizer quantizer(destination, parts);
  if (memory != nullptr) TILEWRIGHT_TRY(quantizer.run(false));
  TILEWRIGHT_TRY(destination.open());
  TILEWRIGHT_TRY(quantizer.run(true));
  return destination.finish();
}

Result<BlockMatrix> quantize_blocks(const BlockPacker* packer, std::span<const AnyView> parts,
                                    const BlockLayout& layout, const BlockMemory* memory,
                                    const Context& context) noexcept {
  return quantize_parts(packer, list_of(parts), layout, memory, context);
}

}  // namespace tilewright::detail
