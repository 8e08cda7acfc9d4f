#include "host/toolchain.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>

#include "host/process.h"
#include "host/system.h"

namespace tilewright::host {
namespace {

constexpr Toolchain kToolchains[] = {
    {"x86-64-linux", "cc", "c++", "g++", "x86_64-linux-gnu", "__x86_64__", "__linux__", "-lpthread -lm"},
    {"arm-64-linux", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu",
     "aarch64-linux-gnu", "__aarch64__", "__linux__", "-lpthread -lm"},
    {"riscv-64-linux", "riscv64-linux-gnu-gcc", "riscv64-linux-gnu-g++", "g++-riscv64-linux-gnu",
     "riscv64-linux-gnu", "__riscv", "__linux__", "-lpthread -lm"},
    {"wasm-32-wasi", "clang-22 --target=wasm32-wasi -msimd128 -Wno-deprecated",
     "clang++-22 --target=wasm32-wasi -msimd128 -Wno-deprecated",
     "clang-22 lld-22 wasi-libc libclang-rt-22-dev-wasm32 libc++-22-dev-wasm32 libc++abi-22-dev-wasm32",
     "wasm32-wasi -msimd128", "__wasm32__", "__wasi__", "-Wl,-z,stack-size=1048576"},
    {"x86-64-windows", "x86_64-w64-mingw32-gcc", "x86_64-w64-mingw32-g++", "g++-mingw-w64-x86-64-posix",
     "x86_64-windows-gnu", "__x86_64__", "__MINGW64__", ""},
    {"arm-64-osx", "", "", "", "aarch64-macos.11.0", "__aarch64__", "__APPLE__", ""}};

/// Throws std::runtime_error, with the output, if the command fails.
std::string output_of(const std::string& command) {
  Process process(shell(command));
  std::string output;
  while (const std::optional<std::string> line = process.read_line(INFINITY)) output += "\n" + *line;
  if (const std::string failure = process.wait(); !failure.empty())
    throw std::runtime_error(failure + output.substr(0, 2000));
  return output;
}

/// A compiler may be there without the target's headers, so this includes one.
Compiler tested(const Toolchain& toolchain, Compiler compiler) {
  compiler.macros = output_of(
      fmt::format("echo '#include <span>' | {} -std=c++20 -fno-exceptions -w -dM -E -x c++ -", compiler.cxx));
  if (!compiler.defines(toolchain.architecture_macro) || !compiler.defines(toolchain.system_macro))
    throw std::runtime_error(fmt::format("it does not compile for {}", toolchain.target));
  return compiler;
}

/// In a wheel, this program is site-packages/tilewright/bin/tilewright. The Python that it was installed for
/// need not be on the PATH.
std::string zig_program() {
  namespace fs = std::filesystem;
  const fs::path neighbour = (fs::read_symlink(this_program()) / "../../../ziglang/zig").lexically_normal();
  if (std::error_code ignored; fs::exists(neighbour, ignored)) return neighbour;
  // Python would also look in the current folder.
  const std::string lines =
      output_of("cd / && python3 -c 'import ziglang; print(ziglang.__path__[0])' 2>/dev/null");
  return lines.substr(lines.rfind('\n') + 1) + "/zig";
}

Compiler usual_compiler(const Toolchain& toolchain) {
  if (toolchain.cxx_compiler.empty()) throw std::runtime_error("there is none");
  return {std::string(toolchain.cxx_compiler), std::string(toolchain.c_compiler)};
}

Compiler zig_compiler(const Toolchain& toolchain) {
  const std::string zig = shell_word(zig_program());
  return {.cxx = fmt::format("{} c++ -target {}", zig, toolchain.zig_target),
          .c = fmt::format("{} cc -target {}", zig, toolchain.zig_target)};
}

}  // namespace

const Toolchain& toolchain_of(std::string_view target) {
  return *std::ranges::find(kToolchains, target, &Toolchain::target);
}

bool Compiler::defines(std::string_view macro) const {
  return macros.find(fmt::format("\n#define {} ", macro)) != std::string::npos;
}

bool Compiler::links_our_archives() const {
  constexpr std::string_view kVersion = "\n#define __GLIBC_MINOR__ ";
  const std::size_t at = macros.find(kVersion);
  return !is_zig() && at != std::string::npos &&
         std::stoi(macros.substr(at + kVersion.size(), 8)) >= __GLIBC_MINOR__;
}

Compiler find_compiler(std::string_view target, bool is_for_static_program) {
  Toolchain toolchain = toolchain_of(target);
  const std::string with_musl =
      fmt::format("{}-linux-musl", toolchain.zig_target.substr(0, toolchain.zig_target.find('-')));
  if (is_for_static_program && toolchain.zig_target.ends_with("-linux-gnu")) toolchain.zig_target = with_musl;
  for (const auto candidate : {usual_compiler, zig_compiler}) {
    try {
      return tested(toolchain, candidate(toolchain));
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  throw std::runtime_error(fmt::format(
      "found no C++ compiler for {}. Name one with --cxx, or install one with:\n  pip install ziglang{}{}",
      target, toolchain.packages.empty() ? "" : "\nor:\n  sudo apt-get install ", toolchain.packages));
}

Compiler named_compiler(std::string_view target, const std::string& command) {
  return tested(toolchain_of(target), {command, command});
}

}  // namespace tilewright::host
