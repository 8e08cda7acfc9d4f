#include "rules/matmul_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "contract/cover.h"
#include "rules/block_rules.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;
using detail::kK;
using detail::kM;
using detail::kN;
using detail::MatmulRule;
using detail::PackLevel;
using std::int64_t;
using enum ElementType;

/// Halide takes larger allocations from its runtime.
constexpr int64_t kMaxKernelSumBytes = 16 * 1024;

/// A kernel that is vectorized along k unrolls a whole tile of k, so this bounds its code.
constexpr int64_t kMaxVectorizedDepth = 256;

bool is_general(const MatmulKeys::When& when) {
  return when.name.empty() && when.lhs == detail::kAnyForm && when.rhs == detail::kAnyForm &&
         when.aliased == 0 && std::ranges::all_of(when.sizes, [](auto range) {
           return range.least == 0 && range.most == INT64_MAX;
         });
}

MatmulKeys inherit(const MatmulKeys& keys, const MatmulKeys& base) {
  return matmul_key_table().inherit(keys, base);
}

/// One rule covers several types, so an `as` that would change this one's values is passed over.
ElementType kernel_lhs(const MatmulTypes& types, std::optional<ElementType> as) {
  if (types.sum == f32 && as == f32 && detail::is_narrow_float(types.lhs)) return f32;
  if (types.sum != i32 || types.rhs != i8) return types.lhs;
  const bool to_integer = as && as != f32;
  if (types.lhs == f32) return to_integer ? *as : i16;
  return to_integer && size_of(types.lhs) == 1 ? *as : types.lhs;
}

void settle_tile(MatmulSchedule& schedule, const MatmulKeys::Triple& fallback, const StaticExtents& extents) {
  const MatmulKeys& keys = schedule.keys;
  int64_t* tile = schedule.rule.tile;
  const std::pair<const MatmulKeys::Operand*, const char*> operands[] = {
      {&keys.rhs, "rhs"}, {&keys.lhs, "lhs"}, {&keys.out, "out"}};  // each lacks the loop of its index
  for (const detail::Loop loop : {kM, kN, kK}) {
    tile[loop] = keys.tile.value_or(fallback)[loop];
    if (tile[loop] != 0) continue;
    bool copied_by_tile = false;
    for (int operand = 0; operand < 3; ++operand) {
      if (operand == loop || operands[operand].first->pack != PackLevel::tile) continue;
      copied_by_tile = true;
      if (extents[loop]) continue;
      keys.fail(
          "tile",
          fmt::format(R"({} has pack = "tile", but {} is untiled and dynamic, so it has no static bound)",
                      operands[operand].second, "mnk"[loop]));
    }
    // Where nothing shows the tile, walking a long loop in the usual steps computes the same.
    const bool whole = extents[loop] && (copied_by_tile || *extents[loop] <= kMaxTileExtent);
    tile[loop] = std::max<int64_t>(whole ? *extents[loop] : fallback[loop], 1);
  }
  for (const auto& [a, b] : {std::pair{kM, kK}, {kK, kN}, {kM, kN}}) {
    if (tile[a] <= kMaxTileElements / tile[b]) continue;
    keys.fail("tile", fmt::format("a tile may have at most {} elements, not {}x{}", kMaxTileElements, tile[a],
                                  tile[b]));
  }
}

bool has_dot_product(const MatmulSchedule& schedule, int64_t group) {
  const ElementType lhs = schedule.rule.kernel_lhs;
  const ElementType rhs = schedule.types.rhs;

  if (schedule.types.sum == f32) {
    return lhs == bf16 && rhs == bf16 && group == 2 && schedule.machine.has(detail::kBf16DotProduct);
  }
  if (group == 8)
    return lhs == i8 && rhs == i8 && schedule.types.sum == i32 &&
           schedule.machine.has(detail::kByteMatrixProduct);
  const auto narrow = [](ElementType type) { return type == i8 || type == u8 || type == i16; };
  return schedule.types.sum == i32 && narrow(lhs) && narrow(rhs) && (group == 2 || group == 4);
}

