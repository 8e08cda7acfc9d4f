#include "program/lower/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "contract/blocking.h"
#include "contract/program_calls.h"
#include "program/graph/quote.h"

namespace tilewright::gen {
namespace {

using detail::Blocking;
using detail::kK;
using detail::kM;
using detail::kN;
using detail::PackLevel;
using std::int64_t;

std::string shape_text(const Shape& shape) { return extents_text(static_extents(shape)); }

std::string_view verb_of(const MoveStep& move) {
  constexpr const char* kVerbs[] = {"copy", "fill", "pack", "unpack", "pad"};
  return kVerbs[static_cast<int>(move.kind)];
}

std::string_view verb_of(const MapStep& map) {
  return !map.reduction ? "map" : map.reduction->kind == Reduction::Kind::scan ? "scan" : "reduce";
}

// Text whose lines nest by their indentation.
class Lines {
 public:
  template <class... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    text.append(2 * depth, ' ').append(fmt::format(format, std::forward<Values>(values)...)).append("\n");
  }
  // The lines after it are inside it, until `depth` is set back.
  template <class... Values>
  void open(fmt::format_string<Values...> format, Values&&... values) {
    line(format, std::forward<Values>(values)...);
    ++depth;
  }

  std::string text;
  int depth = 0;
};

// The loops of one rule's walk, from the decisions that the walker itself makes.
class WalkOutline {
 public:
  WalkOutline(Lines& out, const MatmulStep& step, const MatmulSchedule& schedule, int threads)
      : out_(out),
        step_(step),
        rule_(schedule.rule),
        contraction_(as_walked(within_rule(typical_contraction(step)))),
        blocking_(contraction_, rule_, threads) {
    // The walker may shorten a tile to suit the size that it is given.
    if (!step.extents[kM]->is_constant()) blocking_.tile[kM] = rule_.tile[kM];
  }

  void write() {
    const int outside = out_.depth;
    if (rule_.l1_bytes_per_k != 0 || rule_.l2_bytes_per_element != 0) {
      const auto [l1, l2] = detail::cpu_caches();
      out_.line("fit the blocks to the caches when it runs; these are for {}K of L1 and {}K of L2", l1 >> 10,
                l2 >> 10);
    }
    if (step_.blocks && rule_.kernel_lhs == ElementType::i8)
      out_.open("for each band of rows, quantize the lhs to 8 bits in groups of {}:", rule_.tile[kK]);
    if (blocking_.lhs == PackLevel::whole) copy("lhs", kM, kK, contraction_.extent, rule_.lhs.order);
    if (blocking_.rhs == PackLevel::whole) copy("rhs", kK, kN, contraction_.extent, rule_.rhs.order);
    if (blocking_.home == Blocking::Home::whole)
      buffer("keep the sums in", kM, kN, contraction_.extent, rule_.out.order);
    out_.open("for each piece of {}x{}{}, on {}:", size(kM, blocking_.piece[kM]),
              size(kN, blocking_.piece[kN]), step_.batch->is(1) ? "" : " of each batch",
              blocking_.workers == 1 ? "one thread" : fmt::format("up to {} threads", blocking_.workers));
    const int in_piece = out_.depth;
    if (blocking_.home == Blocking::Home::piece)
      buffer("keep the sums in", kM, kN, blocking_.piece, rule_.out.order);
    blocks();
    tiles();
    out_.depth = in_piece;
    if (blocking_.home == Blocking::Home::piece && step_.finish_operands.empty())
      out_.line("unpack the sums into out");
    out_.depth = outside;
    if (blocking_.home == Blocking::Home::whole && step_.finish_operands.empty())
      out_.line("unpack the sums into out");
  }

 private:
  detail::Contraction within_rule(detail::Contraction contraction) const {
    for (const int loop : {kM, kN, kK}) {
      if (step_.extents[loop]->is_constant()) continue;
      contraction.extent[loop] = std::clamp(contraction.extent[loop], rule_.when[loop].least,
                                            std::max<int64_t>(rule_.when[loop].most, 1));
    }
    return contraction;
  }

  // With block-quantized weights, the walker gets a lhs that was prepared for the kernels.
  detail::Contraction as_walked(detail::Contraction contraction) const {
    if (step_.blocks) contraction.lhs = {0, rule_.kernel_lhs, true, {contraction.extent[kK]}, {1}};
    return contraction;
  }

