// image: compiles a program for the Python package, which loads the result into its own process. Only that
// package runs this command, and only the one that it came with, so the format may change freely.
//
// An image is one line of JSON, and then the object files of the library that `compile` would write, each
// starting on a cache line. A last line shows that it is whole. python/tilewright/_images.py reads it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "cli/program_options.h"
#include "contract/basics.h"
#include "program/codegen/library.h"

namespace tilewright::cli {
namespace {

/// A name need not be UTF-8, so it is written as the list of its bytes.
std::string json_bytes(std::string_view text) {
  return fmt::format("[{}]", fmt::join(std::vector<unsigned char>(text.begin(), text.end()), ","));
}

template <class Range, class Spell>
std::string json_list(const Range& items, const Spell& spell) {
  std::vector<std::string> texts;
  for (const auto& item : items) texts.push_back(spell(item));
  return fmt::format("[{}]", fmt::join(texts, ","));
}

/// The fields that a parameter and a result both have.
template <class Tensor>
std::string tensor_fields(const Tensor& tensor) {
  return fmt::format(R"("name":{},"type":"{}","is_unsigned":{},"shape":[{}])", json_bytes(tensor.name),
                     gen::name_of(tensor.type.element), tensor.is_unsigned,
                     fmt::join(tensor.type.extents, ","));
}

std::string description(const gen::Graph& graph, const std::string& entry,
                        const std::vector<std::int64_t>& offsets) {
  const auto input = [](const gen::Parameter& each) {
    return fmt::format(R"({{{},"is_weight":{},"dimension_names":{}}})", tensor_fields(each), each.is_weight,
                       json_list(each.dimension_names, json_bytes));
  };
  const auto output = [](const gen::Result& each) { return "{" + tensor_fields(each) + "}"; };
  return fmt::format(
      R"({{"is_model":{},"inputs":{},"outputs":{},"external_files":{},"entry":"{}","objects":[{}]}})",
      graph.is_model, json_list(graph.parameters, input), json_list(graph.results, output),
      json_list(graph.external_files, json_bytes), entry, fmt::join(offsets, ","));
}

void write_image(const ProgramOptions& options, const std::string& isa) {
  const gen::Schedule schedule = options.schedule();
  gen::Program program = options.program();
  const gen::Library library =
      gen::compile_library(program, schedule, {gen::find_machine(gen::host_target(), isa)}, "image");

  const std::string spaces(detail::kCacheLine, ' ');
  const auto padding_after = [&](std::int64_t bytes) {
    return std::string_view(spaces).substr(0, detail::round_up(bytes, detail::kCacheLine) - bytes);
  };
  gen::Archive::Pieces pieces;
  std::vector<std::int64_t> offsets;  // from the end of the first line
  std::int64_t size = 0;
  for (const gen::Archive::Member& member : library.archive.members()) {
    offsets.push_back(size);
    for (const std::string_view piece : member.bytes) size += std::ssize(pieces.emplace_back(piece));
    size += std::ssize(pieces.emplace_back(padding_after(size)));
  }
  const std::string line = description(program.graph, library.archive.members().front().symbol, offsets);
  fmt::print("{}{}\n", line, padding_after(std::ssize(line) + 1));
  for (const std::string_view piece : pieces) std::fwrite(piece.data(), 1, piece.size(), stdout);
  std::puts("end of image");
}

}  // namespace

Command image_command() {
  struct Options : ProgramOptions {
    std::string isa;
  };
  const auto options = std::make_shared<Options>();
  return {"image", "", options->options({{"--isa", &options->isa, "The instruction set", true}}),
          [options] { write_image(*options, options->isa); }};
}

}  // namespace tilewright::cli
