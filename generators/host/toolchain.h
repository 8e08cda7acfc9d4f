// The C++ compiler that the tool runs for each target, unless --cxx names another.
#pragma once

#include <algorithm>
#include <string_view>

namespace tilewright::host {

struct Toolchain {
  std::string_view target;
  const char* compiler;
  const char* link_flags;  // for a program
};

/// As in cmake/toolchains.
inline constexpr Toolchain kToolchains[] = {
    {"x86-64-linux", "c++", "-pthread"},
    {"arm-64-linux", "aarch64-linux-gnu-g++", "-pthread"},
    {"riscv-64-linux", "riscv64-linux-gnu-g++", "-pthread"},
    {"wasm-32-wasi", "clang++-22 --target=wasm32-wasi -msimd128 -Wno-deprecated",
     "-Wl,-z,stack-size=1048576"}};

/// `target` must be a valid one.
inline const Toolchain& toolchain_of(std::string_view target) {
  return *std::ranges::find(kToolchains, target, &Toolchain::target);
}

}  // namespace tilewright::host
