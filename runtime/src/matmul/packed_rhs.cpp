// Packs a rhs once, for many matmuls, and unpacks it again, whole or by columns.
#include <algorithm>
#include <cinttypes>

#include "contract/select.h"
#include "contract/types.h"
#include "matmul/block_copy.h"
#include "matmul/gemm.h"
#include "matmul/request.h"
#include "os/memory.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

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
  if (view.rank == 2 && view.type == layout.type && view.shape[1] == layout.k && view.shape[2] == layout.n)
    return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s: %s is %s %s but the layout is for %" PRId64 "x%" PRId64 " %s", operation, name,
                       ListText(region).c_str(), name_of(view.type), layout.k, layout.n,
                       name_of(layout.type));
}

/// All that a copy from a packed matrix needs, but for the shape of `out`.
Status check_unpacking(const char* operation, const MatmulTable& table, const PackedMatrix& packed,
                       const AnyView& out) {
  const Region result = region_of("out", out);
  PackedSize size = {};
  TILEWRIGHT_TRY(measure_packed(operation, packed.layout, size));
  TILEWRIGHT_TRY(check_packed(operation, table.rhs, packed.layout, packed.data, size.bytes));
  TILEWRIGHT_TRY(check_region(operation, result));
  TILEWRIGHT_TRY(check_distinct_elements(operation, result));
  TILEWRIGHT_TRY(check_disjoint(operation, result, bytes_region("the packed rhs", packed.data, size.bytes)));
  return table.find(natural_lhs(table.rhs)) != nullptr ? Status() : no_usable_isa(operation);
}

/// Checks each part, and gives the shape of them all together.
Status measure_parts(const RhsParts& parts, ElementType type, AnyView& joined) {
  if (parts.count == 0)
    return Status::error(StatusCode::invalid_argument, "pack_rhs: there are no matrices to join");
  joined = parts.at(parts.list, 0);
  TILEWRIGHT_TRY(check_region("pack_rhs", region_of("rhs", joined)));
  for (std::size_t i = 1; i < parts.count; ++i) {
    const AnyView part = parts.at(parts.list, i);
    TILEWRIGHT_TRY(check_region("pack_rhs", region_of("rhs", part)));
    if (part.type != type || part.shape[1] != joined.shape[1]) {
      return Status::error(StatusCode::invalid_argument,
                           "pack_rhs: matrix %zu is %s %s but the first has %" PRId64 " rows of %s", i,
                           ListText(region_of("rhs", part)).c_str(), name_of(part.type), joined.shape[1],
                           name_of(type));
    }
    if (__builtin_add_overflow(joined.shape[2], part.shape[2], &joined.shape[2]))
      return Status::error(StatusCode::invalid_argument,
                           "pack_rhs: the matrices have too many columns together");
  }
  return {};
}

RhsParts only_part(const AnyView& rhs) {
  return {&rhs, 1, [](const void* view, std::size_t) { return *static_cast<const AnyView*>(view); }};
}

/// Calls visit(part, span) for the stretch of `columns` that each part has. A part is indexed as the whole
/// is.
template <class Visit>
void for_each_part_in(const RhsParts& parts, Span columns, const Visit& visit) {
  int64_t first = 0;
  for (std::size_t i = 0; i < parts.count && first < columns.end(); ++i) {
    const AnyView view = parts.at(parts.list, i);
    const int64_t begin = std::max(first, columns.first);
    const int64_t end = std::min(first + view.shape[2], columns.end());
    Operand part = operand_of(view);
    part.data -= static_cast<Address>(first) * static_cast<Address>(part.columns.inner) * size_of(part.type);
    if (begin < end) visit(part, Span{begin, end - begin});
    first += view.shape[2];
  }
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

Status pack_rhs(const MatmulTable& table, const RhsParts& parts, const PackedLayout& layout, void* memory,
                std::size_t bytes, const Context& context) noexcept {
  constexpr const char* kOperation = "pack_rhs";
  PackedSize size = {};
  TILEWRIGHT_TRY(check_context(kOperation, context));
  TILEWRIGHT_TRY(check_packed(kOperation, table.rhs, layout, memory, bytes));
  TILEWRIGHT_TRY(measure_packed(kOperation, layout, size));
  AnyView joined;
  TILEWRIGHT_TRY(measure_parts(parts, table.rhs, joined));
  TILEWRIGHT_TRY(check_matrix(kOperation, "rhs", joined, layout));
  for (std::size_t i = 0; i < parts.count; ++i) {
    TILEWRIGHT_TRY(check_disjoint(kOperation, bytes_region("the packed memory", memory, size.bytes),
                                  region_of("rhs", parts.at(parts.list, i))));
  }
  const MatmulEntry* entry = table.find(natural_lhs(table.rhs));
  if (entry == nullptr) return no_usable_isa(kOperation);
  if (size.bytes == 0) return {};

  const Movers movers = table.usable_movers();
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
    for_each_part_in(parts, columns, [&](const Operand& from, Span span) {
      pack_block(movers, from, to, {0, layout.k}, span, layout.tile_k, 1);
      if (has_sums) sum_columns(*entry, movers, from, layout.k, span, address_of(memory) + size.tiles_bytes);
    });
    const Span padding = {columns.end(), round_up(columns.size, layout.tile_n) - columns.size};
    zero_block(movers, to, {0, round_up(layout.k, layout.tile_k)}, padding);
  });
  return {};
}

