// opt, explain and compile: the subcommands that turn a program into text or into a library.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "cli/link_line.h"
#include "cli/program_options.h"
#include "cli/web_module.h"
#include "files/files.h"
#include "program/codegen/library.h"
#include "program/codegen/names.h"
#include "tilewright/context.h"
#include "tilewright/weights.h"
#include "weights/header_writer.h"

namespace tilewright::cli {
namespace {

struct TargetOptions : ProgramOptions {
  Option target_option() {
    return {"--target", &target, "The machine to compile for; the default is this one", false,
            gen::target_names()};
  }

  /// For this target, the best that the CPU has. For another, its best.
  gen::Machine machine() const {
    if (!isa.empty()) return gen::find_machine(target, gen::to_lower(isa));
    return target == gen::host_target() ? gen::host_machine() : gen::machines_of(target).back();
  }

  std::string target = gen::host_target();
  std::string isa;
};

void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stdout); }

struct CompileOptions : TargetOptions {
  std::vector<gen::Machine> machines() const {
    std::vector<gen::Machine> chosen = gen::chosen_machines(target, isas);
    for (gen::Machine& machine : chosen) machine.has_relaxed_simd = has_relaxed_simd;
    return chosen;
  }

  std::string folder;
  std::string name;
  std::vector<std::string> isas;
  std::string compiler;
  bool has_weights_file = false;
  bool writes_module = false;
  bool has_relaxed_simd = false;
  bool is_quiet = false;
};

/// A model's own weights often lie beside it under the very name that ours would take.
void protect_other_weights(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  const Result<Weights> existing = Weights::open(path.c_str());
  if (existing.ok() && (existing->tensor_count() != 1 || existing->tensor_name(0) != gen::kConstantsTensor)) {
    throw gen::InputError(path.string() +
                          ": error: cannot write it: it holds other weights than a compiled library's; use "
                          "another folder or --name");
  }
}

void write_weights(gen::OutputFiles& files, const std::filesystem::path& path, const gen::Library& library) {
  const std::int64_t bytes = std::ssize(library.weights_mark) + library.constants.size();
  const std::string header = *gen::weights_file_header({}, {{gen::kConstantsTensor, "U8", {bytes}, bytes}});
  std::vector<std::string_view> pieces = {header, library.weights_mark};
  pieces.insert(pieces.end(), library.constants.pieces().begin(), library.constants.pieces().end());
  files.write(path, pieces);
}

void check_wasm_options(const CompileOptions& options) {
  const bool is_wasm = gen::object_format(options.target) == gen::ObjectFormat::wasm;
  if (options.writes_module && !is_wasm) throw UsageError("--module goes with --target wasm-32-wasi");
  if (options.has_relaxed_simd && !is_wasm)
    throw UsageError("--relaxed-simd goes with --target wasm-32-wasi");
  if (!options.compiler.empty() && !options.writes_module) throw UsageError("--cxx goes with --module");
  if (options.writes_module && options.has_weights_file)
    throw UsageError("a module holds its weights, so --module does not go with --weights-file");
}

void compile(const CompileOptions& options) {
  namespace fs = std::filesystem;
  check_wasm_options(options);
  if (options.path == "-" && options.name.empty())
    throw UsageError("a program on standard input needs --name for its library");
  const std::string name = options.name.empty() ? fs::path(options.path).stem().string() : options.name;
  if (name.find('/') != std::string::npos)
    throw std::runtime_error(fmt::format("the name '{}' may not have a slash", name));
  const fs::path weights_path = fs::path(options.folder) / (name + ".safetensors");
  if (options.has_weights_file) protect_other_weights(weights_path);
  const gen::Schedule schedule = options.schedule();
  gen::Program program = options.program();
  gen::Library library =
      gen::compile_library(program, schedule, options.machines(), name, options.has_weights_file);
  std::map<std::string, std::string> module;
  if (options.writes_module)
    module = web_module(name, program.graph, library.archive, options.target, options.compiler);
  std::error_code error;
  fs::create_directories(options.folder, error);
  if (error)
    throw gen::InputError(
        fmt::format("{}: error: cannot make this folder: {}", options.folder, error.message()));
  gen::OutputFiles files;
  const fs::path archive = fs::path(options.folder) / ("lib" + name + ".a");
  files.write(archive, library.archive.pieces());
  files.write(fs::path(options.folder) / (name + ".h"), {library.header});
  if (options.has_weights_file) write_weights(files, weights_path, library);
  for (const auto& [file, bytes] : module) files.write(fs::path(options.folder) / file, {bytes});
  const std::string advice = options.is_quiet || options.writes_module
                                 ? ""
                                 : link_lines(options.machines(), archive, options.has_weights_file);
  files.commit();
  print(advice);
}

}  // namespace

