#include "scheduling/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

namespace tilewright::gen {

const std::vector<Machine>& all_machines() {
  // Halide has no feature for VNNI or BF16 alone. Code compiled as Zen 4 is checked instruction by
  // instruction instead: see kernels/instruction_check.h.
  static const std::vector<Machine> machines = {
      {"x86-64-linux", Isa::sse2, "", 16, 16},
      {"x86-64-linux", Isa::avx2, "sse41-avx-avx2-fma-f16c", 32, 16},
      {"x86-64-linux", Isa::avx512, "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake", 64, 32},
      {"x86-64-linux", Isa::avx512_vnni, "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_zen4", 64, 32},
      {"x86-64-linux", Isa::avx512_bf16, "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_zen4", 64, 32},
      {"arm-64-linux", Isa::neon, "", 16, 32},
      {"arm-64-linux", Isa::neon_dotprod, "arm_dot_prod", 16, 32},
      {"riscv-64-linux", Isa::generic, "", 4, 32},
      // The least vector length that the V extension allows. The kernels run at any: see riscv_backend.cpp.
      {"riscv-64-linux", Isa::rvv, "rvv", 16, 32},
      {"wasm-32-wasi", Isa::simd128, "wasm_simd128", 16, 16},
  };
  return machines;
}

std::string host_target() { return "x86-64-linux"; }

std::vector<Machine> machines_of(std::string_view target) {
  std::vector<Machine> found;
  std::vector<std::string> targets;
  for (const Machine& machine : all_machines()) {
    if (machine.target == target) found.push_back(machine);
    if (std::ranges::find(targets, machine.target) == targets.end()) targets.push_back(machine.target);
  }
  if (found.empty()) {
    throw std::runtime_error(
        fmt::format("unknown target '{}'; the targets are {}", target, fmt::join(targets, ", ")));
  }
  return found;
}

Machine find_machine(std::string_view target, std::string_view isa) {
  std::vector<std::string> names;
  for (const Machine& machine : machines_of(target)) {
    if (machine.isa_name() == isa) return machine;
    names.push_back(machine.isa_name());
  }
  throw std::runtime_error(
      fmt::format("'{}' is not an instruction set of {}, which has {}", isa, target, fmt::join(names, ", ")));
}

}  // namespace tilewright::gen
