// Makes the object files of a library, several at a time, or takes them from the cache.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "library/stock_tree.h"
#include "library/tools.h"

namespace tilewright::gen {

/// Told how many steps are done, and how many there are: at the start, and after each.
using Progress = std::function<void(std::size_t done, std::size_t all)>;

struct NewObject {
  std::filesystem::path path;
  /// All that shapes it, besides this command and its copy of the runtime.
  std::string cache_key;
  host::Process::Body compile;
  /// Throws the error for a compilation that has failed with that output. Without it, the compiler is blamed.
  std::function<void(const char* output)> fail = {};
};

/// `prepare` runs first, unless the cache has every object. Throws std::runtime_error.
void make_objects(const std::vector<NewObject>& objects, const StockTree& stock, const Tools& tools,
                  const Progress& progress, const host::Process::Body& prepare = {});

}  // namespace tilewright::gen
