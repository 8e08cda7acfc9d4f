// The tool's own copy of the stock library, which every new library starts from. Nothing writes to it, so a
// library never inherits the rules of an earlier one. stock_tree.cmake puts it beside the tool:
//
//   stock/TARGET/prefix/      what `make install` writes for apps
//   stock/TARGET/shared/      what each shared library adds to the archives
//   stock/TARGET/tables/      the source of each unit's table
//   stock/TARGET/parts.toml   what those are made of, as the build knows it
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "rules/targets.h"

namespace tilewright::gen {

struct StockTree {
  /// Throws std::runtime_error if the tool has none for that target.
  explicit StockTree(const std::string& target_name);

  struct BuiltUnit {
    std::string name;
    std::vector<Machine> machines;  // from the baseline up
    std::string table_member;       // of each archive
    std::filesystem::path table_source;
  };

  /// `file`, `link` and `archives` are relative to a prefix.
  struct SharedLibrary {
    std::filesystem::path file;
    std::filesystem::path link;  // the name with no version, which -l finds
    std::vector<std::filesystem::path> inputs;
    std::vector<std::filesystem::path> archives;
    std::vector<std::string> link_options;
  };

  std::string target;
  std::filesystem::path prefix;
  std::vector<BuiltUnit> units;
  /// By the name of its CMake target, without `tilewright::`.
  std::map<std::string, SharedLibrary> shared_libraries;

  // These are relative to a prefix.
  std::filesystem::path include_folder;
  std::filesystem::path library_folder;
  /// Those that hold the units. The first is the stock library.
  std::vector<std::filesystem::path> archives;
};

}  // namespace tilewright::gen
