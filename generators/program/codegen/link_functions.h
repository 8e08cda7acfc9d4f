// The functions through which the executor gets a plan and its kernels, as contract/link.h describes them.
#pragma once

#include "program/codegen/build.h"

namespace tilewright::gen {

// Where a program's constants are. With neither of these, they are in its library.
struct ConstantsHome {
  std::optional<detail::Address> in_process = {};  // for code that is to run in this process
  std::uint64_t weights_identity = 0;              // of a weights file
};

// The function that the runtime is given, `prefix`_program. It calls those below.
LoweredKernel entry_point(const Build& build, const std::string& prefix, const ConstantsHome& constants);

// A second name for the entry point `to`.
LoweredKernel forwarding_function(const std::string& symbol, const std::string& to);

LoweredKernel constants_function(const std::string& prefix, const std::string& bytes);

std::string kernels_symbol(const std::string& prefix, Isa isa);

// Pairs of a place in a group and the symbol of a kernel in the same module.
using GroupSymbols = std::vector<std::pair<int, std::string>>;
LoweredKernel kernel_lookup(const std::string& symbol, const std::map<int, GroupSymbols>& groups,
                            int pointer_bits);

}  // namespace tilewright::gen
