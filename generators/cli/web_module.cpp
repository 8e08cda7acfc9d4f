#include "cli/web_module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "cli/progress.h"
#include "files/files.h"
#include "library/source_library.h"
#include "program/codegen/names.h"
#include "program/graph/quote.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

/// A parameter or a result.
struct Port {
  std::string name;
  gen::StaticType type;
  bool is_unsigned;

  ElementType element() const { return gen::storage_type(type.element); }

  /// The class of typed array that holds it. Floats of 16 bits are given as their bits.
  std::string array_class() const {
    const detail::TypeRow& row = detail::row_of(element());
    const int bits = 8 * static_cast<int>(size_of(element()));
    const bool is_integer = row.encoding == detail::Encoding::signed_int;
    const bool is_float = row.encoding == detail::Encoding::ieee_float && bits > 16;
    return fmt::format("{}{}{}Array", bits == 64 && !is_float ? "Big" : "",
                       is_float                     ? "Float"
                       : is_integer && !is_unsigned ? "Int"
                                                    : "Uint",
                       bits);
  }
};

template <class Tensors>
std::vector<Port> ports_of(const Tensors& tensors) {
  std::vector<Port> ports;
  for (const auto& each : tensors) ports.push_back({each.name, each.type, each.is_unsigned});
  return ports;
}

/// As in a URL, so that any name stays text in a script.
std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain = (c < 0x80 && std::isalnum(c) != 0) || c == '_' || c == '.' || c == '-';
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

std::string javascript_list(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) {
    text +=
        fmt::format("\n    {{ name: \"{}\", array: {}, type: {}, shape: [{}] }},", percent_encoded(port.name),
                    port.array_class(), static_cast<int>(port.element()), fmt::join(port.type.extents, ", "));
  }
  return "[" + text + "\n  ]";
}

std::string loader(const std::string& name, const std::vector<Port>& inputs,
                   const std::vector<Port>& outputs) {
  return fmt::format(
      "// Written by `tilewright compile --module`.\n"
      "const program = {{\n  url: new URL(\"./{}.wasm\", import.meta.url),\n  inputs: {},\n  outputs: "
      "{},\n}};\n\n{}",
      percent_encoded(name), javascript_list(inputs), javascript_list(outputs),
      gen::read_file(host::tool_folder() / "runtime/module/loader.mjs", SIZE_MAX));
}

std::string declarations(const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  std::string about;
  const auto describe = [&](const std::string& tag, const Port& port) {
    about += fmt::format("   * @{} {}{}\n", tag, port.name.empty() ? "" : gen::comment_text(port.name) + ": ",
                         gen::extents_text(port.type.extents));
  };
  std::vector<std::string> parameters, results;
  for (const Port& port : inputs) {
    const std::string name = fmt::format("input{}", parameters.size());
    describe("param " + name, port);
    parameters.push_back(fmt::format("{}: {}", name, port.array_class()));
  }
  for (const Port& port : outputs) {
    describe("returns", port);
    results.push_back(fmt::format("Tensor<{}>", port.array_class()));
  }
  return fmt::format(R"(// Written by `tilewright compile --module`.

/** A typed array that knows its shape. Its elements are dense and row-major. */
export type Tensor<T> = T & {{ readonly shape: readonly number[] }};

/** The same memory, with a shape. An input needs one only if more than one of its extents is dynamic. */
export function tensor<T extends ArrayBufferView>(array: T, shape: readonly number[]): Tensor<T>;

export interface Model {{
  /**
   * Runs the program, and returns new arrays. It throws a TypeError or a RangeError for a bad input.
{}   */
  run({}): {};
}}

/** Loads the module: from beside this file, from another URL, from a path in Node, or from its bytes. */
export function load(source?: string | URL | BufferSource): Promise<Model>;
)",
                     about, fmt::join(parameters, ", "),
                     results.size() == 1 ? results[0] : fmt::format("[{}]", fmt::join(results, ", ")));
}

std::string linked_module(gen::Archive& archive, const std::string& target, const std::string& compiler) {
  const gen::StockTree stock;
  const gen::Tools tools(target, compiler);
  const std::vector<gen::LibraryPart> parts =
      gen::plan_parts(stock, gen::machines_of(target), {}, [](auto...) {});
  Progress progress("Compiling the runtime, for this and later modules", 0);
  const fs::path runtime = gen::build_runtime_archive(stock, parts, tools, std::ref(progress));

  const fs::path exports = tools.scratch("exports.o"), program = tools.scratch("libprogram.a");
  const gen::Tools::Options options = {"-Os", "-fno-exceptions",
                                       "-DTILEWRIGHT_PROGRAM=" + archive.members().front().symbol};
  host::run_all({tools.compilation(host::tool_folder() / "runtime/module/exports.cpp", exports, options)},
                INFINITY);
  gen::OutputFiles files;
  files.write(program, archive.pieces());
  files.commit();
  return tools.link("module.wasm", {exports, program, runtime},
                    {"-mexec-model=reactor", "-s", "-Wl,--gc-sections", "-Wl,-z,stack-size=262144",
                     "-Wl,--export=allocate,--export=release,--export=result_shapes,--export=run"});
}

}  // namespace

std::map<std::string, std::string> web_module(const std::string& name, const gen::Graph& graph,
                                              gen::Archive& archive, const std::string& target,
                                              const std::string& compiler) {
  if (const auto weight = std::ranges::find_if(graph.parameters, &gen::Parameter::is_weight);
      weight != graph.parameters.end()) {
    graph.fail(graph.at,
               fmt::format("--module is for a program that holds all of its weights, but {} is marked "
                           "tilewright.constant, so the app supplies it",
                           argument_name(graph, *weight)));
  }
  const std::vector<Port> inputs = ports_of(graph.parameters), outputs = ports_of(graph.results);
  host::catch_interrupts();
  try {
    return {{name + ".wasm", linked_module(archive, target, compiler)},
            {name + ".mjs", loader(name, inputs, outputs)},
            {name + ".d.mts", declarations(inputs, outputs)}};
  } catch (const host::Interrupted& interrupted) {
    host::end_by(interrupted);
    throw;
  }
}

}  // namespace tilewright::cli