/// Without such an instruction, bytes are widened and multiplied in pairs.
bool multiplies_four_bytes(const MatmulSchedule& schedule) {
  const ElementType lhs = schedule.rule.kernel_lhs;
  return schedule.types.rhs == i8 && ((lhs == u8 && schedule.machine.has(detail::kMixedByteDotProduct)) ||
                                      (lhs == i8 && schedule.machine.has(detail::kSignedByteDotProduct)));
}

/// The layouts decide where a kernel finds its vectors.
void settle_kind(MatmulSchedule& schedule) {
  const MatmulKeys& keys = schedule.keys;
  MatmulRule& rule = schedule.rule;
  const bool along_k = keys.vectorize == kK;
  const bool dot = has_dot_product(schedule, rule.tile[kK]);
  const bool pairs = schedule.types.rhs == bf16 && rule.tile[kK] == 2;
  rule.lhs.order = keys.lhs.layout.value_or(detail::TileOrder{});
  rule.rhs.order = keys.rhs.layout.value_or(detail::TileOrder{true, along_k || dot || pairs});
  rule.out.order = keys.out.layout.value_or(detail::TileOrder{});

  const bool lhs_along_k =
      !rule.lhs.order.column_major_inside || rule.tile[kM] == 1 || rule.kernel_lhs != schedule.types.lhs;
  const bool rhs_along_k = rule.rhs.order.column_major_inside || rule.tile[kN] == 1;
  if (along_k) {
    if (rule.tile[kK] < 2 || rule.tile[kK] > kMaxVectorizedDepth)
      keys.fail("vectorize",
                fmt::format(R"(vectorize = "k" needs a tile whose k is 2 to {})", kMaxVectorizedDepth));
    if (!lhs_along_k || !rhs_along_k)
      keys.fail("vectorize", R"(vectorize = "k" needs lhs and rhs layouts that end in k)");
    rule.kind = KernelKind::along_k;
    const int group = multiplies_four_bytes(schedule) ? 4 : 2;
    if (rule.tile[kK] > group && rule.tile[kK] % group == 0 && has_dot_product(schedule, group))
      schedule.dot_group = group;
  } else if (rule.tile[kK] > 1 && rule.rhs.order.column_major_inside) {
    rule.kind = dot && lhs_along_k ? KernelKind::dot : KernelKind::interleaved;
  }
}

/// `first`, and then the powers of two below it.
std::vector<int64_t> halving_from(int64_t first) {
  std::vector<int64_t> sizes = {first};
  while (sizes.back() > 1)
    sizes.push_back(static_cast<int64_t>(std::bit_floor<std::uint64_t>(sizes.back() - 1)));
  return sizes;
}

/// The largest part of `extent` that is at most `most`, when it is cut evenly.
int64_t even_share(int64_t extent, int64_t most) {
  return detail::ceil_div(extent, detail::ceil_div(extent, std::max<int64_t>(most, 1)));
}

/// The rows and columns of the largest kernel of a rule that lists none. One side is chosen first, so as to
/// leave registers for the reserve of the other, and the other then takes what is left.
std::pair<int64_t, int64_t> largest_kernel(const MatmulSchedule& schedule) {
  const int64_t* tile = schedule.rule.tile;
  const MatmulKeys::DefaultKernels& limits = schedule.keys.default_kernels;
  const int64_t max_side = *limits.max_side;
  const std::vector<int64_t>& reserve = *limits.reserve;
  const int64_t registers = schedule.machine.vector_registers * *limits.sums_percent / 100;
  if (schedule.rule.kind == KernelKind::along_k) {
    const int64_t sums = registers / detail::ceil_div(tile[kK], schedule.lanes);
    const int64_t rows = even_share(tile[kM], std::min(tile[kN] == 1 ? sums : sums / reserve[kN], max_side));
    return {rows, even_share(tile[kN], std::min(sums / rows, max_side))};
  }
  const int64_t row_registers = schedule.machine.vector_registers * *limits.row_percent / 100;
  const int64_t most_vectors = std::min(registers / std::min(tile[kM], reserve[kM]), row_registers);
  const int64_t vectors = even_share(detail::ceil_div(tile[kN], schedule.lanes), most_vectors);
  return {even_share(tile[kM], std::min(registers / vectors, max_side)),
          std::min(tile[kN], vectors * schedule.lanes)};
}

