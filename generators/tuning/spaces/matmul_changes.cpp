#include "tuning/spaces/matmul_changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "contract/blocking.h"
#include "contract/select.h"
#include "tuning/spaces/block_changes.h"
#include "tuning/spaces/kernel_sizes.h"

namespace tilewright::tuning {
namespace {

using detail::ceil_div;
using detail::KernelKind;
using detail::kK;
using detail::kM;
using detail::kN;
using detail::Loop;
using detail::PackLevel;
using detail::round_up;
using gen::MatmulKeys;
using std::int64_t;
using Sizes = std::vector<int64_t>;

constexpr std::size_t kMostTiles = 12;
constexpr int64_t kOneThread = gen::kMaxThreadGrain;

/// Lists the changes that one knob can make to a rule. Each method is a knob.
class Changes {
 public:
  Changes(const gen::MatmulSchedule& schedule, const MatmulSubject& subject)
      : schedule_(schedule),
        rule_(schedule.rule),
        subject_(subject),
        contraction_(as_rule_sees(rule_, subject.contraction)),
        extent_(contraction_.extent),
        hardware_(subject.hardware),
        stock_(subject.stock),
        blocking_(contraction_, rule_, hardware_.threads, caches_of(hardware_)) {}

  std::vector<Change> list;

  /// A stock rule that was meant for other shapes may suit this one. The general one is the best guess.
  void stock_rules() {
    std::vector<detail::MatmulRule> rules;
    for (const gen::MatmulSchedule& each : stock_) rules.push_back(each.rule);
    const detail::MatmulRule* chosen = select_rule(rules, subject_.contraction);
    const auto add_rule = [&](std::size_t number) {
      add(fmt::format("stock rule {}", number + 1),
          [stock = stock_[number].keys, is_family = subject_.is_family()](MatmulKeys& keys) {
            const MatmulKeys before = std::exchange(keys, stock);
            keys.when = before.when;
            // The size at which a second thread pays was settled for these shapes, and few samples lie near
            // it.
            if (is_family) keys.thread_grain = before.thread_grain;
          });
    };
    if (chosen != nullptr) add_rule(chosen - rules.data());
    for (std::size_t number = rules.size(); number-- > 0;) {
      if (suits(rules[number])) add_rule(number);
    }
  }

  void tile() {
    const gen::MatmulSchedule& general = stock_.back();
    const int lanes = general.lanes;
    const int64_t panel = contraction_.prepacked ? contraction_.rhs.columns.tile : 0;
    const int64_t stacked =
        rule_.kind == KernelKind::along_k ? 4 : std::max<int64_t>(rule_.tile[kM] / rule_.rows[0], 1);
    const bool masks = general.keys.mask.value_or(false) && lanes > 1;
    for (const auto& [rows, vectors] : register_tiles(general.machine.vector_registers, results(lanes))) {
      const int64_t width = int64_t{vectors} * lanes;
      if (list.size() == kMostTiles || (panel % width != 0 && extent_[kN] > width)) continue;
      const Sizes columns = widths(width, lanes, masks ? lanes : 1);
      add(fmt::format("kernel = {}x{}", rows, width),
          [=, height = rows, general = general.keys, depth = general.rule.tile[kK],
           is_along_k = rule_.kind == KernelKind::along_k](MatmulKeys& keys) {
            keys.tile = {height * stacked, width, depth};
            keys.kernel_rows = every_height(height);
            keys.kernel_columns = columns;
            keys.mask = masks;
            keys.lanes = general.lanes;
            forget_thin_kernels(keys);
            if (!is_along_k) return;
            keys.vectorize = kN;
            keys.lhs_as = general.lhs_as;
            keys.rhs.layout = general.rhs.layout;
          });
    }
  }

  void tile_along_k() {
    if (!may_sum_along_k(contraction_)) return;
    const int64_t depth = rule_.kind == KernelKind::along_k ? rule_.tile[kK] : stock_.back().lanes;
    for (const auto& [rows, columns] : register_tiles(schedule_.machine.vector_registers, results(1))) {
      if (list.size() == kMostTiles / 2) break;
      const Sizes widths = subject_.is_family() ? widths_for_any_edge(columns, 1)
                                                : descending({columns, extent_[kN] % columns}, 1);
      add(fmt::format("kernel = {}x{} along k", rows, columns),
          [=, height = rows, width = columns](MatmulKeys& keys) {
            keys.tile = {height * 8, width, depth};
            keys.vectorize = kK;
            keys.kernel_rows = every_height(height);
            keys.kernel_columns = widths;
            forget_thin_kernels(keys);
            keys.lanes.reset();
            keys.shallow.reset();
            keys.burst.reset();
            keys.lhs.layout.reset();
            keys.rhs.layout.reset();
          });
    }
  }