Command opt_command() {
  const auto options = std::make_shared<TargetOptions>();
  return {"opt", "Print a program after its rewrites, as MLIR",
          options->options({options->target_option(),
                            {"--isa", &options->isa, "The instruction set whose defaults a rule takes"}}),
          [options] {
            const gen::Schedule schedule = options->schedule();
            const gen::Machine machine = options->machine();
            print(gen::optimized_text(options->printable_graph(), schedule, machine));
          },
          "tilewright opt layer.mlir"};
}

Command explain_command() {
  struct Options : TargetOptions {
    std::string emit = "plan";
  };
  const auto options = std::make_shared<Options>();
  const std::vector<std::string> listings = {"plan", "stmt", "llvm", "asm"};
  return {"explain", "Show a program's loops, buffers, rewrites and workspace",
          options->options(
              {options->target_option(),
               {"--isa", &options->isa, "The instruction set; the default is the best"},
               {"--emit", &options->emit,
                "In place of the plan: Halide's statement, the LLVM IR or the assembly", false, listings}}),
          [options, listings] {
            const gen::Schedule schedule = options->schedule();
            gen::Program program = options->program();
            const auto listing =
                static_cast<gen::Listing>(std::ranges::find(listings, options->emit) - listings.begin());
            print(gen::explain_program(program, schedule, options->machine(), listing, default_threads()));
          },
          "# Show the steps and loops that a schedule gives.\n"
          "tilewright explain layer.mlir --schedule schedule.toml\n"
          "# Show the assembly of the kernels, for another machine.\n"
          "tilewright explain layer.mlir --target arm-64-linux --emit asm"};
}

Command compile_command() {
  const auto options = std::make_shared<CompileOptions>();
  return {"compile", "Compile a program to a static library and a header",
          options->options(
              {{"-o,--output", &options->folder, "The folder for libNAME.a and NAME.h", true},
               {"--name", &options->name, "The library's name; the default is the program file's"},
               options->target_option(),
               {"--isa", &options->isas,
                "The instruction sets to hold, with commas; the default is all of the target's"},
               {"--weights-file", &options->has_weights_file,
                "Put the weights in NAME.safetensors, which the app maps, and not in the library"},
               {"--module", &options->writes_module,
                "For WebAssembly: also write NAME.wasm, its loader NAME.mjs and their types"},
               {"--relaxed-simd", &options->has_relaxed_simd,
                "For WebAssembly: use the multiply-add of relaxed SIMD"},
               {"--cxx", &options->compiler, "The command line of the C++ compiler that links the module"},
               {"--quiet", &options->is_quiet, "Do not print the line that links the library"}}),
          [options] { compile(*options); },
          "# Write out/libmodel.a, out/model.h and out/model.safetensors, for a batch of one.\n"
          "tilewright compile model.onnx -o out --dim batch=1 --weights-file\n"
          "# Write out/liblayer.a and out/layer.h.\n"
          "tilewright compile layer.mlir -o out\n"
          "# Do the same for another machine.\n"
          "tilewright compile layer.mlir -o out-arm --target arm-64-linux"};
}

}  // namespace tilewright::cli
