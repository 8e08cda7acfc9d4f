// The targets that tilewright generates code for. A target is an architecture and an operating system, and
// has every instruction set of its architecture.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "contract/isa.h"

namespace tilewright::gen {

using detail::Capability;
using detail::Isa;

/// One instruction set of one target: all that a scheduling step may know about the machine.
struct Machine {
  std::string target;       // as --target spells it
  std::string halide_base;  // as Halide spells it
  Isa isa;
  std::string halide_features;
  int vector_bytes;
  int vector_registers;
  /// For WebAssembly, which cannot ask at run time: kernels may use the multiply-add of relaxed SIMD.
  bool has_relaxed_simd = false;

  std::string isa_name() const { return detail::name_of(isa); }
  bool has(Capability capability) const { return (detail::row_of(isa).capabilities & capability) != 0; }
  /// Whether it only adds instructions to another, as avx512_vnni does to avx512.
  bool is_extension() const { return detail::row_of(isa).base != isa; }
  /// Elements of `element_bytes` in one vector register; at least 1.
  int lanes(int element_bytes) const {
    return vector_bytes > element_bytes ? vector_bytes / element_bytes : 1;
  }
};

/// Every instruction set once, with the first target that has it. Each target's come from its baseline up.
const std::vector<Machine>& all_machines();

/// As --target spells them.
std::vector<std::string> target_names();

/// The target that this program runs on.
std::string host_target();

enum class ObjectFormat : std::uint8_t { elf, coff, mach_o, wasm };

/// These three throw std::runtime_error, listing the valid names, for an unknown one.
ObjectFormat object_format(std::string_view target);
/// From the baseline up.
std::vector<Machine> machines_of(std::string_view target);
/// Those that --isa names, in lists with commas; or all, if there is no list.
std::vector<Machine> chosen_machines(std::string_view target, const std::vector<std::string>& lists);

/// Throws std::runtime_error, listing the valid names, unless `isa` belongs to `target`.
Machine find_machine(std::string_view target, std::string_view isa);

/// The machine that this one extends, directly or through others; or itself if it is no extension.
Machine root_machine(const Machine& machine);

}  // namespace tilewright::gen
