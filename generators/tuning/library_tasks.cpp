#include "tuning/library_tasks.h"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "contract/select.h"
#include "files/input_error.h"
#include "kernels/stage_kernels.h"
#include "tuning/spaces/matmul_space.h"
#include "tuning/spaces/walk_space.h"

namespace tilewright::tuning {
namespace {

using std::int64_t;

std::vector<detail::Cpu> cpus_of(const Target& target) {
  return target.cpu == detail::Cpu::other ? std::vector<detail::Cpu>() : std::vector{target.cpu};
}

/// As the library chooses a rule for it, which may be after it has turned it into an equal one.
detail::Contraction contraction_of(const probe::Matmul& matmul) {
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
  contraction.lhs = operand(matmul.lhs_type, matmul.batch, matmul.m, matmul.k, matmul.lhs);
  contraction.prepacked = matmul.is_prepacked != 0;
  contraction.rhs = contraction.prepacked
                        ? detail::operand_of(detail::PackedMatrix{matmul.layout})
                        : operand(matmul.rhs_type, matmul.batch, matmul.k, matmul.n, matmul.rhs);
  detail::as_stock_library_sees(contraction,
                                operand(matmul.sum_type, matmul.batch, matmul.m, matmul.n, matmul.out));
  static constexpr detail::Quantization kNoZeroPoints;
  if (detail::is_quantized(matmul.rhs_type)) contraction.quantization = &kNoZeroPoints;
  return contraction;
}

/// A vector may have two forms, and then goes by the first.
std::uint8_t form_of(const detail::Operand& operand, int64_t rows, int64_t columns) {
  return 1U << std::countr_zero(detail::form_of(rows, columns, operand.rows.inner, operand.columns.inner));
}

class MatmulWorkload : public Workload {
 public:
  MatmulWorkload(const MatmulShape& shape, const gen::ScheduleFolder& schedules, const Target& target)
      : operands_(shape.operands()) {
    const ElementType rhs = shape.types.rhs;
    const gen::MatmulRules rules(schedules, target.machine, shape.types, target.cpu);
    const gen::MatmulRules packing(schedules, target.machine, gen::stock_types(rhs).front(), target.cpu);
    operands_.layout = detail::packed_layout_of(packing.stock().back().rule, rhs, shape.k, shape.n);
    const detail::Contraction contraction = contraction_of(operands_);

    const std::vector<gen::MatmulSchedule> stock = rules.stock();
    const auto chosen = std::ranges::find_if(stock, [&](const gen::MatmulSchedule& each) {
      return select_rule({&each.rule, 1}, contraction) != nullptr;
    });
    if (chosen == stock.end())
      throw gen::InputError(shape.place +
                            ": error: no rule of the starting schedule can read a packed rhs of these types");
    gen::MatmulKeys start = chosen->keys;
    const auto& [m, n, k] = contraction.extent;
    const bool has_one_lhs = gen::stock_types(rhs).size() == 1;
    start.when = {
        .types = {{has_one_lhs ? std::nullopt : std::optional(shape.types.lhs), rhs}},
        .isas = {rules.machine().isa},
        .name = "",
        .sizes = {{m, m}, {n, n}, {k, k}},
        .lhs = form_of(contraction.lhs, m, k),
        .rhs = contraction.prepacked ? std::uint8_t{detail::kPacked} : form_of(contraction.rhs, k, n),
        .cpus = cpus_of(target)};
    space_.emplace(gen::MatmulRules(gen::stock_folder(), target.machine, shape.types, target.cpu),
                   contraction, start, target.hardware);
    stages_ = gen::epilogue_kernels(rules.machine(), shape.types);
  }

  const Space& space() const override { return *space_; }
  Message opening() const override {
    return {probe::Verb::open_matmul, 0, {bytes_of(std::span(&operands_, 1))}};
  }

  Payload payload(const std::string& rules) const override {
    gen::MatmulSchedule schedule = space_->resolve(rules);
    Payload payload = {stages_, {}};
    std::ranges::move(gen::rule_kernels(schedule), std::back_inserter(payload.kernels));
    schedule.rule.first_kernel = static_cast<int>(stages_.size());
    payload.parts = {bytes_of<detail::MatmulRule>({&schedule.rule, 1})};
    return payload;
  }

 private:
  probe::Matmul operands_;
  std::optional<MatmulSpace> space_;
  std::vector<gen::KernelRecipe> stages_;
};

/// A walk rule sees only the bytes of a copy, so moves of about one size share a rule, and are timed
/// together.
struct MoveClass {
  int element_bytes;
  int64_t most_bytes;  // a power of two; the least is just over half of it
  std::vector<const MoveShape*> moves = {};
};

class MoveWorkload : public Workload {
 public:
  MoveWorkload(int element_bytes, std::vector<probe::Move> moves, int64_t typical_bytes, int64_t most_bytes,
               const gen::ScheduleFolder& schedules, const Target& target)
      : element_bytes_(element_bytes), moves_(std::move(moves)) {
    const gen::Isa isa = gen::root_machine(target.machine).isa;
    for (const gen::WalkKeys& keys : gen::library_walks(schedules, isa, element_bytes)) {
      if (keys.suits(target.cpu)) others_.push_back(keys.rule);
    }
    gen::WalkKeys start = {*std::ranges::find_if(others_,
                                                 [&](const detail::WalkRule& rule) {
                                                   return rule.least_bytes <= typical_bytes &&
                                                          typical_bytes <= rule.most_bytes;
                                                 }),
                           {isa},
                           cpus_of(target),
                           element_bytes};
    start.rule.least_bytes = most_bytes / 2 + 1;
    start.rule.most_bytes = most_bytes;
    space_.emplace(start, target.hardware);
  }