Result<PackedMatrix> pack_rhs(const MatmulTable& table, const RhsParts& parts,
                              const Context& context) noexcept {
  AnyView joined;
  TILEWRIGHT_TRY(measure_parts(parts, table.rhs, joined));
  const Result<PackedLayout> layout = preferred_layout(table, joined.shape[1], joined.shape[2]);
  if (!layout.ok()) return layout.status();
  const std::size_t bytes = *packed_bytes(*layout);
  std::unique_ptr<void, Free> memory(os::allocate_lines(bytes));
  if (!memory) return Status::error(StatusCode::out_of_memory, "pack_rhs: cannot allocate %zu bytes", bytes);
  TILEWRIGHT_TRY(pack_rhs(table, parts, *layout, memory.get(), bytes, context));
  return PackedMatrix{*layout, memory.release()};
}

Status pack_rhs(const MatmulTable& table, const AnyView& rhs, const PackedLayout& layout, void* memory,
                std::size_t bytes, const Context& context) noexcept {
  return pack_rhs(table, only_part(rhs), layout, memory, bytes, context);
}

Result<PackedMatrix> pack_rhs(const MatmulTable& table, const AnyView& rhs, const Context& context) noexcept {
  return pack_rhs(table, only_part(rhs), context);
}

Status unpack_rhs(const MatmulTable& table, const PackedMatrix& packed, const AnyView& out) noexcept {
  constexpr const char* kOperation = "unpack_rhs";
  const PackedLayout& layout = packed.layout;
  TILEWRIGHT_TRY(check_unpacking(kOperation, table, packed, out));
  TILEWRIGHT_TRY(check_matrix(kOperation, "out", out, layout));
  copy_block(table.usable_movers(), operand_of(packed), operand_of(out), {0, layout.k}, {0, layout.n});
  return {};
}

Status read_columns(const MatmulTable& table, const PackedMatrix& packed,
                    const View<const int32_t, 1>& columns, const AnyView& out) noexcept {
  constexpr const char* kOperation = "read_columns";
  const PackedLayout& layout = packed.layout;
  TILEWRIGHT_TRY(check_unpacking(kOperation, table, packed, out));
  TILEWRIGHT_TRY(check_columns(columns, out, layout.k, layout.n));
  const Movers movers = table.usable_movers();
  const Operand all = operand_of(packed);
  const Operand rows = operand_of(out);
  for (int64_t i = 0; i < columns.shape[0] && layout.k > 0; ++i) {
    const Operand from = {all.at(0, columns.data[i * columns.strides[0]]), all.type, false, all.rows, {1}};
    const Operand to = {rows.at(i, 0), rows.type, false, rows.columns, {1}};
    copy_block(movers, from, to, {0, layout.k}, {0, 1});
  }
  return {};
}

Status check_columns(const View<const int32_t, 1>& columns, const AnyView& out, int64_t k, int64_t n) {
  constexpr const char* kOperation = "read_columns";
  const Region indices = region_of("columns", columns, sizeof(int32_t));
  TILEWRIGHT_TRY(check_region(kOperation, indices));
  if (out.shape[1] != columns.shape[0] || out.shape[2] != k) {
    return Status::error(StatusCode::invalid_argument,
                         "%s: out is %s but must be %" PRId64 "x%" PRId64 ", with a row for each column",
                         kOperation, ListText(region_of("out", out)).c_str(), columns.shape[0], k);
  }
  TILEWRIGHT_TRY(check_disjoint(kOperation, region_of("out", out), indices));
  for (int64_t i = 0; i < columns.shape[0]; ++i) {
    const int32_t column = columns.data[i * columns.strides[0]];
    if (column >= 0 && column < n) continue;
    return Status::error(StatusCode::invalid_argument,
                         "%s: columns[%" PRId64 "] is %d but the matrix has %" PRId64 " columns", kOperation,
                         i, column, n);
  }
  return {};
}

}  // namespace tilewright::detail
