// The tool's own copy of the stock library, which every new library starts from. Nothing writes to it, so a
// library never inherits the rules of an earlier one. stock_tree.cmake puts it beside the tool:
//
//   stock/HOST/prefix/      what `make install` writes for apps
//   stock/HOST/shared/      what each shared library adds to the archives, and the symbols that it exports
//   stock/HOST/tables/      the source of each unit's table
//   stock/HOST/sources/     the other sources that the build has written
//   stock/HOST/parts.toml   what those are made of, as the build knows it
//   runtime/                the rest of the sources
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "library/file_tree.h"
#include "rules/targets.h"

namespace tilewright::gen {

struct StockTree {
  /// Throws InputError or ScheduleError if the tool's copy is damaged.
  StockTree();

  /// Those of the stock library's prefix.
  FileTree files() const;

  struct BuiltUnit {
    std::string name;
    std::string isas;          // "all", "roots" or "lowest", as tilewright_add_unit takes it
    std::string table_member;  // of each archive
    std::filesystem::path table_source;
  };

  struct Source {
    std::filesystem::path path;
    /// Beyond `options` below. The first is the level of optimisation.
    std::vector<std::string> options;
  };

  /// `file`, `link` and `archives` are relative to a prefix.
  struct SharedLibrary {
    std::filesystem::path file;
    std::filesystem::path link;  // the name with no version, which -l finds
    std::vector<std::filesystem::path> inputs;
    std::vector<std::filesystem::path> archives;
    std::vector<std::string> link_options;
    std::vector<std::string> functions, data;  // that it exports
  };

  std::filesystem::path prefix;
  std::vector<Machine> machines;  // from the baseline up
  std::vector<BuiltUnit> units;
  /// Both by the name of the library's CMake target, without `tilewright::`.
  std::map<std::string, SharedLibrary> shared_libraries;
  std::map<std::string, std::vector<Source>> sources;

  /// For every source, and for GCC alone.
  std::vector<std::string> options, gcc_options;
  /// Those of the standard library that are worth precompiling.
  std::vector<std::string> headers;

  // These are relative to a prefix.
  std::filesystem::path include_folder;
  std::filesystem::path library_folder;
  /// Those that hold the units. The first is the stock library.
  std::vector<std::filesystem::path> archives;
};

}  // namespace tilewright::gen
