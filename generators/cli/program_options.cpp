#include "cli/program_options.h"

#include <fmt/format.h>

#include <charconv>

#include "program/graph/quote.h"

namespace tilewright::cli {
namespace {

std::map<std::string, std::int64_t> read_dimensions(const std::vector<std::string>& words) {
  std::map<std::string, std::int64_t> extents;
  for (const std::string& word : words) {
    // A model may have any character in a name, so the last '=' is ours.
    const std::size_t equals = word.rfind('=');
    const char* end = word.data() + word.size();
    std::int64_t extent = -1;
    if (equals == std::string::npos || equals == 0 ||
        std::from_chars(word.data() + equals + 1, end, extent).ptr != end || extent < 0)
      throw UsageError(fmt::format("--dim has {}, but takes NAME=N, as in batch=1", gen::quote(word)));
    const std::string name = word.substr(0, equals);
    if (!extents.emplace(name, extent).second)
      throw UsageError(fmt::format("--dim has {} twice", gen::quote(name)));
  }
  return extents;
}

}  // namespace

std::vector<Option> ProgramOptions::options(const std::vector<Option>& more) {
  std::vector<Option> all = {
      {"program", &path, "An MLIR or ONNX file, or - for MLIR on standard input", true},
      {"--schedule", &schedule_path, "A schedule file, whose rules come before the stock ones"},
      {"--function", &function, "The MLIR function, if it is not the only public one"},
      dimension_option(),
      activations_option()};
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

Option ProgramOptions::dimension_option() {
  return {"--dim", &dimensions, "NAME=N: make a named dimension of an ONNX model static; may be repeated"};
}

Option ProgramOptions::activations_option() {
  return {"--quantize-activations", &quantizes_activations,
          "Round what multiplies a model's block-quantized weights to 8 bits, as accuracy_level 4 does"};
}

gen::Graph ProgramOptions::graph_of(const std::string& file, bool packs_blocks) const {
  gen::Graph read = gen::read_graph(file, {function.substr(function.starts_with('@') ? 1 : 0),
                                           read_dimensions(dimensions), quantizes_activations, packs_blocks});
  for (const std::string& warning : read.warnings) fmt::print(stderr, "{}\n", warning);
  return read;
}

}  // namespace tilewright::cli