  // A part of a dynamic loop has a known size only where the rule bounds it.
  std::string size(detail::Loop loop, int64_t part) const {
    if (step_.extents[loop]->is_constant())
      return std::to_string(
          std::min(part, detail::round_up(contraction_.extent[loop], blocking_.tile[loop])));
    const bool follows_caches =
        loop == kK ? rule_.l1_bytes_per_k != 0 : loop == rule_.inner_tiles && rule_.l2_bytes_per_element != 0;
    if (follows_caches && part == blocking_.block[loop] && part < contraction_.extent[loop])
      return std::to_string(part);
    return rule_.block[loop] != 0 && part <= std::max(rule_.block[loop], blocking_.tile[loop])
               ? std::to_string(bound(loop))
               : "?";
  }
  int64_t bound(detail::Loop loop) const {
    return std::max<int64_t>(rule_.block[loop] / blocking_.tile[loop], 1) * blocking_.tile[loop];
  }

  void buffer(std::string_view action, detail::Loop rows, detail::Loop columns, const int64_t* extents,
              detail::TileOrder order) {
    const auto tiles = [&](detail::Loop loop) {
      const std::string extent = size(loop, extents[loop]);
      return extent == "?" ? extent
                           : std::to_string(detail::ceil_div(std::stoll(extent), blocking_.tile[loop]));
    };
    const auto [down, across] =
        order.column_major_tiles ? std::pair(columns, rows) : std::pair(rows, columns);
    const auto [outer, inner] =
        order.column_major_inside ? std::pair(columns, rows) : std::pair(rows, columns);
    out_.line("{} a buffer of {}x{}x{}x{} ({})", action, tiles(down), tiles(across), blocking_.tile[outer],
              blocking_.tile[inner], layout_name(order, std::string{"mnk"[rows], "mnk"[columns]}));
  }
  void copy(std::string_view operand, detail::Loop rows, detail::Loop columns, const int64_t* extents,
            detail::TileOrder order) {
    buffer(fmt::format("{} the {} into", step_.blocks ? "expand" : "pack", operand), rows, columns, extents,
           order);
  }

  // A block is copied once both loops that index it are entered.
  void blocks() {
    bool entered[3] = {};
    for (const detail::Loop loop : rule_.block_order) {
      out_.open("for each block of {} along {}:", size(loop, blocking_.block[loop]), "mnk"[loop]);
      entered[loop] = true;
      if (blocking_.rhs == PackLevel::block && loop != kM && entered[kK] && entered[kN])
        copy("rhs", kK, kN, blocking_.block, rule_.rhs.order);
      if (blocking_.lhs != PackLevel::block || loop == kN || !entered[kK] || !entered[kM]) continue;
      if (!blocking_.converts_lhs) copy("lhs", kM, kK, blocking_.block, rule_.lhs.order);
      if (blocking_.converts_lhs)
        out_.line("convert the lhs into a buffer of {}x{} {}", size(kM, blocking_.block[kM]),
                  size(kK, blocking_.block[kK]), name_of(rule_.kernel_lhs));
    }
    if (blocking_.regular_k != contraction_.extent[kK])
      out_.line("in the last, pad a partial tile of k to {}", blocking_.tile[kK]);
  }

  void tiles() {
    const auto& [m, n, k] = blocking_.tile;
    for (const detail::Loop loop : {rule_.inner_tiles == kN ? kM : kN, rule_.inner_tiles}) {
      out_.open("for each tile of {} along {}:", blocking_.tile[loop], "mnk"[loop]);
    }
    const int in_tile = out_.depth;
    if (blocking_.copies_sums) out_.line("copy out into a buffer of {}x{}", m, n);
    out_.open("for each tile of {} along k:", k);
    if (blocking_.lhs == PackLevel::tile) out_.line("copy and pad the lhs into a buffer of {}x{}", m, k);
    if (blocking_.rhs == PackLevel::tile) out_.line("copy and pad the rhs into a buffer of {}x{}", k, n);
    out_.line("multiply {}x{} by {}x{}, in kernels of up to {}x{} sums", m, k, k, n,
              row_parts(rule_, m)[0].size, column_parts(rule_, n)[0].size);
    out_.depth = in_tile;
    if (blocking_.copies_sums) out_.line("copy the sums back");
    if (!step_.finish_operands.empty())
      out_.line("after the last block of k, run the epilogue on a buffer of {}x{}", m, n);
  }

