// Makes a library from the runtime's sources, for any target. It needs a C++ compiler and no other tool.
#pragma once

#include "library/file_tree.h"
#include "library/parts.h"

namespace tilewright::gen {

/// The install tree for the target of these parts. Throws std::runtime_error.
FileTree build_library(const StockTree& stock, const std::vector<LibraryPart>& parts, const Tools& tools,
                       const Progress& progress);

/// The stock library's archive alone, as a file in the scratch folder.
std::filesystem::path build_runtime_archive(const StockTree& stock, const std::vector<LibraryPart>& parts,
                                            const Tools& tools, const Progress& progress);

}  // namespace tilewright::gen