  void tile_height() {
    for (const int64_t kernels : {4, 1, 16, 2}) {
      add(fmt::format("tile.m = {} kernels", kernels),
          [=, height = rule_.rows[0]](MatmulKeys& keys) { (*keys.tile)[kM] = kernels * height; });
    }
  }

  template <Loop L>
  void block() {
    // The walker cuts a loop into even parts, so what can be chosen is their number.
    const int64_t tile = blocking_.tile[L];
    const int64_t tiles = std::max<int64_t>(ceil_div(extent_[L], tile), 1);
    Sizes sizes;
    for (int64_t parts = 1; parts <= tiles;
         parts += std::max<int64_t>(static_cast<int64_t>(std::bit_floor<std::uint64_t>(parts)) / 2, 1))
      sizes.push_back(ceil_div(tiles, parts) * tile);
    sizes = descending(sizes, L == kK ? std::min(sizes[0], round_up(16, tile)) : tile);
    std::ranges::stable_sort(sizes, {}, [&](int64_t size) {
      // A factor of two shows more than a small step does, and the whole loop may save a pass.
      const double distance =
          std::abs(std::log2(static_cast<double>(size) / static_cast<double>(blocking_.block[L])));
      return std::min(std::abs(distance - 0.9), size >= extent_[L] ? 0.6 : INFINITY);
    });
    for (const int64_t size : sizes)
      add(fmt::format("block.{} = {}", "mnk"[L], size),
          [=, grows = size > blocking_.block[L], depth = blocking_.block[kK], swept = rule_.inner_tiles,
           width = blocking_.block[rule_.inner_tiles]](MatmulKeys& keys) {
            // A share of a cache would hold the block back, so the size that it gave takes its place.
            if (grows && (L == kK || L == swept)) {
              if (std::exchange(keys.cache_l1, 0).value_or(0) != 0) (*keys.block)[kK] = depth;
              if (std::exchange(keys.cache_l2, 0).value_or(0) != 0) (*keys.block)[swept] = width;
            }
            (*keys.block)[L] = size;
          });
  }

  /// The classic blockings: a block of one input stays in L2, while a strip of the other, or its own, passes
  /// through L1.
  void blocking() {
    const int64_t bytes[] = {size_of(rule_.kernel_lhs), rhs_element_bytes(rule_, contraction_)};
    const auto fit = [&](const char* name, Loop held, int64_t depth, const char* order) {
      depth = round_up(std::clamp<int64_t>(depth, 1, std::max<int64_t>(extent_[kK], 1)), blocking_.tile[kK]);
      MatmulKeys::Triple sizes = {round_up(extent_[kM], blocking_.tile[kM]),
                                  round_up(extent_[kN], blocking_.tile[kN]), depth};
      sizes[held] = std::clamp(
          hardware_.l2_bytes / 2 / (depth * bytes[held]) / blocking_.tile[held] * blocking_.tile[held],
          blocking_.tile[held], std::max(sizes[held], blocking_.tile[held]));
      add(fmt::format("blocks for {}", name), [=](MatmulKeys& keys) {
        keys.block = sizes;
        keys.cache_l1 = keys.cache_l2 = 0;
        keys.order = order;
      });
    };
    fit("rhs in L2 and lhs in L1", kN, hardware_.l1_bytes / 3 / (rule_.rows[0] * bytes[kM]), "NKMmn");
    fit("lhs in L2 and rhs in L1", kM, hardware_.l1_bytes * 2 / 3 / (blocking_.tile[kN] * bytes[kN]),
        "MKNnm");
    fit("rhs in L2 and all of k", kN, extent_[kK], "NKMmn");
  }

  void cache_shares() {
    set("cache.l2", &MatmulKeys::cache_l2, {50, 30, 15, 70});
    set("cache.l1", &MatmulKeys::cache_l1, {50, 0, 25, 80});
  }

