#include "program/lower/steps.h"

#include <algorithm>

#include "contract/cover.h"
#include "contract/select.h"
#include "program/lower/views.h"

namespace tilewright::gen {
namespace {

// Large, and a multiple of no tile.
constexpr std::int64_t kTypicalSize = 100'003;
// It expands nothing, and has the deepest group and the most room.
constexpr detail::CodedRhs kTypicalCodedRhs = {detail::kMostGroup, ElementType::f32, nullptr};

std::vector<const MatmulOperand*> present_operands(const MatmulStep& step) {
  std::vector<const MatmulOperand*> all = {&step.lhs, &step.rhs, &step.start, &step.out};
  for (const MatmulOperand& operand : step.finish_operands) all.push_back(&operand);
  std::erase_if(all, [](const MatmulOperand* operand) { return !operand->buffer; });
  return all;
}

bool same_elements(const MatmulOperand& a, const MatmulOperand& b) {
  const auto fields = [](const MatmulOperand& of) {
    return std::tie(of.offset, of.batch_stride, of.rows.inner, of.rows.tile, of.rows.outer, of.columns.inner,
                    of.columns.tile, of.columns.outer);
  };
  return fields(a) == fields(b);
}

}  // namespace

Buffer* written_in_place(const Step& step, const Buffer* input) {
  if (const auto* map = std::get_if<MapStep>(&step.action)) {
    const bool reads_elsewhere = map->reduction || map->kernel.body->reads_tensor ||
                                 std::ranges::any_of(map->operands, [&](const View& view) {
                                   return view.buffer == input && !is_same_layout(view, map->operands[0]);
                                 });
    return reads_elsewhere ? nullptr : map->operands[0].buffer;
  }
  const auto* matmul = std::get_if<MatmulStep>(&step.action);
  if (!matmul || matmul->lhs.buffer == input || matmul->rhs.buffer == input) return nullptr;
  const MatmulOperand& out = matmul->finish_operands.empty() ? matmul->out : matmul->finish_operands[0];
  if (matmul->start.buffer == input && !same_elements(matmul->start, out)) return nullptr;
  for (const MatmulOperand& operand : matmul->finish_operands) {
    // Partial sums in `out` would overwrite it before the epilogue reads it.
    if (operand.buffer == input && (matmul->out.buffer || !same_elements(operand, out))) return nullptr;
  }
  return out.buffer;
}

void for_each_buffer(const Step& step, const std::function<void(Buffer*)>& visit) {
  if (const auto* move = std::get_if<MoveStep>(&step.action)) {
    for (const View* view : {&move->from, &move->to, &move->value}) {
      if (view->buffer) visit(view->buffer);
    }
  } else if (const auto* map = std::get_if<MapStep>(&step.action)) {
    for (const View& view : map->operands) visit(view.buffer);
  } else if (const auto* matmul = std::get_if<MatmulStep>(&step.action)) {
    for (const MatmulOperand* operand : present_operands(*matmul)) visit(operand->buffer);
  } else if (const auto* loop = std::get_if<LoopStep>(&step.action)) {
    for (const Step& each : loop->steps) for_each_buffer(each, visit);
  } else {
    visit(std::get<RequireStep>(step.action).truths.buffer);
  }
}

std::vector<MatmulOperand> MatmulStep::direct_operands() const {
  std::vector<MatmulOperand> operands = {lhs, rhs, start};
  operands.insert(operands.end(), finish_operands.begin(), finish_operands.end());
  if (finish_operands.empty()) operands.push_back(out);
  return operands;
}

bool is_one_step(const LoweredProgram& program) {
  const Phase& run = program.run;
  bool is_alone = run.steps.size() == 1 && run.checks.empty() && has_static_interface(*program.graph);
  if (is_alone)
    for_each_buffer(run.steps[0],
                    [&](const Buffer* buffer) { is_alone &= buffer->kind < Buffer::Kind::workspace; });
  return is_alone;
}

std::optional<std::int64_t> constant_size(Scalar size) {
  return size->is_constant() ? std::optional(size->value) : std::nullopt;
}

detail::Operand typical_operand(const MatmulOperand& operand, const KnownSize& known) {
  const auto value = [&](Scalar size) { return known(size).value_or(kTypicalSize); };
  const auto axis = [&](const MatmulAxis& of) {
    return value(of.tile) == 0 ? detail::Axis{value(of.inner)}
                               : detail::tiled_axis(value(of.tile), value(of.outer), value(of.inner));
  };
  return {static_cast<detail::Address>(value(operand.offset)) * size_of(operand.type),
          operand.type,
          operand.padded,
          axis(operand.rows),
          axis(operand.columns),
          value(operand.batch_stride)};
}

detail::Contraction typical_contraction(const MatmulStep& step, const KnownSize& known) {
  detail::Contraction contraction;
  contraction.batch = known(step.batch).value_or(2);
  for (const int loop : {0, 1, 2})
    contraction.extent[loop] = known(step.extents[loop]).value_or(kTypicalSize);
  contraction.lhs = typical_operand(step.lhs, known);
  contraction.rhs = typical_operand(step.rhs, known);
  contraction.prepacked = step.prepacked;
  if (step.blocks) {
    contraction.coded_rhs = &kTypicalCodedRhs;
    // A block walk chooses its rule by the innermost strides alone.
    for (detail::Axis* axis : {&contraction.lhs.rows, &contraction.lhs.columns}) *axis = {axis->inner};
  }
  if (step.start.buffer) contraction.start = typical_operand(step.start, known);
  if (step.out.buffer) contraction.out = typical_operand(step.out, known);
  if (!step.finish_operands.empty()) contraction.finish = [](const void*, const detail::FinishedTile&) {};
  return contraction;
}

bool is_known(const MatmulStep& step, const KnownSize& known) {
  Shape sizes = step.extents;
  sizes.push_back(step.batch);
  for (const MatmulOperand* operand : present_operands(step)) {
    sizes.push_back(operand->batch_stride);
    for (const MatmulAxis& axis : {operand->rows, operand->columns})
      sizes.insert(sizes.end(), {axis.inner, axis.tile, axis.outer});
  }
  return std::ranges::all_of(sizes, [&](Scalar size) { return known(size).has_value(); });
}

std::size_t chosen_rule(const MatmulStep& step, const detail::Contraction& contraction) {
  for (std::size_t i = 0; i + 1 < step.rules.size(); ++i) {
    if (detail::select_rule({&step.rules[i].rule, 1}, contraction)) return i;
  }
  return step.rules.size() - 1;
}

std::vector<Part> row_parts(const detail::MatmulRule& rule, std::int64_t extent) {
  std::vector<Part> parts;
  for (; extent > 0; extent -= parts.back().size) {
    const int r = detail::next_height(rule, extent);
    parts.push_back({r, rule.rows[r]});
  }
  return parts;
}

std::vector<Part> column_parts(const detail::MatmulRule& rule, std::int64_t extent) {
  std::vector<Part> parts;
  for (; extent > 0; extent -= parts.back().size) {
    const int c = detail::next_width(rule, extent);
    parts.push_back({c, std::min<std::int64_t>(rule.columns[c], extent)});
  }
  return parts;
}

}  // namespace tilewright::gen
