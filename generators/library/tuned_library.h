// Makes a library for this machine from the tool's copy of the stock one.
//
// Tuned rules change the units' tables and may need more kernels. They change nothing else. So this compiles
// only those, puts them into copies of the stock archives, and links the shared libraries again.
#pragma once

#include "library/file_tree.h"
#include "library/parts.h"

namespace tilewright::gen {

/// The parts must be for the stock library's machines, and the compiler must link our archives.
/// Throws std::runtime_error.
FileTree extend_stock_library(const StockTree& stock, const std::vector<LibraryPart>& parts,
                              const Tools& tools, const Progress& progress);

}  // namespace tilewright::gen