  void transpose() {
    if (!subject_.contraction.may_transpose) return;
    add("transpose", [](MatmulKeys& keys) { keys.transpose = !keys.transpose.value_or(false); });
  }

  /// Some CPUs take longer over a dot product of bf16 than over widening them. That changes the bits, which a
  /// packed rhs must keep.
  void widen() {
    if (!schedule_.machine.has(detail::kBf16DotProduct) || rule_.kind != KernelKind::dot ||
        rule_.kernel_lhs != ElementType::bf16 || contraction_.prepacked)
      return;
    add("lhs.as = f32", [](MatmulKeys& keys) {
      keys.lhs_as = ElementType::f32;
      std::erase_if(keys.kernel_rows.emplace(every_height(5)),
                    [&](int64_t rows) { return rows > (*keys.tile)[kM]; });
    });
  }

  void order() {
    const std::string now = schedule_.keys.order.value_or("NKMmn");
    for (const std::string part : {"mn", "nm", "NKM", "MKN", "KNM", "KMN", "NMK", "MNK"}) {
      add("order = " + part, [=](MatmulKeys& keys) {
        keys.order = part.size() == 2 ? now.substr(0, 3) + part : part + now.substr(3);
      });
    }
  }

  /// A copy for each tile is for showing what padding costs, and never wins.
  template <MatmulKeys::Operand MatmulKeys::* Operand>
  void pack() {
    for (const PackLevel level : {PackLevel::edges, PackLevel::block, PackLevel::whole}) {
      // A whole copy of a family's largest shape may be far larger than any that is timed.
      if (level == PackLevel::whole && subject_.is_family()) continue;
      add(fmt::format("{}.pack = {}", name_of_operand(Operand), name_of(level)),
          [=](MatmulKeys& keys) { (keys.*Operand).pack = level; });
    }
    if (Operand == &MatmulKeys::rhs)
      add("rhs.fuse", [](MatmulKeys& keys) { keys.rhs_fuse = !keys.rhs_fuse.value_or(false); });
  }

  /// With the copy that makes the layout matter.
  template <MatmulKeys::Operand MatmulKeys::* Operand>
  void layout() {
    const bool is_lhs = Operand == &MatmulKeys::lhs;
    const bool is_out = Operand == &MatmulKeys::out;
    const PackLevel level = (schedule_.keys.*Operand).pack.value_or(PackLevel::edges);
    if ((is_out && level == PackLevel::edges) || (is_lhs && blocking_.converts_lhs)) return;
    for (const int flags : {1, 0, 3, 2}) {
      const detail::TileOrder order = {(flags / 2 != 0) != (!is_lhs && !is_out), flags % 2 != 0};
      const bool suits_kernels = is_out   ? !order.column_major_inside
                                 : is_lhs ? !order.column_major_inside || rule_.kind == KernelKind::rows
                                          : order.column_major_inside == rule_.rhs.order.column_major_inside;
      if (!suits_kernels) continue;
      add(fmt::format("{}.layout = {}", name_of_operand(Operand),
                      gen::layout_name(order, is_lhs   ? "mk"
                                              : is_out ? "mn"
                                                       : "kn")),
          [=](MatmulKeys& keys) { keys.*Operand = {std::max(level, PackLevel::block), order}; });
    }
  }

  void unroll() { set("unroll", &MatmulKeys::unroll, {2, 4, 1, 8}); }

  void prefetch_lines() {
    set("prefetch.lines", &MatmulKeys::prefetch_lines, {0, 1, 2, 4, 3});
    if (rule_.prefetch_lines > 0) set("prefetch.cache", &MatmulKeys::prefetch_cache, {1, 2, 3});
  }

  void prefetch_distance() {
    add("prefetch.lhs", [](MatmulKeys& keys) { keys.prefetch_lhs = !keys.prefetch_lhs.value_or(false); });
    add("prefetch.out", [](MatmulKeys& keys) { keys.prefetch_out = !keys.prefetch_out.value_or(false); });
    if (rule_.prefetch_lines > 0) set("prefetch.ahead", &MatmulKeys::prefetch_ahead, {0, 8, 32, 4, 16, 64});
  }

