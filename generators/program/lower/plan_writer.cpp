#include "program/lower/plan_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "program/lower/size_writer.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {
namespace {

using detail::Array;
using detail::IntegerOp;
using detail::Size;

class PlanWriter {
 public:
  PlanWriter(const LoweredProgram& program, int first_of_run)
      : program_(program), graph_(*program.graph), sizes_(program, first_of_run) {}

  int prepare_registers() const { return static_cast<int>(sizes_.prepare.size()); }

  WrittenPlan write() {
    detail::Plan plan;
    written_.bytes.resize(sizeof plan);
    plan.function = text(graph_.name);
    plan.prepared_bytes = place_fixed_buffers();
    plan.prepare = phase(program_.prepare);
    plan.run = phase(program_.run);
    plan.prepare.instructions = array(sizes_.prepare);
    plan.run.instructions = array(sizes_.run);
    plan.constants = array(sizes_.constants);
    plan.is_static = has_static_interface(graph_) ? 1 : 0;
    plan.is_one_step = is_one_step(program_) ? 1 : 0;
    std::memcpy(written_.bytes.data(), &plan, sizeof plan);
    plan.identity = std::hash<std::string>()(written_.bytes);
    std::memcpy(written_.bytes.data(), &plan, sizeof plan);
    for (const auto& [buffer, start] : starts_)
      written_.places[buffer] = {start.base, sizes_.value_of(start.offset)};
    return std::move(written_);
  }

 private:
  template <class T>
  Array<T> array(const std::vector<T>& items) {
    static_assert(std::has_unique_object_representations_v<T>);
    const std::string content(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
    // A network's layers repeat their rules, shapes and strides.
    std::int32_t& offset = offsets_[{alignof(T), content}];
    if (offset != 0) return {offset, static_cast<std::int32_t>(items.size())};
    std::string& bytes = written_.bytes;
    bytes.resize(detail::round_up(std::ssize(bytes), alignof(T)));
    if (bytes.size() + items.size() * sizeof(T) > INT32_MAX)
      graph_.fail(graph_.at, "a plan may have at most 2 GiB");
    offset = static_cast<std::int32_t>(bytes.size());
    bytes += content;
    return {offset, static_cast<std::int32_t>(items.size())};
  }

  // Each of the items, converted.
  template <class Items, class Convert>
  auto array(const Items& items, const Convert& convert) {
    std::vector<decltype(convert(items[0]))> converted;
    for (const auto& item : items) converted.push_back(convert(item));
    return array(converted);
  }

  Array<Size> sizes(const Shape& shape) {
    return array(shape, [this](Scalar size) { return sizes_.of(size); });
  }

  detail::Text text(std::string_view characters) {
    std::vector terminated(characters.begin(), characters.end());
    terminated.push_back('\0');
    return {array(terminated).offset, static_cast<std::int32_t>(characters.size())};
  }

  detail::Text check_place(Location at) { return text(graph_.locations->short_place(at)); }

  // Returns the size of the prepared ones.
  Size place_fixed_buffers() {
    Size prepared = sizes_.constant(0);
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.kind == Buffer::Kind::constant) {
        starts_[&buffer] = {detail::kConstants, sizes_.constant(buffer.number)};
      } else if (buffer.kind == Buffer::Kind::prepared) {
        starts_[&buffer] = {detail::kPrepared, prepared};
        prepared = sizes_.add_bytes(prepared, sizes_.bytes_in_lines(buffer));
      } else if (buffer.kind < Buffer::Kind::workspace) {
        starts_[&buffer] = {static_cast<int>(detail::kFirstTensor + buffer.number), sizes_.constant(0)};
      }
    }
    return prepared;
  }

