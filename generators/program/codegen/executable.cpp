#include "program/codegen/executable.h"

#include <fmt/format.h>

#include <algorithm>

#include "contract/program_calls.h"
#include "halide/jit.h"
#include "halide/module.h"
#include "program/codegen/link_functions.h"
#include "program/lower/explain.h"

namespace tilewright::gen {
namespace {

using Views = std::span<const tilewright_view>;

}  // namespace

struct Executable::State {
  State(Program& program, const Schedule& schedule, Views expected, const Machine& machine)
      : graph(program.graph),
        build(program, schedule, {machine}, detail::cpu_family(), sizes_given(graph, expected)),
        constants(build.constants().size() + detail::kCacheLine) {
    std::byte* aligned = detail::align_to_cache_line(constants.data());
    auto* next = reinterpret_cast<char*>(aligned);
    for (const std::string_view piece : build.constants().pieces()) next = std::ranges::copy(piece, next).out;
    std::vector<JitCode> kernels;
    for (const Isa isa : build.variants()[0].kernel_isas)
      kernels.emplace_back(build.module(isa, kernels_symbol("jit", isa)));
    library = JitCode(make_module("jit", machines_of(machine.target).front(),
                                  {entry_point(build, "jit", {.in_process = detail::address_of(aligned)})}),
                      kernels);
  }

  std::vector<tilewright_view> of_phase(Views arguments, Phase LoweredProgram::* phase) const {
    if (arguments.size() != graph.parameters.size()) {
      graph.fail(graph.at, fmt::format("@{} takes {} arguments, not {}", graph.name, graph.parameters.size(),
                                       arguments.size()));
    }
    std::vector<tilewright_view> picked;
    for (const int number : (build.variants()[0].steps.*phase).parameters)
      picked.push_back(arguments[number]);
    return picked;
  }

  // Makes a call of the executor, which takes a FailedCheck*, and reports a refusal at the location of its
  // cause.
  template <class Call>
  void require(Phase LoweredProgram::* phase, const Call& call) const {
    using List = detail::FailedCheck::List;
    detail::FailedCheck failed;
    const Status status = call(&failed);
    if (status.ok()) return;
    // A plan lists the checks and the steps of a phase in the order that they have here.
    const Phase& lowered = build.variants()[0].steps.*phase;
    Location at = graph.at;
    if (failed.list == List::checks) at = lowered.checks[failed.index].at;
    if (failed.list == List::steps) at = lowered.steps[failed.index].origin.at;
    graph.fail(at, status.message());
  }

  const Graph& graph;
  Build build;
  std::vector<std::byte> constants;
  std::vector<std::byte> prepared = {};
  JitCode library = {};
};

Executable::Executable(Program& program, const Schedule& schedule, Views expected, const Machine& machine)
    : state_(std::make_unique<State>(program, schedule, expected, machine)) {}

Executable::~Executable() = default;

tilewright_program Executable::program() const {
  return reinterpret_cast<tilewright_program>(state_->library.entry());
}

void Executable::prepare(Views arguments, const Context& context) {
  const std::vector<tilewright_view> weights = state_->of_phase(arguments, &LoweredProgram::prepare);
  if (weights.empty()) return;
  std::size_t bytes = 0;
  state_->require(&LoweredProgram::prepare, [&](detail::FailedCheck* failed) {
    return detail::prepared_bytes(program(), weights.data(), &bytes, nullptr, failed);
  });
  state_->prepared.resize(bytes);
  state_->require(&LoweredProgram::prepare, [&](detail::FailedCheck* failed) {
    return detail::prepare(program(), weights.data(), state_->prepared.data(), bytes, context, failed);
  });
}

std::vector<std::vector<std::int64_t>> Executable::result_shapes(Views arguments) const {
  std::vector<std::vector<std::int64_t>> shapes;
  std::vector<std::int64_t*> pointers;
  for (const Result& result : state_->graph.results)
    pointers.push_back(shapes.emplace_back(result.type.extents.size()).data());
  state_->require(&LoweredProgram::run, [&](detail::FailedCheck* failed) {
    return detail::result_shapes(program(), state_->prepared.data(),
                                 state_->of_phase(arguments, &LoweredProgram::run).data(), pointers.data(),
                                 failed);
  });
  return shapes;
}

std::size_t Executable::workspace_bytes(Views arguments, const Context& context) const {
  std::size_t bytes = 0;
  state_->require(&LoweredProgram::run, [&](detail::FailedCheck* failed) {
    return detail::workspace_bytes(program(), state_->prepared.data(),
                                   state_->of_phase(arguments, &LoweredProgram::run).data(), nullptr, context,
                                   &bytes, failed);
  });
  return bytes;
}

void Executable::run(Views arguments, Views results, const Context& context,
                     const detail::StepObserver* observer) const {
  const Graph& graph = state_->graph;
  if (results.size() != graph.results.size()) {
    graph.fail(graph.at,
               fmt::format("@{} has {} results, not {}", graph.name, graph.results.size(), results.size()));
  }
  state_->require(&LoweredProgram::run, [&](detail::FailedCheck* failed) {
    return detail::run(program(), state_->prepared.data(),
                       state_->of_phase(arguments, &LoweredProgram::run).data(), results.data(), context,
                       failed, observer);
  });
}

std::vector<StepSummary> Executable::steps(Views arguments) const {
  const KnownSize known = in_first_block(state_->graph, sizes_given(state_->graph, arguments));
  std::vector<StepSummary> summaries;
  for (const Step& step : state_->build.variants()[0].steps.run.steps)
    summaries.push_back({summary_of(step, known), multiply_adds(step, known), step.origin});
  return summaries;
}

}  // namespace tilewright::gen
