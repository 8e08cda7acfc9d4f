// The functions through which the executor gets a plan and its kernels, as contract/link.h describes them.
#pragma once

#include "program/codegen/build.h"

namespace tilewright::gen {

// The function that the runtime is given, `prefix`_program. It calls those below. For code that is to run in
// this process, the constants are at an address that is known already.
LoweredKernel entry_point(const Build& build, const std::string& prefix,
                          std::optional<detail::Address> constants_in_process);

// A second name for the entry point `to`.
LoweredKernel forwarding_function(const std::string& symbol, const std::string& to);

LoweredKernel constants_function(const std::string& prefix, const std::string& bytes);

std::string kernels_symbol(const std::string& prefix, Isa isa);

// Pairs of a place in a group and the symbol of a kernel in the same module.
using GroupSymbols = std::vector<std::pair<int, std::string>>;
LoweredKernel kernel_lookup(const std::string& symbol, const std::map<int, GroupSymbols>& groups,
                            int pointer_bits);

}  // namespace tilewright::gen
