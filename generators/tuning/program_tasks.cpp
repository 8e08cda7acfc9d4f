#include "tuning/program_tasks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "program/codegen/build.h"
#include "program/limits.h"
#include "tuning/library_tasks.h"
#include "tuning/spaces/matmul_space.h"
#include "tuning/spaces/program_space.h"
#include "tuning/spaces/reduce_space.h"

namespace tilewright::tuning {
namespace {

using probe::Tensor;
using std::int64_t;

static_assert(gen::kMaxTensorRank <= probe::kMostTensorDims);

/// An element of a map takes about as long as this many multiply-adds.
constexpr double kWorkOfElement = 16;

/// The program's arguments and results, and the sizes that follow from them.
class Operands {
 public:
  Operands(const gen::Graph& graph, const ProgramInputs& inputs) {
    for (const gen::Parameter& parameter : graph.parameters) {
      Tensor& tensor =
          add(parameter.is_weight ? Tensor::Role::weight : Tensor::Role::argument, parameter.type);
      if (inputs.arrays.empty()) {
        std::replace(tensor.shape, tensor.shape + tensor.rank, gen::StaticType::kDynamic, inputs.size);
        if (tensor.rank == 0) data_.back() = one(parameter.type.element);
      } else {
        const gen::NpyArray& array = inputs.arrays[tensors_.size() - 1];
        std::ranges::copy(array.shape, tensor.shape);
        std::ranges::copy(array.strides(), tensor.strides);
        data_.back() = array.data;
      }
      views_.push_back(
          {data_.back().data(), static_cast<int>(tensor.type), tensor.rank, tensor.shape, nullptr});
    }
    for (const gen::Result& result : graph.results) add(Tensor::Role::result, result.type);
    known = gen::sizes_given(graph, views_);
    in_first_block = gen::in_first_block(graph, known);
  }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  Message opening() const {
    Message message = {probe::Verb::open_program};
    for (std::size_t i = 0; i < tensors_.size(); ++i)
      message.parts.insert(message.parts.end(), {bytes_of(std::span(&tensors_[i], 1)), data_[i]});
    return message;
  }

  /// Nothing if one depends on the data.
  std::optional<std::vector<int64_t>> sizes(const gen::Shape& shape) const {
    std::vector<int64_t> values;
    for (const gen::Scalar size : shape) values.push_back(in_first_block(size).value_or(-1));
    return std::ranges::all_of(values, [](int64_t value) { return value >= 0; }) ? std::optional(values)
                                                                                 : std::nullopt;
  }

  /// 0 if that is not known.
  double elements(const gen::Shape& shape) const {
    double product = 1;
    for (const int64_t size : sizes(shape).value_or(std::vector<int64_t>{0}))
      product *= static_cast<double>(size);
    return product;
  }

  gen::KnownSize known;
  gen::KnownSize in_first_block;

 private:
  static std::string one(gen::Element type) {
    const std::uint64_t bits = gen::is_float(type) ? gen::encode_float(1, type) : 1;
    return bytes_of(std::span(&bits, 1)).substr(0, gen::bytes_of(type));
  }

  Tensor& add(Tensor::Role role, const gen::StaticType& type) {
    data_.emplace_back();
    tensors_.push_back({role, gen::storage_type(type.element), type.element == gen::Element::i1 ? 1 : 0,
                        static_cast<std::int32_t>(type.extents.size())});
    std::ranges::copy(type.extents, tensors_.back().shape);
    return tensors_.back();
  }

  std::deque<Tensor> tensors_;
  std::deque<std::string> data_;
  std::vector<tilewright_view> views_;
};

class ProgramWorkload : public Workload {
 public:
  ProgramWorkload(gen::Program& program, const ProgramInputs& inputs, const gen::Schedule& start,
                  const Target& target)
      : program_(program), start_(start), target_(target), operands_(program.graph, inputs) {
    const gen::Build build(program, start, {target.machine}, target.cpu, operands_.known);
    const std::vector<gen::Step>& steps = build.variants()[0].steps.run.steps;
    for (const gen::Step& step : steps) work_ += work_of(step);
    for (const gen::Step& step : steps) add_step(step, 1);
  }

  const ProgramSpace& space() const override { return space_; }
  Message opening() const override { return operands_.opening(); }

  Payload payload(const std::string& rules) const override {
    gen::Schedule schedule(gen::parse_rules(rules));
    std::ranges::copy(start_.matmuls, std::back_inserter(schedule.matmuls));
    std::ranges::copy(start_.maps, std::back_inserter(schedule.maps));
    std::ranges::copy(start_.reductions, std::back_inserter(schedule.reductions));
    schedule.convolutions = start_.convolutions;
    return compile(schedule);
  }

