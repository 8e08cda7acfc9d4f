// Reads whole files, and writes files that appear whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "host/partial_file.h"

namespace tilewright::gen {

/// Throws InputError if the file cannot be read or has more than `most_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes);

/// The file appears whole or not at all. Throws InputError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Files that take their names together, once all are complete. Those that are not committed leave nothing.
class OutputFiles {
 public:
  /// All throw InputError.
  void write(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);
  void write(const std::filesystem::path& path, const std::function<void(std::ostream&)>& produce);
  void commit();

 private:
  std::list<host::PartialFile> pending_;
};

}  // namespace tilewright::gen
