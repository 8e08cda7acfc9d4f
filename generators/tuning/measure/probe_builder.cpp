#include "tuning/measure/probe_builder.h"

#include <fmt/format.h>

#include <cmath>

#include "files/files.h"
#include "halide/module.h"
#include "host/process.h"
#include "host/system.h"
#include "host/toolchain.h"
#include "kernels/move_unit.h"
#include "kernels/object_file.h"
#include "library/source_library.h"
#include "tilewright/version.h"
#include "tuning/probe/protocol.h"
#include "tuning/search/record.h"

namespace tilewright::tuning {
namespace {

namespace fs = std::filesystem;

using host::tool_folder;

fs::path host_archive() { return tool_folder() / "libtilewright_probe.a"; }

/// Those that probe.cmake adds to the runtime's.
std::vector<fs::path> probe_sources() {
  const fs::path os = tool_folder() / "runtime/src/os";
  std::vector<fs::path> sources = {os / "machine.cpp", os / "process.cpp"};
  for (const fs::directory_entry& entry : fs::directory_iterator(tool_folder() / "probe")) {
    if (entry.path().extension() == ".cpp") sources.push_back(entry.path());
  }
  return sources;
}

std::string symbol_of(std::size_t number) { return fmt::format("tilewright_probe_kernel_{}", number); }

std::runtime_error failure(const std::string& compiler, const char* output) {
  return std::runtime_error(fmt::format(
      "cannot build the measuring program with '{}', which --cxx can replace: {}", compiler, output));
}

host::Compiler compiler_for(const std::string& target, const std::string& command, bool is_static) {
  if (command.empty()) return host::find_compiler(target, is_static);
  try {
    return host::named_compiler(target, command);
  } catch (const std::runtime_error& error) {
    throw failure(command, error.what());
  }
}

void run_tools(const std::vector<host::Process::Body>& commands, const std::string& compiler) {
  try {
    host::run_all(commands, INFINITY);
  } catch (const std::runtime_error& error) {
    throw failure(compiler, error.what());
  }
}

}  // namespace

ProbeBuilder::ProbeBuilder(const std::string& target, const std::string& compiler, bool is_static,
                           fs::path folder)
    : folder_(std::move(folder)) {
  const host::Compiler chosen = compiler_for(target, compiler, is_static);
  compiler_ = chosen.cxx;
  link_flags_ = std::string(host::toolchain_of(target).link_flags) + (is_static ? " -static" : "");
  if (target == gen::host_target() && chosen.links_our_archives()) {
    runtime_ = {host_archive()};
    prefer_quick_linker();
  } else {
    build_runtime(target);
  }
  link();
  // Halide's first compilation is the slowest, and every child would repeat it.
  const gen::Machine machine = gen::machines_of(target).front();
  gen::write_object(gen::make_module("empty", machine, {}), machine, folder_ / "empty.o");
}

/// Linking is half of what a candidate with new kernels costs, and gold takes half the time of GNU ld.
void ProbeBuilder::prefer_quick_linker() {
  const std::string usual = std::exchange(link_flags_, link_flags_ + " -fuse-ld=gold");
  try {
    link();
  } catch (const std::runtime_error&) {
    link_flags_ = usual;
  }
}

/// With the objects that `tilewright library` would make, so either command finds the other's in the cache.
void ProbeBuilder::build_runtime(const std::string& target) {
  gen::StockTree stock;
  const gen::Tools tools(target, compiler_);
  const gen::Progress announce = [&, is_said = false](auto...) mutable {
    if (!std::exchange(is_said, true))
      fmt::print(stderr, "Building the runtime for {}. The budget starts after that.\n", target);
  };
  // The probe gets its matmul kernels from `compile`.
  const std::vector<gen::Unit> units = gen::move_units();
  std::erase_if(stock.units, [&](const auto& unit) {
    return std::ranges::count(units, unit.name, &gen::Unit::name) == 0;
  });
  const std::vector<gen::LibraryPart> parts =
      gen::plan_parts(stock, gen::machines_of(target), {}, [](auto...) {});

  std::vector<gen::NewObject> objects;
  for (const fs::path& source : probe_sources()) {
    const fs::path& object = runtime_.emplace_back(folder_ / (source.stem() += ".o"));
    objects.push_back({object, tools.version() + kernel_version() + source.filename().string(),
                       tools.compilation(source, object, {"-O2", "-fno-exceptions", "-fno-rtti"})});
  }
  gen::make_objects(objects, stock, tools, announce);
  fs::copy(gen::build_runtime_archive(stock, parts, tools, announce),
           runtime_.emplace_back(folder_ / "libtilewright.a"));
  has_built_runtime_ = true;
}

std::int32_t ProbeBuilder::number_of(const gen::KernelRecipe& kernel) const {
  if (kernel.name.empty()) return probe::kNoKernel;
  const auto found = numbers_.find(kernel.name);
  return found != numbers_.end() ? found->second : probe::kMissingKernel;
}

bool ProbeBuilder::compile(const std::vector<gen::KernelRecipe>& kernels, double deadline) {
  std::vector<std::string> names;
  std::vector<host::Process::Body> compilations;
  for (const gen::KernelRecipe& kernel : kernels) {
    if (numbers_.contains(kernel.name) || std::ranges::count(names, kernel.name) != 0) continue;
    compilations.emplace_back([&, symbol = symbol_of(numbers_.size() + names.size())] {
      gen::write_object(gen::make_module(symbol, kernel.machine, {kernel.lower(symbol)}), kernel.machine,
                        folder_ / (symbol + ".o"));
    });
    names.push_back(kernel.name);
  }
  std::size_t finished = 0;
  const bool is_in_time = host::run_all(compilations, deadline, [&] { ++finished; });
  for (const std::string& name : std::span(names).first(finished)) numbers_.emplace(name, numbers_.size());
  return is_in_time;
}

void ProbeBuilder::link() {
  if (linked_ == std::ssize(numbers_)) return;
  std::string declarations, list, objects;
  for (std::size_t number = 0; number < numbers_.size(); ++number) {
    declarations += fmt::format("int {}(const void*);\n", symbol_of(number));
    list += symbol_of(number) + ",\n";
    objects += host::shell_word(folder_ / (symbol_of(number) + ".o")) + "\n";
  }
  for (const fs::path& file : runtime_) objects += host::shell_word(file) + "\n";
  gen::write_file(
      folder_ / "kernels.cpp",
      fmt::format(
          "extern \"C\" {{\n{}int (*tilewright_probe_kernels[])(const void*) = {{\n{}nullptr}};\n}}\n",
          declarations, list));
  gen::write_file(folder_ / "objects.txt", objects);
  run_tools({host::shell(fmt::format(
                "{} {} @{} {} -s -o {}", compiler_, host::shell_word(folder_ / "kernels.cpp"),
                host::shell_word(folder_ / "objects.txt"), link_flags_, host::shell_word(program())))},
            compiler_);
  linked_ = std::ssize(numbers_);
}

std::string kernel_version() {
  return fmt::format("{}+{}", TILEWRIGHT_VERSION,
                     digest(digest(gen::read_file(host::this_program(), SIZE_MAX)) +
                            digest(gen::read_file(host_archive(), SIZE_MAX))));
}

}  // namespace tilewright::tuning