  std::optional<Payload> reference() const override { return compile({}); }

  Shapes moves;
  /// Of all its matmuls, and the types of the one with the most.
  double flops = 0;
  std::optional<gen::MatmulTypes> types;

 private:
  // It runs `times` times in a call.
  void add_step(const gen::Step& step, double times) {
    const double work = times * work_of(step);
    const auto* matmul = std::get_if<gen::MatmulStep>(&step.action);
    const auto* map = std::get_if<gen::MapStep>(&step.action);
    const auto* loop = std::get_if<gen::LoopStep>(&step.action);
    if (const auto* move = std::get_if<gen::MoveStep>(&step.action)) add_move(*move, step.origin);
    if (matmul != nullptr) count_flops(*matmul, 2 * work);
    const std::string name(step.origin.name);
    const auto elements = static_cast<int64_t>(std::min(
        loop != nullptr ? operands_.elements({loop->elements}) : work_of(step) / kWorkOfElement, 0x1p60));
    const int threads = target_.hardware.threads;
    if (work != 0 && !name.empty()) {
      if (matmul != nullptr) {
        add_matmul(*matmul, name, stock_, work / work_);
      } else if (loop != nullptr || map->reduction) {
        const gen::Node named = {gen::node::Empty{}, gen::Element::f32, {}, {}, step.origin};
        space_.add(
            name,
            std::make_unique<ReduceSpace>(step, rules_.reduce_rule(std::array{&named}), elements, threads),
            work / work_);
      } else if (start_.maps.empty() && !program_.graph.is_model) {
        // A rule of ours would hide the tiles of one of the user's, and would undo a model's fusions.
        space_.add_map(name, elements, map->schedule.unroll, map->schedule.thread_grain, threads,
                       work / work_);
      }
    }
    if (loop == nullptr) return;
    for (const gen::Step& each : loop->steps) add_step(each, operands_.elements({loop->blocks}));
  }

  double work_of(const gen::Step& step) const {
    if (const auto* map = std::get_if<gen::MapStep>(&step.action)) {
      return kWorkOfElement * operands_.elements(map->extents) *
             (map->reduction ? operands_.elements(map->reduction->extents) : 1);
    }
    if (const auto* loop = std::get_if<gen::LoopStep>(&step.action)) {
      double in_one = 0;
      for (const gen::Step& each : loop->steps) in_one += work_of(each);
      return in_one * operands_.elements({loop->blocks});
    }
    const auto* matmul = std::get_if<gen::MatmulStep>(&step.action);
    return matmul != nullptr ? operands_.elements({matmul->batch}) * operands_.elements(matmul->extents) : 0;
  }

  void count_flops(const gen::MatmulStep& step, double step_flops) {
    flops += step_flops;
    if (step_flops > most_flops_) types = step.rules.front().types;
    most_flops_ = std::max(most_flops_, step_flops);
  }

  void add_matmul(const gen::MatmulStep& step, const std::string& name, const gen::ScheduleFolder& stock,
                  double share) {
    detail::Contraction contraction = gen::typical_contraction(step, operands_.in_first_block);
    const gen::MatmulSchedule& chosen = step.rules[gen::chosen_rule(step, contraction)];
    const gen::MatmulRules rules(stock, target_.machine, chosen.types, target_.cpu);
    gen::MatmulKeys keys = chosen.keys;
    const auto format = step.blocks ? std::optional(step.blocks->format) : std::nullopt;
    keys.when = {.types = {{.lhs = chosen.types.lhs,
                            .rhs = chosen.types.rhs,
                            .is_blocks = format.has_value(),
                            .format = format}},
                 .isas = {rules.machine().isa},
                 .name = name,
                 .sizes = {}};
    // Other sizes were not timed, so they keep the rules that they had.
    for (const detail::Loop loop : {detail::kM, detail::kN, detail::kK}) {
      if (!step.extents[loop]->is_constant())
        keys.when.sizes[loop] = {contraction.extent[loop], contraction.extent[loop]};
    }
    // Weights are packed for a rule that is sure to match, whatever its tile.
    if (gen::is_static(step.extents)) contraction.prepacked = false;
    space_.add(name, std::make_unique<MatmulSpace>(rules, contraction, keys, target_.hardware), share);
  }