  Lines& out_;
  const MatmulStep& step_;
  const detail::MatmulRule& rule_;
  detail::Contraction contraction_;
  Blocking blocking_;
};

class Explainer {
 public:
  Explainer(const LoweredProgram& program, const WrittenPlan& plan, int threads)
      : program_(program), graph_(*program.graph), plan_(plan), threads_(threads) {}

  std::string write() {
    out_.line("@{} for {} on {}", graph_.name, program_.machine.isa_name(), program_.machine.target);
    section("rewrites", program_.fired, [this](const FiredRewrite& fired) {
      out_.line("{} {} at {}", fired.number, fired.name, graph_.locations->position(fired.at));
    });
    std::vector<const Buffer*> buffers;
    for (const Buffer& buffer : program_.buffers) {
      if (plan_.places.contains(&buffer)) buffers.push_back(&buffer);
    }
    section("buffers", buffers, [this](const Buffer* buffer) { describe(*buffer); });
    if (!program_.prepare.arguments.empty()) phase(program_.prepare, " as the weights are prepared");
    phase(program_.run, "");
    out_.line("\nworkspace: {}", workspace());
    return std::move(out_.text);
  }

 private:
  template <class Items, class Write>
  void section(std::string_view title, const Items& items, const Write& write) {
    out_.line("\n{}:{}", title, items.empty() ? " none" : "");
    for (const auto& item : items) {
      out_.depth = 1;
      write(item);
    }
    out_.depth = 0;
  }

  void describe(const Buffer& buffer) {
    constexpr const char* kHomes[] = {"argument",         "result",
                                      "in the constants", "in the prepared weights",
                                      "in the workspace", "for one block, in each thread's workspace"};
    const std::optional<int64_t> offset = plan_.places.at(&buffer).offset;
    const bool is_placed = buffer.kind >= Buffer::Kind::constant && offset;
    out_.line(
        "{}: {} {}, {}{}{}", buffer.name, shape_text(buffer.shape), name_of(buffer.type),
        kHomes[static_cast<int>(buffer.kind)], is_placed ? fmt::format(" at byte {}", *offset) : "",
        buffer.may_be_result >= 0 ? fmt::format(", which may also be result {}", buffer.may_be_result) : "");
  }

  void phase(const Phase& of, std::string_view when) {
    section(fmt::format("checks{}", when), of.checks, [this](const Check& check) {
      constexpr const char* kLayouts[] = {"", "", "the pad's amounts and shapes",
                                          "the pack's tiles and shapes", "the unpack's tiles and shapes"};
      out_.line(
          "{}: {}", graph_.locations->position(check.at),
          check.condition ? "refuses with " + quote(check.message) : kLayouts[static_cast<int>(check.kind)]);
    });
    section(fmt::format("steps{}", when), of.steps, [this](const Step& step) { describe_step(step); });
  }

  void describe_step(const Step& step) {
    place_ = graph_.locations->position(step.origin.at);
    std::visit([this](const auto& action) { describe(action); }, step.action);
  }

  void describe(const LoopStep& loop) {
    out_.open("{}: for each block of {} rows of {}, on any thread:", place_, shape_text(loop.block),
              shape_text(loop.extents));
    const int depth = out_.depth;
    for (const Step& step : loop.steps) {
      out_.depth = depth;
      describe_step(step);
    }
  }

  void describe(const Reduction& reduction, int vectors) {
    const std::string loops = shape_text(reduction.extents);
    if (reduction.kind == Reduction::Kind::along) {
      out_.line("for each element, go through {} in {} chains of vectors, and then join their lanes", loops,
                vectors);
    } else if (reduction.kind == Reduction::Kind::across) {
      out_.line("for each {}x{} vectors of the result, go through {} in order", reduction.rows, vectors,
                loops);
    } else {
      out_.line("go through {} in order, and store each step", loops);
    }
  }

  void describe(const MoveStep& move) {
    const std::string from =
        move.from.buffer ? fmt::format("{} of {} into ", shape_text(move.from.shape), move.from.buffer->name)
                         : "";
    const detail::OddTile& tile = move.odd_tile;
    const std::string kernel = tile.cell == 0 ? ""
                                              : fmt::format(", with a kernel for {}x{} cells of {}",
                                                            tile.rows, tile.columns, tile.cell);
    out_.line("{}: {} {}{} of {}{}{}", place_, verb_of(move), from, shape_text(move.to.shape),
              move.to.buffer->name, kernel, move.may_stream ? ", streamed if large" : "");
  }