  // A buffer takes a slot from its first step to its last, and a slot is as large as its largest buffer. Of
  // the free slots it takes one of the same size, or else the one that wastes or grows least. Returns the
  // total.
  Size place_workspace(const std::vector<Step>& steps, Buffer::Kind kind, Size start) {
    std::map<const Buffer*, const Step*> last;
    for (const Step& step : steps) for_each_buffer(step, [&](const Buffer* buffer) { last[buffer] = &step; });
    std::vector<Size> slots;
    std::vector<std::size_t> free;
    std::map<const Buffer*, std::size_t> slot_of;
    const auto take = [&](const Buffer* buffer) {
      if (buffer->kind != kind || slot_of.contains(buffer)) return;
      const Size bytes = sizes_.bytes_in_lines(*buffer);
      if (free.empty()) {
        free.push_back(slots.size());
        slots.push_back(bytes);
      }
      // Looking at every one would take quadratic time.
      constexpr std::ptrdiff_t kMostCompared = 64;
      const auto first = free.end() - std::min(std::ssize(free), kMostCompared);
      const auto best = std::ranges::min_element(first, free.end(), {}, [&](std::size_t slot) {
        const auto [has, needs] = std::pair(sizes_.value_of(slots[slot]), sizes_.value_of(bytes));
        return std::pair(slots[slot] == bytes ? 0
                         : !has || !needs     ? 3
                         : *has > *needs      ? 1
                                              : 2,
                         std::abs(has.value_or(0) - needs.value_or(0)));
      });
      slots[*best] = sizes_.integer(IntegerOp::max, slots[*best], bytes);
      slot_of[buffer] = *best;
      free.erase(best);
    };
    // A map writes over an input that it is the last to read, which keeps less in the caches.
    const auto reuse = [&](const Step& step, const Buffer* input) {
      const Buffer* out =
          std::holds_alternative<MapStep>(step.action) ? written_in_place(step, input) : nullptr;
      if (!out || out->kind != kind || slot_of.contains(out) || !slot_of.contains(input) ||
          last[input] != &step || bytes_of(out->type) != bytes_of(input->type) ||
          sizes_.bytes(*out) != sizes_.bytes(*input))
        return;
      slot_of[out] = slot_of[input];
      last[input] = nullptr;
    };
    for (const Step& step : steps) {
      for_each_buffer(step, [&](const Buffer* buffer) { reuse(step, buffer); });
      for_each_buffer(step, take);
      for_each_buffer(step, [&](const Buffer* buffer) {
        if (!slot_of.contains(buffer) || last[buffer] != &step) return;
        last[buffer] = nullptr;  // a step may name it twice
        free.push_back(slot_of[buffer]);
      });
    }
    std::vector<Size> offsets = {sizes_.constant(0)};
    for (const Size bytes : slots) offsets.push_back(sizes_.add_bytes(offsets.back(), bytes));
    for (const auto& [buffer, slot] : slot_of)
      starts_[buffer] = {detail::kWorkspace, sizes_.integer(IntegerOp::add, start, offsets[slot])};
    return offsets.back();
  }

  void needs_mover(int element_bytes) {
    written_.parts.set(detail::kMove1 + std::countr_zero<unsigned>(element_bytes));
  }

  detail::Place place(const Buffer* buffer, Scalar offset) {
    if (!buffer) return {detail::kNowhere, sizes_.constant(0)};
    const detail::Place start = starts_.at(buffer);
    const Size bytes =
        sizes_.integer(IntegerOp::mul, sizes_.of(offset), sizes_.constant(bytes_of(buffer->type)));
    return {start.base, sizes_.integer(IntegerOp::add, start.offset, bytes)};
  }

  detail::PlanView view(const View& of) {
    return {place(of.buffer, of.offset), of.buffer ? bytes_of(of.buffer->type) : 0, sizes(of.shape),
            sizes(of.strides)};
  }

  detail::PlanTensor tensor(const Buffer* buffer) {
    // The caller's view of it may have strides.
    if (!buffer->shape.empty()) needs_mover(bytes_of(buffer->type));
    return {text(buffer->name),    storage_type(buffer->type),          bytes_of(buffer->type),
            sizes_.bytes(*buffer), buffer->type == Element::i1 ? 1 : 0, sizes(buffer->shape),
            buffer->may_be_result};
  }

  detail::PlanCheck check(const Check& of) {
    static_assert(static_cast<int>(Check::Kind::unpack) == static_cast<int>(detail::PlanCheck::Kind::unpack));
    return {static_cast<detail::PlanCheck::Kind>(of.kind),
            of.condition ? sizes_.of(of.condition) : 0,
            check_place(of.at),
            text(of.message),
            sizes(of.sizes),
            array(widened(of.tiling.inner_dims_pos)),
            array(widened(of.tiling.outer_dims_perm)),
            of.has_padding ? 1 : 0};
  }

  detail::Phase phase(const Phase& of) {
    detail::Phase result;
    result.buffer_bytes = place_workspace(of.steps, Buffer::Kind::workspace, sizes_.constant(0));
    result.arguments = array(of.arguments, [this](const Buffer* buffer) { return tensor(buffer); });
    result.results = array(of.results, [this](const Buffer* buffer) { return tensor(buffer); });
    result.checks = array(of.checks, [this](const Check& each) { return check(each); });
    result.steps = steps(of.steps);
    return result;
  }

  Array<detail::Step> steps(const std::vector<Step>& all) {
    return array(all, [this](const Step& each) {
      return std::visit([&](const auto& action) { return step(action, each.origin.at); }, each.action);
    });
  }

  template <class Action>
  detail::Step step_of(detail::Step::Kind kind, const Action& action) {
    return {kind, array(std::vector{action}).offset};
  }

  detail::Step step(const MoveStep& move, Location) {
    needs_mover(bytes_of(move.to.buffer->type));
    const detail::Place value = move.bits ? detail::Place{detail::kNowhere, sizes_.of(move.bits)}
                                          : place(move.value.buffer, move.value.offset);
    return step_of(move.kind, detail::MoveStep{view(move.from), view(move.to),
                                               move.bits || move.value.buffer ? 1 : 0, value, sizes(move.low),
                                               sizes(move.high), array(widened(move.tiling.inner_dims_pos)),
                                               array(widened(move.tiling.outer_dims_perm)),
                                               move.may_stream ? 1 : 0, move.odd_tile, move.group});
  }

