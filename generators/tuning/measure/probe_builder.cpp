#include "tuning/measure/probe_builder.h"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "files/files.h"
#include "halide/module.h"
#include "host/process.h"
#include "host/system.h"
#include "host/toolchain.h"
#include "kernels/move_unit.h"
#include "kernels/object_file.h"
#include "tilewright/version.h"
#include "tuning/probe/protocol.h"
#include "tuning/search/record.h"

namespace tilewright::tuning {
namespace {

namespace fs = std::filesystem;

using host::tool_folder;

fs::path host_archive() { return tool_folder() / "libtilewright_probe.a"; }

std::string symbol_of(std::size_t number) { return fmt::format("tilewright_probe_kernel_{}", number); }

void run_tools(const std::vector<host::Process::Body>& commands, const std::string& compiler) {
  try {
    host::run_all(commands, INFINITY);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format(
        "cannot build the measuring program with '{}', which --cxx can replace: {}", compiler, error.what()));
  }
}

}  // namespace

ProbeBuilder::ProbeBuilder(const std::string& target, const std::string& compiler, bool is_static,
                           fs::path folder)
    : folder_(std::move(folder)) {
  const host::Toolchain& toolchain = host::toolchain_of(gen::machines_of(target).front().target);
  compiler_ = compiler;
  // This machine's probe is linked with an archive that its usual compiler has made.
  if (compiler.empty())
    compiler_ = target == gen::host_target() ? toolchain.cxx_compiler : host::find_compiler(target).cxx;
  link_flags_ = std::string(toolchain.link_flags) + (is_static ? " -static" : "");
  if (target == gen::host_target()) {
    runtime_ = {host_archive()};
    prefer_quick_linker();
  } else {
    find_runtime(target);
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

/// The user's cache folder keeps it for later runs, if that can be written.
void ProbeBuilder::find_runtime(const std::string& target) {
  const fs::path about = folder_ / "compiler.txt";
  run_tools({host::shell(fmt::format("{} --version >{}", compiler_, host::shell_word(about)))}, compiler_);
  const fs::path cache = host::cache_folder().value_or(folder_);
  const fs::path kept =
      cache / "tilewright" /
      fmt::format("{}-{}", target, digest(kernel_version() + compiler_ + gen::read_file(about, SIZE_MAX)));
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(kept, error))
    runtime_.push_back(entry.path());
  if (!runtime_.empty()) return;

  fmt::print(stderr, "Building the runtime for {}. The budget starts after that.\n", target);
  build_runtime(target);
  const fs::path partial = fmt::format("{}.{}.partial", kept.string(), std::random_device()());
  fs::create_directories(partial, error);
  for (const fs::path& object : runtime_) {
    if (!error) fs::copy(object, partial, error);
  }
  if (!error) fs::rename(partial, kept, error);
  fs::remove_all(partial, error);
}

void ProbeBuilder::build_runtime(const std::string& target) {
  const fs::path root = tool_folder() / "runtime";
  std::vector<host::Process::Body> commands;
  const auto next_object = [&] {
    return runtime_.emplace_back(folder_ / fmt::format("runtime_{}.o", runtime_.size()));
  };
  const auto add_source = [&](const fs::path& source) {
    commands.push_back(
        host::shell(fmt::format("{} -std=c++20 -O2 -fno-exceptions -fno-rtti -I{} -I{} -c {} -o {}",
                                compiler_, host::shell_word(root / "include"), host::shell_word(root / "src"),
                                host::shell_word(source), host::shell_word(next_object()))));
  };
  for (const fs::path& part : {tool_folder() / "probe", root / "src/contract", root / "src/os",
                               root / "src/support", root / "src/threads", root / "src/layout",
                               root / "src/matmul", root / "src/blocks", root / "src/plan"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(part)) {
      if (entry.path().extension() == ".cpp") add_source(entry.path());
    }
  }
  add_source(root / "src/c_api/convert.cpp");

  const std::vector<gen::Machine> machines = gen::machines_of(target);
  for (const gen::Unit& unit : gen::move_units()) {
    const gen::UnitContents contents = unit.contents(machines, gen::stock_folder());
    gen::write_file(folder_ / (unit.name + ".cpp"), contents.table);
    add_source(folder_ / (unit.name + ".cpp"));
    for (const gen::Machine& machine : machines) {
      if (machine.is_extension()) continue;
      commands.emplace_back(
          [=, object = next_object()] { gen::write_file(object, unit.compile(contents.kernels, machine)); });
    }
  }
  run_tools(commands, compiler_);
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