  void describe(const RequireStep& require) {
    out_.line("{}: unless all of {} is true, refuse with {}", place_, require.truths.buffer->name,
              quote(require.message));
  }

  void describe(const MapStep& map) {
    std::vector<std::string> inputs;
    for (const View& view : std::span(map.operands).subspan(1)) inputs.push_back(view.buffer->name);
    out_.open("{}: {} {} into {}{}{}", place_, verb_of(map), shape_text(map.extents),
              map.operands[0].buffer->name, inputs.empty() ? "" : ", from ", fmt::join(inputs, ", "));
    if (map.reduction) return describe(*map.reduction, map.kernel.unroll);
    std::vector<int64_t> unit = static_extents(map.extents);
    for (std::size_t d = 0; d < unit.size(); ++d) {
      if (unit[d] > 0 && map.schedule.tile[d] != 0) unit[d] = detail::round_up(unit[d], map.schedule.tile[d]);
    }
    for (const PackLevel level : {PackLevel::whole, PackLevel::block, PackLevel::tile}) {
      const std::vector<int64_t>& cuts = level == PackLevel::block ? map.schedule.block : map.schedule.tile;
      if (level != PackLevel::whole && std::ranges::count(cuts, 0) != std::ssize(cuts)) {
        for (std::size_t d = 0; d < unit.size(); ++d) unit[d] = cuts[d] == 0 ? unit[d] : cuts[d];
        out_.open("for each {} of {}:", level == PackLevel::block ? "block" : "tile", extents_text(unit));
      }
      for (std::size_t i = 0; i < map.operands.size(); ++i) {
        if (map.schedule.levels[i] != level) continue;
        std::vector<int64_t> own;
        for (std::size_t d = 0; d < unit.size(); ++d)
          own.push_back(map.operands[i].strides[d]->is(0) ? 1 : unit[d]);
        if (i == 0)
          out_.line("compute into a buffer of {}, and then copy the valid part out", extents_text(own));
        if (i != 0)
          out_.line("copy and pad {} into a buffer of {}", map.operands[i].buffer->name, extents_text(own));
      }
    }
    out_.line("run the kernel on {}", extents_text(unit));
  }

  // Of one of several rules, on the sizes that are dynamic.
  static std::string conditions(const MatmulStep& matmul, const MatmulSchedule& schedule) {
    if (&schedule == &matmul.rules.back()) return ", for any other call";
    std::vector<std::string> parts;
    for (const int loop : {kM, kN, kK}) {
      const auto [least, most] = schedule.rule.when[loop];
      if (matmul.extents[loop]->is_constant() || (least == 0 && most == INT64_MAX)) continue;
      parts.push_back(fmt::format("{} is {}{}", "mnk"[loop], least,
                                  most == INT64_MAX ? " or more"
                                  : most == least   ? ""
                                                    : fmt::format(" to {}", most)));
    }
    return parts.empty() ? ", if the strides suit it" : fmt::format(", if {}", fmt::join(parts, " and "));
  }

  void describe(const MatmulStep& matmul) {
    const Buffer* result = (matmul.finish_operands.empty() ? matmul.out : matmul.finish_operands[0]).buffer;
    out_.open("{}: matmul of {} and {} into {}, with {}m x n x k = {}", place_, matmul.lhs.buffer->name,
              matmul.rhs.buffer->name, result->name,
              matmul.batch->is(1) ? "" : fmt::format("a batch of {} and ", shape_text({matmul.batch})),
              shape_text(matmul.extents));
    for (const std::string& note : matmul.notes) out_.line("{}", note);
    const int depth = out_.depth;
    for (const MatmulSchedule& schedule : matmul.rules) {
      out_.depth = depth;
      const std::optional<SourcePlace> place =
          schedule.keys.source ? std::optional(schedule.keys.source->place()) : std::nullopt;
      out_.open("{}{}:",
                place ? fmt::format("by the rule at {}:{}", place->file, place->line)
                      : "by the operands' own tiles",
                matmul.rules.size() == 1 ? "" : conditions(matmul, schedule));
      if (matmul.direct && (matmul.direct->is_always || threads_ == 1))
        return describe(*matmul.direct, matmul, schedule.rule.tile[kK]);
      WalkOutline(out_, matmul, schedule, threads_).write();
    }
  }