  detail::Step step(const MapStep& map, Location) {
    const auto operand = [&](int number) {
      const View& of = map.operands[number];
      const detail::PackLevel level = map.schedule.levels[number];
      if (level != detail::PackLevel::edges) needs_mover(bytes_of(of.buffer->type));
      std::uint32_t indexed = 0;
      for (std::size_t d = 0; d < of.strides.size(); ++d) indexed |= of.strides[d]->is(0) ? 0 : 1U << d;
      return detail::MapStep::Operand{view(of), indexed, static_cast<int>(level)};
    };
    return step_of(
        detail::Step::Kind::map,
        detail::MapStep{map.schedule.thread_grain, sizes(map.extents), array(map.schedule.tile),
                        array(map.schedule.block), array(identity_dims(map.operands.size()), operand),
                        sizes(map.kernel.scalars), map.group, map.runs_full_tiles ? 1 : 0,
                        sizes_.of(graph_.scalars.product(map.reduction ? map.reduction->extents : Shape()))});
  }

  detail::MatmulStep::Operand operand(const MatmulOperand& of) {
    if (!of.buffer) return {};
    const auto axis = [this](const MatmulAxis& each) {
      return detail::MatmulStep::Axis{sizes_.of(each.inner), sizes_.of(each.tile), sizes_.of(each.outer)};
    };
    return {place(of.buffer, of.offset), of.type, of.padded ? 1 : 0, axis(of.rows), axis(of.columns),
            sizes_.of(of.batch_stride)};
  }

  static detail::MatmulStep::Blocks blocks(const std::optional<BlockLayout>& of) {
    if (!of) return {};
    return {static_cast<std::int32_t>(of->format), of->block, of->scale_type, of->has_zero_points ? 1 : 0};
  }

  detail::Step step(const MatmulStep& matmul, Location) {
    detail::KernelStep direct = {matmul.direct_group, {}};
    if (matmul.direct && !matmul.has_places_built_in)
      direct.operands =
          array(matmul.direct_operands(), [&](const MatmulOperand& of) { return operand(of).place; });
    if (matmul.direct && matmul.direct->is_always) return step_of(detail::Step::Kind::kernel, direct);
    written_.parts.set(matmul.blocks ? detail::kBlockMatmul : detail::kMatmul);
    for (const MatmulSchedule& schedule : matmul.rules) {
      for (const ElementType type : {matmul.lhs.type, schedule.rule.sum}) needs_mover(size_of(type));
      // With blocks, the rule's own kernels write these two.
      if (matmul.blocks) continue;
      for (const ElementType type : {matmul.rhs.type, schedule.rule.kernel_lhs}) needs_mover(size_of(type));
    }
    const Shape& extents = matmul.extents;
    return step_of(detail::Step::Kind::matmul,
                   detail::MatmulStep{
                       sizes_.of(matmul.batch),
                       {sizes_.of(extents[0]), sizes_.of(extents[1]), sizes_.of(extents[2])},
                       operand(matmul.lhs),
                       operand(matmul.rhs),
                       operand(matmul.start),
                       operand(matmul.out),
                       matmul.prepacked ? 1 : 0,
                       array(matmul.rules, [](const MatmulSchedule& schedule) { return schedule.rule; }),
                       array(matmul.groups),
                       direct,
                       array(matmul.finish_operands, [this](const MatmulOperand& of) { return operand(of); }),
                       sizes(matmul.finish.scalars),
                       matmul.finish_group,
                       blocks(matmul.blocks)});
  }

  detail::Step step(const LoopStep& loop, Location) {
    const Size buffers = sizes_.counter(SizeWriter::kBuffers);
    detail::LoopStep written = {loop.thread_grain,
                                sizes_.of(loop.elements),
                                sizes_.of(loop.blocks),
                                sizes_.of(loop.blocks_across),
                                sizes_.counter(SizeWriter::kBlock),
                                buffers,
                                place_workspace(loop.steps, Buffer::Kind::block, buffers),
                                {},
                                {}};
    written.steps = steps(loop.steps);
    written.registers = array(sizes_.counted);
    return step_of(detail::Step::Kind::loop, written);
  }

  detail::Step step(const RequireStep& require, Location at) {
    const View& truths = require.truths;
    return step_of(detail::Step::Kind::require,
                   detail::RequireStep{place(truths.buffer, truths.offset),
                                       sizes_.of(graph_.scalars.product(truths.shape)), check_place(at),
                                       text(require.message)});
  }

  const LoweredProgram& program_;
  const Graph& graph_;
  SizeWriter sizes_;
  std::map<const Buffer*, detail::Place> starts_;
  std::map<std::pair<std::size_t, std::string>, std::int32_t>
      offsets_;  // of arrays, by alignment and content
  WrittenPlan written_;
};

static_assert(std::has_unique_object_representations_v<detail::Plan>);

}  // namespace

WrittenPlan write_plan(const LoweredProgram& program) {
  if (program.prepare.arguments.empty()) return PlanWriter(program, 0).write();
  // The run phase's registers follow the prepare phase's, which a first pass counts.
  PlanWriter counter(program, detail::kMaxRegisters);
  counter.write();
  return PlanWriter(program, counter.prepare_registers()).write();
}

}  // namespace tilewright::gen
