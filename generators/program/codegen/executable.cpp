#include "program/codegen/executable.h"

#include <fmt/format.h>

#include <cstring>

#include "contract/program_calls.h"
#include "kernels/kernel.h"
#include "program/codegen/link_functions.h"

// Halide's JIT first compiles Halide's whole runtime, which takes most of a second and which no kernel uses.
// The dynamic linker prefers this definition to the library's own.
std::vector<Halide::Internal::JITModule> Halide::Internal::JITSharedRuntime::get(llvm::Module*, const Target&,
                                                                                 bool) {
  return {};
}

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
    std::memcpy(aligned, build.constants().data(), build.constants().size());
    std::vector<Halide::Internal::JITModule> kernels;
    for (const Isa isa : build.variants()[0].kernel_isas)
      kernels.push_back(compile(build.module(isa, kernels_symbol("jit", isa)), {}));
    library = compile(make_module("jit", machines_of(machine.target).front(),
                                  {entry_point(build, "jit", detail::address_of(aligned))}),
                      kernels);
  }

  static Halide::Internal::JITModule compile(Halide::Module module,
                                             const std::vector<Halide::Internal::JITModule>& dependencies) {
    module.functions().back().linkage = Halide::LinkageType::ExternalPlusArgv;
    return {module, module.functions().back(), dependencies};
  }

  std::vector<tilewright_view> of_phase(Views arguments, Phase LoweredProgram::* phase) const {
    if (arguments.size() != graph.parameters.size()) {
      graph.source->fail(graph.at, fmt::format("@{} takes {} arguments, not {}", graph.name,
                                               graph.parameters.size(), arguments.size()));
    }
    std::vector<tilewright_view> picked;
    for (const int number : (build.variants()[0].steps.*phase).parameters)
      picked.push_back(arguments[number]);
    return picked;
  }

  void require(const Status& status) const {
    if (status.ok()) return;
    const std::string_view message = status.message();
    for (const auto& [place, at] : build.variants()[0].plan.check_places) {
      if (message.starts_with(place + ": ")) graph.source->fail(at, message.substr(place.size() + 2));
    }
    graph.source->fail(graph.at, message);
  }

  const Graph& graph;
  Build build;
  std::vector<std::byte> constants;
  std::vector<std::byte> prepared = {};
  Halide::Internal::JITModule library = {};
};

Executable::Executable(Program& program, const Schedule& schedule, Views expected, const Machine& machine)
    : state_(std::make_unique<State>(program, schedule, expected, machine)) {}

Executable::~Executable() = default;

tilewright_program Executable::program() const {
  return reinterpret_cast<tilewright_program>(state_->library.main_function());
}

void Executable::prepare(Views arguments, const Context& context) {
  const std::vector<tilewright_view> weights = state_->of_phase(arguments, &LoweredProgram::prepare);
  if (weights.empty()) return;
  std::size_t bytes = 0;
  state_->require(detail::prepared_bytes(program(), weights.data(), &bytes, nullptr));
  state_->prepared.resize(bytes);
  state_->require(detail::prepare(program(), weights.data(), state_->prepared.data(), bytes, context));
}

std::vector<std::vector<std::int64_t>> Executable::result_shapes(Views arguments) const {
  std::vector<std::vector<std::int64_t>> shapes;
  std::vector<std::int64_t*> pointers;
  for (const Result& result : state_->graph.results)
    pointers.push_back(shapes.emplace_back(result.type.extents.size()).data());
  state_->require(detail::result_shapes(program(), state_->prepared.data(),
                                        state_->of_phase(arguments, &LoweredProgram::run).data(),
                                        pointers.data()));
  return shapes;
}

std::size_t Executable::workspace_bytes(Views arguments, const Context& context) const {
  std::size_t bytes = 0;
  state_->require(detail::workspace_bytes(program(), state_->prepared.data(),
                                          state_->of_phase(arguments, &LoweredProgram::run).data(), nullptr,
                                          context, &bytes));
  return bytes;
}

void Executable::run(Views arguments, Views results, const Context& context) const {
  const Graph& graph = state_->graph;
  if (results.size() != graph.results.size()) {
    graph.source->fail(graph.at, fmt::format("@{} has {} results, not {}", graph.name, graph.results.size(),
                                             results.size()));
  }
  state_->require(detail::run(program(), state_->prepared.data(),
                              state_->of_phase(arguments, &LoweredProgram::run).data(), results.data(),
                              context));
}

}  // namespace tilewright::gen