void settle_kernels(MatmulSchedule& schedule) {
  const MatmulKeys& keys = schedule.keys;
  MatmulRule& rule = schedule.rule;
  const int lanes = schedule.lanes;
  const bool masks = keys.mask.value_or(false) && lanes > 1 && rule.kind != KernelKind::along_k &&
                     rule.tile[kN] % lanes == 0;
  const auto [most_rows, most_columns] = largest_kernel(schedule);
  const std::vector<int64_t> rows = keys.kernel_rows.value_or(halving_from(most_rows));
  std::vector<int64_t> columns = halving_from(most_columns);
  if (masks) {
    std::erase_if(columns, [&](int64_t width) { return width < lanes; });
    // A kernel is masked only if the next is one vector narrower. Of 4, 2 and 1 vectors, only 3 is missing.
    if (most_columns == 4 * lanes) columns.insert(columns.begin() + 1, 3 * lanes);
  }
  columns = keys.kernel_columns.value_or(columns);

  if (rows.back() != 1) keys.fail("kernels", "the kernels' rows must end in 1");
  if (columns.back() != (masks ? lanes : 1) ||
      (masks && std::ranges::any_of(columns, [&](int64_t c) { return c % lanes != 0; }))) {
    keys.fail("kernels",
              masks ? fmt::format("with masks, the kernels' columns must be multiples of {0} that end in {0}",
                                  lanes)
                    : "without masks, the kernels' columns must end in 1");
  }
  const int64_t row_bytes = columns.front() * size_of(rule.sum);
  if (row_bytes > detail::kMaxKernelRowBytes ||
      rows.front() * row_bytes * (rule.kind == KernelKind::along_k ? rule.tile[kK] : 1) >
          kMaxKernelSumBytes) {
    keys.fail("kernels",
              fmt::format("a kernel may hold {} bytes of sums, and {} in a row; {}x{} is more",
                          kMaxKernelSumBytes, detail::kMaxKernelRowBytes, rows.front(), columns.front()));
  }

  for (const int64_t height : rows) rule.rows[rule.row_sizes++] = height;
  const auto add = [&](int64_t least, int64_t most) {
    rule.least_columns[rule.column_sizes] = least;
    rule.columns[rule.column_sizes++] = most;
  };
  const bool has_mask_registers = schedule.machine.has(detail::kMasksAnyElement);
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const int64_t vectors = columns[c] / lanes;
    // Beside the sums and a row of the rhs go an element of the lhs, and perhaps the mask.
    const bool has_room = vectors == 1 || has_mask_registers ||
                          (rows.front() + 1) * vectors + 2 <= schedule.machine.vector_registers;
    const bool masked =
        masks && has_room && columns[c] - lanes == (c + 1 < columns.size() ? columns[c + 1] : 0);
    // A mask costs instructions, so the widest kernel has a twin without one. With mask registers they are so
    // few that a kernel of one vector, which waits on its loads anyway, does without.
    if (!masked || (c == 0 && (vectors > 1 || !has_mask_registers))) add(columns[c], columns[c]);
    if (masked) add(columns[c] - lanes + 1, columns[c]);
  }
}

