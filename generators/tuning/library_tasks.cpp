#include "tuning/library_tasks.h"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "files/input_error.h"
#include "tuning/measure/matmul_workload.h"
#include "tuning/spaces/walk_space.h"

namespace tilewright::tuning {
namespace {

using std::int64_t;
using Library = std::shared_ptr<const LibraryRules>;

/// A family needs this long to compile the kernels for all of its edges and try some dozens of rules,
constexpr double kLeastFamilySeconds = 2.5;
/// and a second more for each so many multiply-adds in one call of each shape that it searches.
constexpr double kCostOfSecond = 0x1p28;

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
                                                   return rule.takes(typical_bytes, target.hardware.l2_bytes);
                                                 }),
                           {isa},
                           cpu_condition(target.cpu),
                           element_bytes};
    start.rule.least_bytes = most_bytes / 2 + 1;
    start.rule.most_bytes = most_bytes;
    start.rule.least_l2s = 0;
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

double bytes_of_operands(const MatmulShape& shape) {
  const probe::Matmul matmul = shape.operands();
  const auto bytes = [](ElementType type, int64_t copies, int64_t rows, int64_t columns,
                        const probe::Matrix& matrix) {
    return static_cast<double>(copies * size_of(type)) *
           static_cast<double>(std::max(rows * matrix.row_stride, columns * matrix.column_stride));
  };
  return bytes(shape.types.blocks ? ElementType::f32 : matmul.lhs_type, shape.batch, shape.m, shape.k,
               matmul.lhs) +
         bytes(matmul.rhs_type, shape.batch + matmul.is_prepacked, shape.k, shape.n, matmul.rhs) +
         bytes(matmul.sum_type, shape.batch, shape.m, shape.n, matmul.out);
}

/// Throws unless they all fit in memory at once.
std::vector<TimedShape> shapes_to_time(const std::vector<MatmulShape>& shapes, const Target& target) {
  double bytes = 0;
  for (const MatmulShape& shape : shapes) bytes += bytes_of_operands(shape);
  require_memory(bytes, shapes.front().place, target);
  return timed_shapes(shapes, target.hardware.threads);
}

std::string job_id(const std::string& name, const MatmulShape& shape) {
  return digest(fmt::format("{}{} {} {} {} {}", name, shape.coding_name(), shape.batch, shape.lhs_stride,
                            shape.rhs_stride, shape.out_stride));
}

Task matmul_task(const MatmulShape& shape, const Library& library, const Target& target) {
  return {{.id = job_id(shape.name(), shape),
           .name = shape.name(),
           .importance = shape.count * shape.work(),
           .shapes = shapes_to_time({shape}, target)},
          [shape, library, &target] {
            gen::MatmulKeys start = library->chosen(shape).keys;
            start.when = library->conditions(shape);
            return std::make_unique<MatmulWorkload>(start, shape, *library, target);
          },
          shape.types};
}

Task family_task(const Family& family, const Library& library, const Target& target) {
  const FamilySample sample = sample_of(family, target.hardware.threads);
  double work = 0;
  double seconds = kLeastFamilySeconds;
  for (const MatmulShape& shape : sample.searched) {
    work += shape.work() / static_cast<double>(sample.searched.size());
    seconds += cost_of(shape) / kCostOfSecond;
  }
  return {{.id = job_id((family.share > 0 ? "machine " : "") + family.name(), family.pattern),
           .name = family.name(),
           .weight = seconds / kLeastJobSeconds,
           .importance = family.share > 0 ? family.share : family.pattern.count * work,
           .least_seconds = seconds,
           .shapes = shapes_to_time(sample.searched, target),
           .held_out = shapes_to_time(sample.held_out, target),
           .members = family.members(),
           .share = family.share},
          [family, sample, library, &target] {
            return std::make_unique<FamilyWorkload>(family, sample, *library, target);
          },
          family.pattern.types};
}

/// A row's calls are spread evenly over the parts of its range.
std::vector<Task> range_tasks(const MatmulShape& range, const Library& library, const Target& target) {
  require_memory(bytes_of_operands(range), range.place, target);
  std::vector<Family> families = range_families(range, *library);
  std::vector<Task> tasks;
  for (Family& family : families) {
    family.pattern.count /= static_cast<double>(families.size());
    tasks.push_back(family.members() > 1 ? family_task(family, library, target)
                                         : matmul_task(family.largest(), library, target));
  }
  return tasks;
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
  std::map<std::string, Library> libraries;
  std::set<std::string> ids;
  // Ranges may have parts in common with each other, and with single shapes.
  const auto add = [&](Task task) {
    if (ids.insert(task.job.id).second) tasks.push_back(std::move(task));
  };
  for (const MatmulShape& shape : shapes.matmuls) {
    Library& library = libraries[types_name(shape.types) + shape.coding_name()];
    if (!library)
      library = std::make_shared<LibraryRules>(schedules, target.machine, shape.types, target.cpu);
    if (shape.least) {
      std::ranges::for_each(range_tasks(shape, library, target), add);
    } else {
      add(matmul_task(shape, library, target));
    }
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
  double weights = 0;
  for (const Task& task : tasks) {
    work += task.job.importance;
    weights += task.job.weight;
  }
  for (Task& task : tasks) task.job.weight += shapes.has_counts ? task.job.importance / work * weights : 0;
  return tasks;
}

std::vector<Task> machine_tasks(std::span<const gen::MatmulTypes> all_types,
                                const gen::ScheduleFolder& schedules, const Target& target) {
  std::vector<Task> tasks;
  for (const gen::MatmulTypes& types : all_types) {
    const Library library = std::make_shared<LibraryRules>(schedules, target.machine, types, target.cpu);
    for (const Family& family : machine_families(types, *library))
      tasks.push_back(family_task(family, library, target));
  }
  return tasks;
}

}  // namespace tilewright::tuning