  void add_move(const gen::MoveStep& step, const gen::Origin& origin) {
    using StepKind = detail::Step::Kind;
    if (step.kind != StepKind::pack && step.kind != StepKind::unpack && step.kind != StepKind::pad) return;
    const bool unpacks = step.kind == StepKind::unpack;
    const auto plain = operands_.sizes((unpacks ? step.to : step.from).shape);
    const auto other = operands_.sizes((unpacks ? step.from : step.to).shape);
    const auto low = operands_.sizes(step.low);
    const auto high = operands_.sizes(step.high);
    if (!plain || !other || !low || !high || plain->size() > probe::kMostDims ||
        operands_.elements(step.from.shape) * operands_.elements(step.to.shape) <= 1)
      return;
    probe::Move move = {unpacks                       ? probe::Move::Kind::unpack
                        : step.kind == StepKind::pack ? probe::Move::Kind::pack
                                                      : probe::Move::Kind::pad,
                        static_cast<std::int16_t>(plain->size()),
                        static_cast<std::int16_t>(other->size() - plain->size())};
    std::ranges::copy(*plain, move.shape);
    std::ranges::copy(step.tiling.inner_dims_pos, move.positions);
    std::ranges::copy(std::span(*other).subspan(plain->size()), move.tiles);
    std::ranges::copy(
        step.kind == StepKind::pad ? gen::identity_dims(plain->size()) : step.tiling.outer_dims_perm,
        move.permutation);
    std::ranges::copy(*low, move.low);
    std::ranges::copy(*high, move.high);
    moves.moves.push_back(
        {move, gen::bytes_of(step.to.buffer->type), 1, program_.graph.locations->place(origin.at)});
  }

  Payload compile(const gen::Schedule& schedule) const {
    const auto build = std::make_shared<const gen::Build>(program_, schedule, std::vector{target_.machine},
                                                          target_.cpu, operands_.known);
    std::vector<std::pair<probe::KernelPlace, int>> uses;
    for (const auto& [group, number] : build->groups()) {
      for (const auto& [place, kernel] : group) uses.push_back({{number, place}, kernel});
    }
    std::ranges::stable_sort(uses, {}, [](const auto& use) { return use.first.group; });
    Payload payload = {{}, {}, build};
    std::vector<probe::KernelPlace> places;
    for (const auto& [place, kernel] : uses) {
      places.push_back(place);
      payload.kernels.push_back(build->kernels()[kernel]);
    }
    payload.parts = {build->variants()[0].plan.bytes,
                     fmt::to_string(fmt::join(build->constants().pieces(), "")),
                     bytes_of<probe::KernelPlace>(places)};
    return payload;
  }

  gen::Program& program_;
  const gen::Schedule& start_;
  const Target& target_;
  Operands operands_;
  ProgramSpace space_;
  gen::ScheduleFolder stock_ = gen::stock_folder();
  gen::Rules rules_{start_, target_.machine};
  double work_ = 0;        // of a whole call
  double most_flops_ = 0;  // of one matmul
};

}  // namespace

std::vector<Task> program_tasks(gen::Program& program, const ProgramInputs& inputs,
                                const gen::Schedule& start, const gen::ScheduleFolder& schedules,
                                const Target& target) {
  const auto make = [&] { return std::make_unique<ProgramWorkload>(program, inputs, start, target); };
  const std::unique_ptr<ProgramWorkload> workload = make();
  std::vector<Task> tasks = library_tasks(workload->moves, schedules, target);
  if (workload->space().is_empty() && !tasks.empty()) return tasks;

  std::string identity = digest(program.graph.locations->contents()) + program.graph.name;
  for (const std::string& part : workload->opening().parts) identity += digest(part);
  // --dim makes another program of the same file.
  for (const gen::Parameter& parameter : program.graph.parameters)
    identity += program.graph.is_model ? parameter.type.text() : "";
  // So does --quantize-activations.
  for (const gen::Tensor node : program.graph.live_nodes()) {
    if (const auto* blocks = node->as<gen::node::Blocks>()) identity += blocks->quantizes_lhs ? "q" : "f";
  }
  // The program gets three quarters of the budget.
  const double weight = std::max(3.0 * static_cast<double>(tasks.size()), 1.0);
  Job job = {digest(identity), "@" + program.graph.name, weight, INFINITY};
  job.shapes = {{job.name, workload->flops, target.hardware.threads}};
  tasks.insert(tasks.begin(), {job, make, workload->types});
  return tasks;
}

}  // namespace tilewright::tuning