/// The kernels for thin products: those that read several panels, or one column, or a partial tile of k.
void settle_thin_kernels(MatmulSchedule& schedule) {
  const MatmulKeys& keys = schedule.keys;
  MatmulRule& rule = schedule.rule;
  if (rule.kind == KernelKind::along_k) {
    const bool has_masks = schedule.machine.has(detail::kMasksAnyElement) ||
                           std::min(size_of(rule.kernel_lhs), size_of(schedule.types.rhs)) >= 4;
    rule.masks_depth = keys.mask.value_or(false) && has_masks && schedule.unroll == 1;
    if (keys.rhs_panel || keys.column_rows.value_or(0) != 0)
      keys.fail("vectorize", R"(rhs.panel and kernels.column need vectorize = "n")");
    return;
  }
  if (const int64_t panel = keys.rhs_panel.value_or(0); panel != 0) {
    // No kernel may begin in the middle of one panel and end in the next.
    bool fits = rule.tile[kN] % panel == 0 && panel % schedule.lanes == 0 &&
                std::ranges::count(rule.columns, panel) != 0;
    for (int c = 0; c < rule.column_sizes; ++c)
      fits &= rule.columns[c] <= panel ||
              (rule.columns[c] % panel == 0 && rule.least_columns[c] == rule.columns[c]);
    if (!fits) {
      keys.fail("rhs",
                "rhs.panel must be whole vectors and the width of a kernel, and the tile and the wider "
                "kernels must be whole panels, with no mask");
    }
    rule.panel = panel;
  }
  if (const int64_t rows = keys.column_rows.value_or(0); rows != 0) {
    if (schedule.lanes == 1 || rows % schedule.lanes != 0)
      keys.fail("kernels",
                fmt::format("kernels.column must be whole vectors, which have {} sums", schedule.lanes));
    if (rule.lhs.order.column_major_inside && (rule.tile[kK] > 1 || rule.kernel_lhs != schedule.types.lhs))
      keys.fail("kernels",
                "with a lhs.layout that ends in m, kernels.column needs a tile whose k is 1, and no lhs.as");
    if (!rule.lhs.order.column_major_inside && (rule.tile[kK] > 2 || rule.sum == i32))
      keys.fail(
          "kernels",
          "with a lhs.layout that ends in k, kernels.column needs floats, and a tile whose k is 1 or 2");
    rule.column_rows = rows;
  }
}

/// Turns the shares of the caches into what a block's size is multiplied by.
void settle_caches(MatmulSchedule& schedule) {
  MatmulRule& rule = schedule.rule;
  // A block-quantized rhs is expanded to the type of the lhs.
  const int64_t bytes[] = {size_of(rule.kernel_lhs),
                           size_of(schedule.types.blocks ? rule.kernel_lhs : schedule.types.rhs)};
  const auto share = [](int64_t used, const MatmulKeys::Number& percent) {
    return percent.value_or(0) == 0 ? 0 : detail::ceil_div(used * 100, *percent);
  };
  // L1 keeps what one call of a kernel has in common with the next.
  const bool goes_down =
      rule.tile[kN] <= rule.columns[0] && (rule.tile[kM] > rule.rows[0] || rule.inner_tiles == kM);
  rule.l1_bytes_per_k =
      share(goes_down ? rule.columns[0] * bytes[kN] : rule.rows[0] * bytes[kM], schedule.keys.cache_l1);
  rule.l2_bytes_per_element = share(bytes[rule.inner_tiles], schedule.keys.cache_l2);
}

