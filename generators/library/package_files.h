// The headers, and the files for CMake and pkg-config, of a library that was built from the sources.
#pragma once

#include "library/file_tree.h"
#include "library/stock_tree.h"

namespace tilewright::gen {

/// Of the C interface on Windows. MinGW's -ltilewright_c finds the second too.
inline constexpr const char* kDllName = "tilewright_c.dll";
inline constexpr const char* kImportLibraryName = "tilewright_c.lib";

/// Adds them for the libraries that `tree` has.
void add_package_files(const StockTree& stock, const std::string& target, FileTree& tree);

/// Throws InputError if `prefix` holds the libraries of another target, which would be lost.
void check_target_of_prefix(const StockTree& stock, const std::filesystem::path& prefix,
                            const std::string& target);

}  // namespace tilewright::gen
