// Makes the stock library anew, with tuned rules in front of the stock ones.
//
// Tuned rules change the units' tables and may need more kernels. They change nothing else. So this compiles
// only those, puts them into copies of the stock archives, and links the shared libraries again.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/unit.h"
#include "library/file_tree.h"
#include "library/stock_tree.h"

namespace tilewright::gen {

class TunedLibrary {
 public:
  /// Told how many steps are done, and how many there are: at the start, and after each.
  using Progress = std::function<void(std::size_t done, std::size_t all)>;

  /// Works out what each unit holds. Throws ScheduleError for a rule that is not valid.
  TunedLibrary(StockTree stock, const std::vector<Section>& schedules, const Progress& progress);

  /// The rules that it holds, of those schedules and of the stock folder's tuned ones. One that several units
  /// hold is listed for each.
  std::vector<Section> tuned_rules() const;

  /// The stock library's files, whose names are also those of the result.
  FileTree stock_files() const;

  /// `compiler` is a command line, or empty for the target's usual one. Throws std::runtime_error.
  FileTree build(const std::string& compiler, const Progress& progress) const;

  struct Part {
    Unit unit;
    StockTree::BuiltUnit built;
    UnitContents contents;
  };

 private:
  StockTree stock_;
  std::vector<Part> parts_;
};

}  // namespace tilewright::gen