/// The fields that are not a plain copy of one key.
void settle_walk(const MatmulKeys& keys, MatmulRule& rule) {
  const auto loop_of = [](char letter) {
    return static_cast<detail::Loop>(std::string_view("MNKmnk").find(letter) % 3);
  };
  std::ranges::copy(keys.when.sizes, rule.when);
  rule.when_lhs = keys.when.lhs;
  rule.when_rhs = keys.when.rhs;
  rule.when_aliased = keys.when.aliased;
  if (keys.order) {
    std::ranges::transform(keys.order->substr(0, 3), rule.block_order, loop_of);
    rule.inner_tiles = loop_of(keys.order->back());
  }
  rule.fuses_copy = keys.rhs_fuse.value_or(false) && rule.rhs.pack == PackLevel::block &&
                    rule.kind == KernelKind::rows && rule.tile[kK] == 1 && rule.tile[kN] == rule.columns[0] &&
                    rule.tile[kM] >= rule.rows[0] && rule.panel == 0 &&
                    rule.least_columns[0] == rule.columns[0] && (rule.when_rhs & detail::kPlain) != 0;
  if (rule.kind == KernelKind::rows && rule.tile[kK] == 1 && keys.unroll.value_or(1) == 1)
    rule.burst = static_cast<std::uint8_t>(keys.burst.value_or(1));
  const bool takes_any_depth = rule.kind == KernelKind::rows ? rule.tile[kK] == 1 : rule.masks_depth;
  const bool aims_prefetch = rule.prefetch_lines > 0 && (rule.prefetch_lhs || rule.prefetch_ahead != 0);
  rule.is_direct = takes_any_depth && !needs_adjacent_rows(rule) && !aims_prefetch &&
                   rule.lhs.pack == PackLevel::edges && rule.out.pack == PackLevel::edges &&
                   (rule.rhs.pack == PackLevel::edges || rule.rhs.pack == PackLevel::block);
}

}  // namespace

MatmulRules::MatmulRules(const ScheduleFolder& stock, const Machine& machine, const MatmulTypes& types,
                         detail::Cpu cpu)
    : machine_(machine), asked_(machine.isa), types_(types), cpu_(cpu) {
  read_stock(stock);
  general_ = inherit(general_, matmul_key_table().fallbacks());
  read_tuned(stock);
}

bool MatmulRules::selects(const MatmulKeys& keys) {
  if (!applies(keys)) return false;
  const std::vector<detail::Cpu>& cpus = keys.when.cpus;
  if (cpus.empty() || std::ranges::count(cpus, cpu_) != 0) return true;
  tuned_cpus_.insert(cpus.begin(), cpus.end());
  return false;
}

void MatmulRules::read_tuned(const ScheduleFolder& stock) {
  std::vector<MatmulKeys> tuned;
  for (const Section& file : stock.tuned) {
    for (const MatmulKeys& keys : read_matmul_keys(file)) {
      if (!selects(keys)) continue;
      tuned.push_back(keys);
      is_tuned_for_extension_ |= std::ranges::count(keys.when.isas, asked_) != 0;
    }
  }

  special_.insert(special_.begin(), tuned.begin(), tuned.end());
}

std::vector<MatmulKeys> MatmulRules::stock_file(const ScheduleFolder& stock) const {
  if (!types_.blocks) return read_matmul_keys(stock(machine_.isa_name() + ".toml"));
  std::vector<MatmulKeys> rules = read_matmul_keys(stock("blocks.toml"));
  // A rule that names no instruction set is for those that extend none.
  std::erase_if(rules, [&](const MatmulKeys& keys) {
    return keys.when.isas.empty() ? machine_.is_extension()
                                  : std::ranges::count(keys.when.isas, machine_.isa) == 0;
  });
  return rules;
}

void MatmulRules::read_stock(const ScheduleFolder& stock) {
  for (const MatmulKeys& keys : read_matmul_keys(stock("defaults.toml"))) {
    if ((types_.blocks && keys.when.types.empty()) || selects(keys))
      general_ = general_.source ? inherit(general_, keys) : keys;
  }
  if (types_.blocks) general_ = defaults_for_blocks(general_);
  // An extension with no rule for these types takes those of its base.
  for (;; machine_ = find_machine(machine_.target, name_of(detail::row_of(machine_.isa).base))) {
    for (const MatmulKeys& keys : stock_file(stock)) {
      if (!selects(keys)) continue;
      if (is_general(keys.when)) {
        general_ = inherit(keys, general_);
        return;
      }
      special_.push_back(keys);
    }
    if (!special_.empty() || !machine_.is_extension()) return;
  }
}

