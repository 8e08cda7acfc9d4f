// What a file that defines a back end for Halide includes first. The build must compile such a file with
// -fvisibility-inlines-hidden and no precompiled header.
#pragma once

#include <memory>

#include "halide/ir.h"

// A back end's destructor deletes two LLVM objects whose types Halide does not publish. By then the module
// has been handed to the caller, so all that these leave behind is one small builder for each object file.
// NOLINTBEGIN(bugprone-std-namespace-modification)
template <>
inline void std::default_delete<llvm::Module>::operator()(llvm::Module*) const {}
using LlvmBuilder = llvm::IRBuilder<llvm::ConstantFolder, llvm::IRBuilderDefaultInserter>;
template <>
inline void std::default_delete<LlvmBuilder>::operator()(LlvmBuilder*) const {}
// NOLINTEND(bugprone-std-namespace-modification)