  void describe(const DirectWalk& walk, const MatmulStep& matmul, int64_t tile_k) {
    out_.open("in one kernel, which copies nothing:");
    for (const Band& rows : walk.rows) {
      for (const Band& columns : walk.columns) {
        out_.line("for {} tiles along m and {} along n, multiply {}x{} by {}x{} for each tile along k{}",
                  rows.count, columns.count, rows.size, tile_k, tile_k, columns.size,
                  matmul.finish_operands.empty() ? "" : ", then run the epilogue in registers");
      }
    }
  }

  // The executor's own answer, if no size that it depends on is dynamic.
  std::string workspace() const {
    const char* bytes = plan_.bytes.data();
    const auto& plan = *reinterpret_cast<const detail::Plan*>(bytes);
    const detail::Phase& run = plan.run;
    const bool has_static_steps = std::ranges::all_of(program_.run.steps, [](const Step& step) {
      const auto* map = std::get_if<MapStep>(&step.action);
      const auto* matmul = std::get_if<MatmulStep>(&step.action);
      if (map)
        return is_static(map->extents) ||
               std::ranges::count(map->schedule.levels, PackLevel::edges) == std::ssize(map->operands);
      return matmul ? is_known(*matmul) : !std::holds_alternative<LoopStep>(step.action);
    });
    if (run.buffer_bytes >= 0 || !has_static_steps) {
      return fmt::format("depends on {}; the compiled header has a query for it",
                         has_static_interface(graph_) ? "the call" : "the dynamic sizes");
    }
    const int64_t buffers =
        reinterpret_cast<const int64_t*>(bytes + plan.constants.offset)[~run.buffer_bytes];
    const int64_t scratch = detail::static_scratch_bytes(bytes, threads_);
    return fmt::format("{} bytes on {} thread{}: {} for buffers and {} for one step at a time",
                       buffers + scratch, threads_, threads_ == 1 ? "" : "s", buffers, scratch);
  }

  const LoweredProgram& program_;
  const Graph& graph_;
  const WrittenPlan& plan_;
  int threads_;
  Lines out_;
  std::string place_;  // of the current step
};

}  // namespace

std::string summary_of(const Step& step, const KnownSize& known) {
  const auto text = [&](const Shape& shape) {
    std::vector<int64_t> extents;
    for (const Scalar size : shape) extents.push_back(known(size).value_or(StaticType::kDynamic));
    return extents_text(extents);
  };
  if (const auto* move = std::get_if<MoveStep>(&step.action))
    return fmt::format("{} {}", verb_of(*move), text(move->to.shape));
  if (const auto* map = std::get_if<MapStep>(&step.action)) {
    return fmt::format("{} {}{}", verb_of(*map), text(map->extents),
                       map->reduction ? " over " + text(map->reduction->extents) : "");
  }
  if (const auto* matmul = std::get_if<MatmulStep>(&step.action))
    return fmt::format("matmul {}{}", known(matmul->batch) == 1 ? "" : text({matmul->batch}) + " of ",
                       text(matmul->extents));
  const auto* loop = std::get_if<LoopStep>(&step.action);
  if (!loop) return "check " + text(std::get<RequireStep>(step.action).truths.shape);
  const bool multiplies = std::ranges::any_of(
      loop->steps, [](const Step& each) { return std::holds_alternative<MatmulStep>(each.action); });
  return fmt::format("{} {} in {} steps", multiplies ? "matmul-loop" : "loop", text(loop->extents),
                     loop->steps.size());
}

double multiply_adds(const Step& step, const KnownSize& known) {
  const auto product = [&](const Shape& shape) {
    double all = 1;
    for (const Scalar size : shape) all *= static_cast<double>(known(size).value_or(0));
    return all;
  };
  if (const auto* matmul = std::get_if<MatmulStep>(&step.action))
    return product({matmul->batch}) * product(matmul->extents);
  const auto* loop = std::get_if<LoopStep>(&step.action);
  if (!loop) return 0;
  double in_first_block = 0;
  for (const Step& each : loop->steps) in_first_block += multiply_adds(each, known);
  return in_first_block * product(loop->extents) / std::max(product(loop->block), 1.0);
}

std::string explain(const LoweredProgram& program, const WrittenPlan& plan, int threads) {
  return Explainer(program, plan, threads).write();
}

}  // namespace tilewright::gen