bool MatmulRules::applies(const MatmulKeys& keys) const {
  const auto& [types, isas] = std::tie(keys.when.types, keys.when.isas);
  const auto has_types = [&](const auto& pattern) {
    if (pattern.lhs.value_or(types_.lhs) != types_.lhs || pattern.is_blocks != types_.blocks.has_value())
      return false;
    if (types_.blocks) return pattern.format.value_or(types_.blocks->format) == types_.blocks->format;
    return (types_.has_small_rhs || !pattern.is_small) && pattern.rhs == types_.rhs;
  };
  // Block-quantized weights take few of the keys, so a rule must ask for them.
  if (types.empty() && types_.blocks) return false;
  const auto has_isa = [&](Isa isa) { return isa == asked_ || isa == machine_.isa; };
  return (types.empty() || std::ranges::any_of(types, has_types)) &&
         (isas.empty() || std::ranges::any_of(isas, has_isa));
}

MatmulSchedule MatmulRules::resolve(const MatmulKeys& written, const StaticExtents& extents) const {
  const MatmulKeys keys = inherit(written, general_);
  MatmulSchedule schedule = {machine_,
                             types_,
                             keys,
                             {},
                             static_cast<int>(keys.lanes.value_or(machine_.lanes(size_of(types_.sum)))),
                             static_cast<int>(keys.unroll.value_or(1)),
                             static_cast<int>(keys.prefetch_cache.value_or(1))};
  matmul_key_table().fill(keys, schedule.rule);
  schedule.rule.sum = types_.sum;
  schedule.rule.kernel_lhs = kernel_lhs(types_, keys.lhs_as);
  settle_tile(schedule, general_.tile.value_or(MatmulKeys::Triple{1, 1, 1}),
              types_.blocks ? StaticExtents{} : extents);
  if (types_.blocks) {
    settle_block_kernels(schedule);
  } else {
    settle_kind(schedule);
    settle_kernels(schedule);
    settle_thin_kernels(schedule);
  }
  settle_walk(keys, schedule.rule);
  settle_caches(schedule);
  if (types_.blocks) settle_block_walk(schedule);
  return schedule;
}

std::vector<MatmulSchedule> MatmulRules::stock() const {
  std::vector<MatmulSchedule> schedules;
  for (const MatmulKeys& keys : special_) {
    if (keys.when.name.empty()) schedules.push_back(resolve(keys));
  }
  schedules.push_back(resolve(general_));
  for (const MatmulSchedule& schedule : schedules) {
    if (schedule.rule.tile[kK] <= detail::kMaxStockTileDepth) continue;
    schedule.keys.fail("tile", fmt::format("in the stock library, a tile's k may be at most {}",
                                           detail::kMaxStockTileDepth));
  }
  return schedules;
}

std::vector<MatmulTypes> stock_types() {
  std::vector<MatmulTypes> all;
  for (const detail::RhsRow& row : detail::kRhsTypes) {
    for (const ElementType lhs : row.lhs()) all.push_back({lhs, row.rhs, row.sum});
  }
  return all;
}

std::vector<MatmulTypes> stock_types(ElementType rhs) {
  std::vector<MatmulTypes> types = stock_types();
  std::erase_if(types, [&](const MatmulTypes& each) { return each.rhs != rhs; });
  return types;
}

std::vector<MatmulRule> packing_rules(const ScheduleFolder& stock, const Machine& machine, ElementType rhs,
                                      detail::Cpu cpu) {
  std::vector<MatmulRule> rules;
  for (const MatmulSchedule& schedule : MatmulRules(stock, machine, stock_types(rhs).front(), cpu).stock())
    rules.push_back(schedule.rule);
  return rules;
}

}  // namespace tilewright::gen
