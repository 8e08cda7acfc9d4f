#include "tuning/library_rules.h"

#include <bit>

#include "contract/select.h"
#include "files/input_error.h"

namespace tilewright::tuning {
namespace {

using std::int64_t;

/// A vector may have two forms, and then goes by the first.
std::uint8_t form_of(const detail::Operand& operand, int64_t rows, int64_t columns) {
  return 1U << std::countr_zero(detail::form_of(rows, columns, operand.rows.inner, operand.columns.inner));
}

gen::MatmulKeys::TypePattern pattern_of(const gen::MatmulTypes& types) {
  if (types.blocks)
    return {.lhs = types.lhs, .rhs = types.rhs, .is_blocks = true, .format = types.blocks->format};
  const bool has_one_lhs = gen::stock_types(types.rhs).size() == 1;
  return {has_one_lhs ? std::nullopt : std::optional(types.lhs), types.rhs};
}

/// The tuner only works out blockings, so this expands nothing. It has the deepest group and the most room.
constexpr detail::CodedRhs kCodedRhs = {detail::kMostGroup, ElementType::f32, nullptr};

}  // namespace

LibraryRules::LibraryRules(const gen::ScheduleFolder& schedules, const gen::Machine& machine,
                           const gen::MatmulTypes& types, detail::Cpu cpu)
    : schedules_(gen::MatmulRules(schedules, machine, types, cpu).stock()), cpu_(cpu) {
  if (!types.blocks) packing_rules_ = gen::packing_rules(schedules, machine, types.rhs, cpu);
  for (const gen::MatmulSchedule& schedule : schedules_) rules_.push_back(schedule.rule);
}

probe::Matmul LibraryRules::operands(const MatmulShape& shape) const {
  probe::Matmul matmul = shape.operands();
  if (shape.types.blocks) return matmul;
  matmul.layout = detail::packed_layout_of(rule_for_packing(packing_rules_, shape.k, shape.n),
                                           shape.types.rhs, shape.k, shape.n);
  return matmul;
}

detail::Contraction LibraryRules::contraction(const MatmulShape& shape) const {
  const probe::Matmul matmul = operands(shape);
  const auto operand = [&](ElementType type, int64_t batch, int64_t rows, int64_t columns,
                           const probe::Matrix& matrix) {
    const int64_t span = std::max(rows * matrix.row_stride, columns * matrix.column_stride);
    AnyView view = View<const float, 3>{
        nullptr, {batch, rows, columns}, {span, matrix.row_stride, matrix.column_stride}};
    view.type = type;
    return detail::operand_of(view);
  };
  detail::Contraction contraction;
  contraction.batch = matmul.batch;
  std::ranges::copy(std::array{matmul.m, matmul.n, matmul.k}, contraction.extent);
  const ElementType lhs_type = shape.types.blocks ? ElementType::f32 : matmul.lhs_type;
  contraction.lhs = operand(lhs_type, matmul.batch, matmul.m, matmul.k, matmul.lhs);
  contraction.prepacked = matmul.is_prepacked != 0;
  if (shape.types.blocks) {
    contraction.rhs = {0,
                       detail::kBlockBytes,
                       true,
                       {detail::kPanelColumns},
                       {1, detail::kPanelColumns, detail::kPanelColumns * matmul.k}};
    contraction.coded_rhs = &kCodedRhs;
    return contraction;
  }
  contraction.rhs = contraction.prepacked
                        ? detail::operand_of(detail::PackedMatrix{matmul.layout})
                        : operand(matmul.rhs_type, matmul.batch, matmul.k, matmul.n, matmul.rhs);
  detail::as_stock_library_sees(contraction,
                                operand(matmul.sum_type, matmul.batch, matmul.m, matmul.n, matmul.out));
  static constexpr detail::Quantization kNoZeroPoints;
  if (detail::is_quantized(matmul.rhs_type)) contraction.quantization = &kNoZeroPoints;
  return contraction;
}

const gen::MatmulSchedule& LibraryRules::chosen(const MatmulShape& shape) const {
  const detail::MatmulRule* rule = select_rule(rules_, contraction(shape));
  if (rule == nullptr)
    throw gen::InputError(shape.place +
                          ": error: no rule of the starting schedule can read a packed rhs of these types");
  return schedules_[rule - rules_.data()];
}

std::vector<gen::MatmulSchedule> LibraryRules::chosen_at_any_stride(const MatmulShape& shape) const {
  const detail::Contraction seen = contraction(shape);
  std::vector<gen::MatmulSchedule> found;
  for (const gen::MatmulSchedule& schedule : schedules_) {
    detail::MatmulRule rule = schedule.rule;
    rule.when_aliased = 0;
    if (select_rule({&rule, 1}, seen) == nullptr) continue;
    found.push_back(schedule);
    if (schedule.rule.when_aliased == 0) return found;
  }
  return {chosen(shape)};
}

gen::MatmulKeys::When LibraryRules::conditions(const MatmulShape& shape) const {
  const detail::Contraction seen = contraction(shape);
  const auto& [m, n, k] = seen.extent;
  return {.types = {pattern_of(shape.types)},
          .isas = {general().machine.isa},
          .name = "",
          .sizes = {{m, m}, {n, n}, {k, k}},
          .lhs = form_of(seen.lhs, m, k),
          .rhs = seen.prepacked ? std::uint8_t{detail::kPacked} : form_of(seen.rhs, k, n),
          .cpus = cpu_condition(cpu_)};
}

std::vector<detail::Cpu> cpu_condition(detail::Cpu cpu) {
  return cpu == detail::Cpu::other ? std::vector<detail::Cpu>() : std::vector{cpu};
}

}  // namespace tilewright::tuning