  const Space& space() const override { return *space_; }
  Message opening() const override {
    return {probe::Verb::open_moves, element_bytes_, {bytes_of<probe::Move>(moves_)}};
  }

  /// The start is timed as the library has it, since its one rule may not be that of every move.
  Payload payload(const std::string& rules) const override {
    std::vector<detail::WalkRule> walks = others_;
    if (rules != space_->start())
      walks.insert(walks.begin(), gen::read_walk_keys(gen::parse_rules(rules)).at(0).rule);
    return {{}, {bytes_of<detail::WalkRule>(walks)}};
  }

 private:
  int element_bytes_;
  std::vector<probe::Move> moves_;
  std::vector<detail::WalkRule> others_;
  std::optional<WalkSpace> space_;
};

struct MoveSize {
  double largest_copy;  // in bytes, as is the other
  double outer;         // the packed or padded side
};

MoveSize size_of_move(const MoveShape& shape) {
  const probe::Move& move = shape.move;
  MoveSize size = {static_cast<double>(shape.element_bytes), static_cast<double>(shape.element_bytes)};
  for (int d = 0; d < move.rank; ++d) {
    const int64_t* position = std::find(move.positions, move.positions + move.tile_count, d);
    const int64_t tile =
        position == move.positions + move.tile_count ? 1 : move.tiles[position - move.positions];
    size.largest_copy *=
        static_cast<double>(move.shape[d] < tile ? move.shape[d] : move.shape[d] / tile * tile);
    size.outer *= static_cast<double>(move.low[d] + detail::round_up(move.shape[d], tile) + move.high[d]);
  }
  return size;
}

void require_memory(double bytes, const std::string& place, const Target& target) {
  const double most = target.memory_bytes > 0 ? static_cast<double>(target.memory_bytes) : 0x1p40;
  if (bytes <= most) return;
  throw gen::InputError(
      fmt::format("{}: error: measuring this needs {:.1f} GB of memory, but the machine has {:.1f} GB", place,
                  bytes / 1e9, most / 1e9));
}

Task matmul_task(const MatmulShape& shape, const gen::ScheduleFolder& schedules, const Target& target) {
  const probe::Matmul matmul = shape.operands();
  const auto bytes = [](ElementType type, int64_t copies, int64_t rows, int64_t columns,
                        const probe::Matrix& matrix) {
    return static_cast<double>(copies * size_of(type)) *
           static_cast<double>(std::max(rows * matrix.row_stride, columns * matrix.column_stride));
  };
  require_memory(bytes(matmul.lhs_type, shape.batch, shape.m, shape.k, matmul.lhs) +
                     bytes(matmul.rhs_type, shape.batch + matmul.is_prepacked, shape.k, shape.n, matmul.rhs) +
                     bytes(matmul.sum_type, shape.batch, shape.m, shape.n, matmul.out),
                 shape.place, target);
  return {
      {digest(fmt::format("{} {} {} {} {}", shape.name(), shape.batch, shape.lhs_stride, shape.rhs_stride,
                          shape.out_stride)),
       shape.name(), 1, shape.count * shape.work()},
      [shape, &schedules, &target] { return std::make_unique<MatmulWorkload>(shape, schedules, target); }};
}

Task move_task(MoveClass group, const gen::ScheduleFolder& schedules, const Target& target) {
  // Every timing runs all of them.
  constexpr std::size_t kMostMoves = 64;
  if (group.moves.size() > kMostMoves) {
    std::ranges::stable_sort(group.moves, std::greater(), &MoveShape::count);
    group.moves.resize(kMostMoves);
  }
  std::vector<probe::Move> moves;
  std::string identity;
  double bytes = 0;
  double work = 0;
  for (const MoveShape* shape : group.moves) {
    moves.push_back(shape->move);
    identity += shape->name() + "\n";
    bytes += 3 * size_of_move(*shape).outer;
    work += shape->count * size_of_move(*shape).outer * kWorkOfByte;
    require_memory(bytes, shape->place, target);
  }
  const std::string name =
      group.moves[0]->name() + (moves.size() > 1 ? fmt::format(" and {} more", moves.size() - 1) : "");
  return {{digest(identity), name, 1, work},
          [moves, size = group.element_bytes,
           typical = static_cast<int64_t>(size_of_move(*group.moves[0]).largest_copy),
           most = group.most_bytes, &schedules, &target] {
            return std::make_unique<MoveWorkload>(size, moves, typical, most, schedules, target);
          }};
}

}  // namespace

std::vector<Task> library_tasks(const Shapes& shapes, const gen::ScheduleFolder& schedules,
                                const Target& target) {
  std::vector<Task> tasks;
  std::set<std::pair<ElementType, ElementType>> checked;
  for (const MatmulShape& shape : shapes.matmuls) {
    tasks.push_back(matmul_task(shape, schedules, target));
    // A starting schedule that is not valid shows now.
    if (checked.emplace(shape.types.lhs, shape.types.rhs).second) tasks.back().make();
  }
  std::map<std::pair<int, int64_t>, MoveClass> classes;
  for (const MoveShape& shape : shapes.moves) {
    require_memory(size_of_move(shape).outer, shape.place, target);
    const auto most =
        static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size_of_move(shape).largest_copy)));
    classes.try_emplace({shape.element_bytes, most}, MoveClass{shape.element_bytes, most})
        .first->second.moves.push_back(&shape);
  }
  for (const auto& [size, group] : classes) tasks.push_back(move_task(group, schedules, target));

  // With counts, half of the budget follows the work.
  double work = 0;
  for (const Task& task : tasks) work += task.job.importance;
  for (Task& task : tasks)
    task.job.weight += shapes.has_counts ? task.job.importance / work * static_cast<double>(tasks.size()) : 0;
  return tasks;
}

}  // namespace tilewright::tuning
