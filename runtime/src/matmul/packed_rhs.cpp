// Packs a rhs once, for many matmuls, and unpacks it again.
#include <algorithm>
#include <cinttypes>

#include "contract/select.h"
#include "contract/types.h"
#include "matmul/block_copy.h"
#include "matmul/gemm.h"
#include "matmul/request.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

constexpr int64_t kAdjacent = 1;

/// Stands for a thread_work_per_byte of 0, which a rule has if no schedule gave it that key.
constexpr int64_t kUnstatedWorkPerByte = 16;

/// The bytes to pack that are worth one more thread.
int64_t bytes_per_thread(const MatmulRule& rule) {
  return ceil_div(rule.thread_grain,
                  rule.thread_work_per_byte != 0 ? rule.thread_work_per_byte : kUnstatedWorkPerByte);
}

/// The lhs whose rules decide the layout.
ElementType natural_lhs(ElementType rhs) { return find_rhs_row(rhs)->lhs().front(); }

Status check_matrix(const char* operation, const char* name, const AnyView& view,
                    const PackedLayout& layout) {
  const Region region = region_of(name, view);
  if (view.rank == 2 && view.type == layout.type && view.shape[1] == layout.k && view.shape[2] == layout.n) {
    return check_region(operation, region);
  }
  return Status::error(StatusCode::invalid_argument,
                       "%s: %s is %s %s but the layout is for %" PRId64 "x%" PRId64 " %s", operation, name,
                       ListText(region).c_str(), name_of(view.type), layout.k, layout.n,
                       name_of(layout.type));
}

/// A row of ones times the rhs.
void sum_columns(const MatmulEntry& entry, const Movers& movers, const Operand& rhs, int64_t k, Span columns,
                 Address sums) {
  static constexpr std::uint8_t kOne = 1;
  Contraction contraction;
  contraction.extent[kM] = 1;
  contraction.extent[kN] = columns.size;
  contraction.extent[kK] = k;
  contraction.lhs = {address_of(&kOne), ElementType::u8, false, {0}, {0}};
  contraction.rhs = rhs;
  contraction.rhs.data = rhs.at(0, columns.first);
  contraction.out = {sums + columns.first * sizeof(int32_t), ElementType::i32, false, {1}, {1}};
  walk_on_stack(contraction, {&entry.rules.back(), entry.kernels, movers});
}

}  // namespace

Result<PackedLayout> preferred_layout(const MatmulTable& table, int64_t k, int64_t n) noexcept {
  const MatmulEntry* entry = table.find(natural_lhs(table.rhs));
  if (entry == nullptr) return no_usable_isa("pack_rhs");
  const PackedLayout layout = packed_layout_of(rule_for_packing(entry->rules, k, n), table.rhs, k, n);
  PackedSize size = {};
  TILEWRIGHT_TRY(measure_packed("pack_rhs", layout, size));
  return layout;
}

Status pack_rhs(const MatmulTable& table, const AnyView& rhs, const PackedLayout& layout, void* memory,
                std::size_t bytes, const Context& context) noexcept {
  constexpr const char* kOperation = "pack_rhs";
  PackedSize size = {};
  TILEWRIGHT_TRY(check_context(kOperation, context));
  TILEWRIGHT_TRY(check_packed(kOperation, table.rhs, layout, memory, bytes));
  TILEWRIGHT_TRY(measure_packed(kOperation, layout, size));
  TILEWRIGHT_TRY(check_matrix(kOperation, "rhs", rhs, layout));
  TILEWRIGHT_TRY(check_disjoint(kOperation, {"the packed memory", memory, 1, 1, &size.bytes, &kAdjacent},
                                region_of("rhs", rhs)));
  const MatmulEntry* entry = table.find(natural_lhs(table.rhs));
  if (entry == nullptr) return no_usable_isa(kOperation);
  if (size.bytes == 0) return {};

  const Movers movers = table.usable_movers();
  const Operand from = operand_of(rhs);
  const Operand to = operand_of(PackedMatrix{layout, memory});
  const bool has_sums = is_quantized(layout.type);
  if (has_sums) {
    const int64_t used = round_up(layout.k, layout.tile_k) * round_up(layout.n, layout.tile_n);
    Dim gap = {size.tiles_bytes - used, 0, 1};
    fill(movers.of(layout.type), 0, pointer_to(address_of(memory) + used), &gap, 1);
  }
  const int workers = static_cast<int>(
      std::clamp<int64_t>(size.bytes / bytes_per_thread(entry->rules.back()), 1, thread_limit(context)));
  const int64_t width = round_up(ceil_div(layout.n, workers), layout.tile_n);
  run_pieces(context, workers, ceil_div(layout.n, width), [&](int, int64_t piece) {
    const Span columns = {piece * width, std::min(width, layout.n - piece * width)};
    pack_block(movers, from, to, {0, layout.k}, columns, layout.tile_k, layout.tile_n);
    if (has_sums) sum_columns(*entry, movers, from, layout.k, columns, address_of(memory) + size.tiles_bytes);
  });
  return {};
}

Result<PackedMatrix> pack_rhs(const MatmulTable& table, const AnyView& rhs, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_region("pack_rhs", region_of("rhs", rhs)));
  const Result<PackedLayout> layout = preferred_layout(table, rhs.shape[1], rhs.shape[2]);
  if (!layout.ok()) return layout.status();
  const std::size_t bytes = *packed_bytes(*layout);
  std::unique_ptr<void, Free> memory(
      std::aligned_alloc(kCacheLine, round_up(static_cast<int64_t>(bytes) + 1, kCacheLine)));
  if (!memory) return Status::error(StatusCode::out_of_memory, "pack_rhs: cannot allocate %zu bytes", bytes);
  TILEWRIGHT_TRY(pack_rhs(table, rhs, *layout, memory.get(), bytes, context));
  return PackedMatrix{*layout, memory.release()};
}

Status unpack_rhs(const MatmulTable& table, const PackedMatrix& packed, const AnyView& out) noexcept {
  constexpr const char* kOperation = "unpack_rhs";
  const PackedLayout& layout = packed.layout;
  PackedSize size = {};
  TILEWRIGHT_TRY(measure_packed(kOperation, layout, size));
  TILEWRIGHT_TRY(check_packed(kOperation, table.rhs, layout, packed.data, size.bytes));
  TILEWRIGHT_TRY(check_matrix(kOperation, "out", out, layout));
  TILEWRIGHT_TRY(check_distinct_elements(kOperation, region_of("out", out)));
  TILEWRIGHT_TRY(check_disjoint(kOperation, region_of("out", out),
                                {"the packed rhs", packed.data, 1, 1, &size.bytes, &kAdjacent}));
  if (table.find(natural_lhs(table.rhs)) == nullptr) return no_usable_isa(kOperation);
  copy_block(table.usable_movers(), operand_of(packed), operand_of(out), {0, layout.k}, {0, layout.n});
  return {};
}

}  // namespace tilewright::detail
