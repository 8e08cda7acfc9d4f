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

  std::string isa_name() const { return detail::name_of(isa); }
  bool has(Capability capability) const { return (detail::row_of(isa).capabilities & capability) != 0; }
  /// Whether it only adds instructions to another, as avx512_vnni does to avx512.
  bool is_extension() const { return detail::row_of(isa).base != isa; }
  /// Elements of `element_bytes` in one vector register; at least 1.
  int lanes(int element_bytes) const {
    return vector_bytes > element_bytes ? vector_bytes / element_bytes : 1;
  }
};

/// Every instruction set of every target, each target's from its baseline up.
const std::vector<Machine>& all_machines();

/// As --target spells them.
std::vector<std::string> target_names();

/// The target that this program runs on.
std::string host_target();

/// From the baseline up. Throws std::runtime_error, listing the valid names, for an unknown target.
std::vector<Machine> machines_of(std::string_view target);

/// Throws std::runtime_error, listing the valid names, unless `isa` belongs to `target`.
Machine find_machine(std::string_view target, std::string_view isa);

/// The machine that this one extends, directly or through others; or itself if it is no extension.
Machine root_machine(const Machine& machine);

}  // namespace tilewright::gen