  void threads() {
    if (hardware_.threads == 1) return;
    if (subject_.is_family()) return threads_of_family();
    const int64_t work =
        static_cast<int64_t>(std::min(1e18, static_cast<double>(contraction_.batch * extent_[kM]) *
                                                static_cast<double>(extent_[kN] * extent_[kK])));
    for (int count = hardware_.threads; count > 0; count /= 2) {
      if (count == blocking_.workers) continue;
      add(fmt::format("threads = {}", count), [=](MatmulKeys& keys) {
        keys.thread_grain = count == 1 ? kOneThread : std::max<int64_t>(work / count, 1);
      });
    }
    if (blocking_.workers == 1) return;
    thread_split();
    for (const int64_t pieces : {2, 1, 4, 8}) {
      add(fmt::format("threads.pieces = {}", pieces),
          [=, workers = blocking_.workers, threads = hardware_.threads](MatmulKeys& keys) {
            keys.thread_pieces = pieces;
            keys.thread_piece_grains = 1;
            // A piece is at least a grain, but more grains than threads would also start more threads.
            if (workers == threads)
              keys.thread_grain =
                  std::clamp<int64_t>(work / (pieces * workers), 1, keys.thread_grain.value_or(1));
          });
    }
  }

  template <auto List>
  void of_blocks() {
    for (KeyEdit& edit : List(schedule_, subject_)) add(std::move(edit.label), std::move(edit.apply));
  }

 private:
  bool suits(const detail::MatmulRule& other) const {
    if (other.transposes && !subject_.contraction.may_transpose) return false;
    const detail::Contraction seen = as_rule_sees(other, subject_.contraction);
    // A kernel of one row or column is for a vector.
    return (other.tile[kM] > 1 || seen.extent[kM] <= 2) && (other.tile[kN] > 1 || seen.extent[kN] <= 2) &&
           (other.panel == 0 || seen.prepacked) &&
           (other.kind != KernelKind::along_k || may_sum_along_k(seen));
  }

  /// Keys that only the kernels which they came with can have.
  static void forget_thin_kernels(MatmulKeys& keys) {
    keys.rhs_panel.reset();
    keys.column_rows.reset();
  }

  static const char* name_of_operand(MatmulKeys::Operand MatmulKeys::* operand) {
    return operand == &MatmulKeys::lhs ? "lhs" : operand == &MatmulKeys::rhs ? "rhs" : "out";
  }

  void threads_of_family() {
    const int64_t grain = rule_.thread_grain;
    const auto times = [&](int64_t factor) { return std::min(grain, kOneThread / factor) * factor; };
    set("threads.grain", &MatmulKeys::thread_grain,
        {times(4), ceil_div(grain, 4), times(2), ceil_div(grain, 2)});
    thread_split();
    set("threads.pieces", &MatmulKeys::thread_pieces, {2, 1, 4, 8});
  }

  /// The walker avoids cutting the loop whose pieces have the larger overhead.
  void thread_split() {
    add("threads split m", [](MatmulKeys& keys) { keys.thread_overhead = {0, 1 << 16}; });
    add("threads split n", [](MatmulKeys& keys) { keys.thread_overhead = {1 << 16, 0}; });
  }

  /// Those that the kernels have to cover.
  std::vector<RowsAndVectors> results(int lanes) const {
    std::vector<RowsAndVectors> all;
    for (const detail::Contraction& each : subject_.timed())
      all.emplace_back(each.extent[rule_.transposes ? kN : kM],
                       ceil_div(each.extent[rule_.transposes ? kM : kN], lanes));
    return all;
  }

  Sizes widths(int64_t width, int64_t lanes, int64_t unit) const {
    return subject_.is_family() ? widths_for_any_edge(width, unit)
                                : widths_for_edge(extent_[kN], width, lanes, unit);
  }

  /// Where the rhs runs along k already, or is too narrow for a vector.
  bool may_sum_along_k(const detail::Contraction& seen) const {
    const int lanes = stock_.back().lanes;
    return !seen.prepacked && lanes > 1 && seen.extent[kK] >= 2 * lanes &&
           (seen.rhs.rows.inner == 1 || seen.extent[kN] < lanes);
  }

  void add(std::string label, std::function<void(MatmulKeys&)> edit) {
    list.push_back({std::move(label), [keys = keys_, general = general_, edit = std::move(edit)] {
                      MatmulKeys changed = *keys;
                      edit(changed);
                      return rule_text(changed, *general);
                    }});
  }

