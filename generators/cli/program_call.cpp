#include "cli/program_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "contract/plan.h"
#include "files/files.h"
#include "host/system.h"
#include "program/graph/quote.h"

namespace tilewright::cli {
namespace {

using gen::Element;
using gen::NpyArray;
using gen::StaticType;
using std::int64_t;

/// With no data yet.
NpyArray array_of(Element type, bool is_unsigned, const std::vector<int64_t>& shape) {
  const bool is_ieee = detail::row_of(storage_type(type)).encoding == detail::Encoding::ieee_float;
  const char integer = type == Element::i1 ? 'b' : is_unsigned ? 'u' : 'i';
  return {is_ieee ? 'f' : gen::is_float(type) ? 'V' : integer, gen::bytes_of(type), shape, false, {}};
}

int64_t data_bytes(const NpyArray& array) {
  int64_t bytes = array.element_bytes;
  for (const int64_t extent : array.shape) bytes = detail::times_bytes(bytes, extent);
  return bytes;
}

std::string description(const NpyArray& array) {
  return fmt::format("{} {}", array.shape.empty() ? "one" : gen::extents_text(array.shape),
                     array.type_name());
}

/// Gives the arrays their data, if that and `other_bytes` fit. The system would grant more than it has, and
/// then end the process.
void allocate(const gen::Graph& graph, std::vector<NpyArray>& arrays, int64_t other_bytes) {
  int64_t bytes = other_bytes;
  for (const NpyArray& array : arrays) bytes = detail::add_bytes(bytes, data_bytes(array));
  if (bytes > host::memory_bytes()) {
    graph.fail(
        graph.at,
        fmt::format("the tensors are too large for memory: they need {} bytes, and this machine has {}",
                    bytes, host::memory_bytes()));
  }
  for (NpyArray& array : arrays) array.data.resize(data_bytes(array));
}

/// `list` has the graph's parameters or its results.
template <class List>
void require_files(const gen::Graph& graph, const List& list, std::string_view in_function,
                   std::string_view in_model, std::size_t count) {
  if (list.size() == count) return;
  const auto counted = [](std::size_t number, std::string_view what) {
    return fmt::format("{} {}{}", number, what, number == 1 ? "" : "s");
  };
  std::vector<std::string> names;
  for (const auto& each : list) names.push_back(gen::quote(each.name));
  const std::string has = graph.is_model
                              ? fmt::format("the model has {}{}", counted(list.size(), in_model),
                                            names.empty() ? "" : fmt::format(" ({})", fmt::join(names, ", ")))
                              : fmt::format("@{} has {}", graph.name, counted(list.size(), in_function));
  graph.fail(graph.at, fmt::format("{}, but the command names {}", has,
                                   counted(count, std::string(in_model) + " file")));
}

NpyArray read_argument(const gen::Graph& graph, const gen::Parameter& parameter, const std::string& path) {
  NpyArray array = gen::parse_npy(gen::read_file(path, host::memory_bytes()), path);
  const NpyArray wanted = array_of(parameter.type.element, parameter.is_unsigned, parameter.type.extents);
  // A bf16 may come as its bits, and MLIR's integers have no sign.
  const bool takes_unsigned = wanted.kind == 'V' || (wanted.kind == 'i' && !graph.is_model);
  const auto fits = [](int64_t extent, int64_t given) {
    return extent == StaticType::kDynamic || extent == given;
  };
  if ((array.kind == wanted.kind || (array.kind == 'u' && takes_unsigned)) &&
      array.element_bytes == wanted.element_bytes && std::ranges::equal(wanted.shape, array.shape, fits))
    return array;
  throw gen::InputError(fmt::format("{}: error: it holds {}, but {} is {}", path, description(array),
                                    gen::argument_name(graph, parameter),
                                    graph.is_model ? description(wanted) : parameter.type.text()));
}

void fill(NpyArray& array, Element type, std::mt19937& random) {
  // Encoding is slow, so a large tensor draws from a few values.
  constexpr std::size_t kRandomValues = 4096;
  const bool is_random = gen::is_float(type) && !array.shape.empty();
  std::uniform_real_distribution<double> between(-1, 1);
  std::vector<std::uint64_t> values(is_random ? kRandomValues : 1);
  for (std::uint64_t& bits : values)
    bits = gen::is_float(type) ? gen::encode_float(is_random ? between(random) : 1, type) : 1;
  for (std::size_t at = 0; at < array.data.size(); at += array.element_bytes)
    std::memcpy(&array.data[at], &values[random() % values.size()], array.element_bytes);
}

tilewright_view view_of(const NpyArray& array, Element type, const int64_t* strides) {
  return {array.data.data(), static_cast<int>(gen::storage_type(type)), static_cast<int>(array.shape.size()),
          array.shape.data(), strides};
}

std::vector<tilewright_view> views_of(const gen::Graph& graph, const std::vector<NpyArray>& inputs,
                                      std::vector<std::vector<int64_t>>& strides) {
  strides.reserve(inputs.size());
  std::vector<tilewright_view> views;
  for (const NpyArray& array : inputs) {
    views.push_back(view_of(array, graph.parameters[views.size()].type.element,
                            strides.emplace_back(array.strides()).data()));
  }
  return views;
}

}  // namespace

void require_input_files(const gen::Graph& graph, std::size_t count) {
  require_files(graph, graph.parameters, "argument", "input", count);
}

void require_output_files(const gen::Graph& graph, std::size_t count) {
  require_files(graph, graph.results, "result", "output", count);
}

std::vector<NpyArray> read_arguments(const gen::Graph& graph, std::span<const std::string> paths) {
  require_input_files(graph, paths.size());
  std::vector<NpyArray> arrays;
  for (const std::string& path : paths)
    arrays.push_back(read_argument(graph, graph.parameters[arrays.size()], path));
  return arrays;
}

std::vector<NpyArray> make_arguments(const gen::Graph& graph, int64_t extent) {
  std::vector<NpyArray> arrays;
  for (const gen::Parameter& parameter : graph.parameters) {
    arrays.push_back(array_of(parameter.type.element, parameter.is_unsigned, parameter.type.extents));
    std::ranges::replace(arrays.back().shape, StaticType::kDynamic, extent);
  }
  allocate(graph, arrays, 0);
  std::mt19937 random;  // NOLINT(*-msc51-cpp, *-msc32-c, *-random-generator-seed): the same data each time
  for (std::size_t i = 0; i < arrays.size(); ++i) fill(arrays[i], graph.parameters[i].type.element, random);
  return arrays;
}

ProgramCall::ProgramCall(gen::Program& program, const gen::Schedule& schedule, std::vector<NpyArray> given,
                         const Context& context)
    : inputs(std::move(given)),
      arguments(views_of(program.graph, inputs, strides)),
      executable(program, schedule, arguments) {
  const gen::Graph& graph = program.graph;
  executable.prepare(arguments, context);
  for (const std::vector<int64_t>& shape : executable.result_shapes(arguments)) {
    const gen::Result& result = graph.results[outputs.size()];
    outputs.push_back(array_of(result.type.element, result.is_unsigned, shape));
  }
  workspace_bytes = executable.workspace_bytes(arguments, context);
  auto bytes = static_cast<int64_t>(workspace_bytes);
  for (const NpyArray& array : inputs) bytes = detail::add_bytes(bytes, std::ssize(array.data));
  allocate(graph, outputs, bytes);
  for (const NpyArray& array : outputs)
    results.push_back(view_of(array, graph.results[results.size()].type.element, nullptr));
}

}  // namespace tilewright::cli