  void set(const char* name, MatmulKeys::Number MatmulKeys::* key, const Sizes& values) {
    for (const int64_t value : values) {
      if (schedule_.keys.*key != value)
        add(fmt::format("{} = {}", name, value), [=](MatmulKeys& keys) { keys.*key = value; });
    }
  }

  const gen::MatmulSchedule& schedule_;
  const detail::MatmulRule& rule_;
  const MatmulSubject& subject_;
  const detail::Contraction contraction_;
  const int64_t* extent_;
  const Hardware& hardware_;
  const std::vector<gen::MatmulSchedule>& stock_;
  const detail::Blocking blocking_;
  const std::shared_ptr<const MatmulKeys> keys_ = std::make_shared<MatmulKeys>(schedule_.keys);
  const std::shared_ptr<const MatmulKeys> general_ = std::make_shared<MatmulKeys>(stock_.back().keys);
};

struct MatmulKnob {
  const char* key;
  bool needs_kernels;
  void (Changes::*list)();
  /// What takes its place for block-quantized weights, which refuse many keys. Null for nothing.
  void (Changes::*block_list)() = list;
};

constexpr MatmulKnob kKnobs[] = {
    {"", true, &Changes::stock_rules},
    {"tile", true, &Changes::tile, &Changes::of_blocks<block_kernel_sizes>},
    {"tile", true, &Changes::tile_along_k, nullptr},
    {"tile", false, &Changes::tile_height},
    {"block", false, &Changes::block<kM>},
    {"block", false, &Changes::block<kN>},
    {"block", false, &Changes::block<kK>},
    {"order", false, &Changes::order},
    {"", false, &Changes::blocking},
    {"block", false, &Changes::cache_shares},
    {"order", false, &Changes::transpose, nullptr},
    {"tile", true, &Changes::widen, &Changes::of_blocks<block_tile_widths>},
    {"pack", false, &Changes::pack<&MatmulKeys::lhs>, nullptr},
    {"pack", false, &Changes::pack<&MatmulKeys::rhs>, &Changes::of_blocks<block_expansion>},
    {"pack", false, &Changes::pack<&MatmulKeys::out>, nullptr},
    {"layout", false, &Changes::layout<&MatmulKeys::lhs>, nullptr},
    {"layout", false, &Changes::layout<&MatmulKeys::rhs>, nullptr},
    {"layout", false, &Changes::layout<&MatmulKeys::out>, nullptr},
    {"unroll", true, &Changes::unroll},
    {"prefetch", true, &Changes::prefetch_lines, &Changes::of_blocks<block_prefetch_lines>},
    {"prefetch", false, &Changes::prefetch_distance},
    {"threads", false, &Changes::threads}};

}  // namespace

detail::Contraction as_rule_sees(const detail::MatmulRule& rule, detail::Contraction contraction) {
  if (rule.transposes) detail::transpose(contraction);
  // With block-quantized weights, the walker gets a lhs that was prepared for the kernels.
  if (contraction.coded_rhs != nullptr)
    contraction.lhs = {0, rule.kernel_lhs, true, {contraction.extent[kK]}, {1}};
  return contraction;
}

int rhs_element_bytes(const detail::MatmulRule& rule, const detail::Contraction& contraction) {
  const bool is_expanded = contraction.coded_rhs != nullptr && rule.rhs.pack == PackLevel::block;
  return size_of(is_expanded ? rule.kernel_lhs : contraction.rhs.type);
}

detail::Caches caches_of(const Hardware& hardware) {
  return {static_cast<std::uint32_t>(hardware.l1_bytes), static_cast<std::uint32_t>(hardware.l2_bytes)};
}

std::vector<Knob> matmul_knobs() {
  std::vector<Knob> knobs;
  for (const MatmulKnob& knob : kKnobs) knobs.push_back({knob.key, knob.needs_kernels});
  return knobs;
}

std::vector<Change> matmul_changes(std::size_t knob, const gen::MatmulSchedule& schedule,
                                   const MatmulSubject& subject) {
  Changes changes(schedule, subject);
  const auto list = schedule.types.blocks ? kKnobs[knob].block_list : kKnobs[knob].list;
  if (list != nullptr) (changes.*list)();
  return changes.list;
}

std::string rule_text(const MatmulKeys& keys, const MatmulKeys& general) {
  return gen::matmul_key_table().write(keys, general);
}

}  // namespace tilewright::tuning
