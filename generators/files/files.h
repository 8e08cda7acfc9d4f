// Reads whole files, and writes files that appear whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen {

/// Throws InputError if the file cannot be read or has more than `most_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes);

/// Files that are written beside their destinations, and take their names together once all are complete.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  /// Removes whatever was not committed.
  ~OutputFiles();

  /// All throw InputError.
  void write(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);
  void write(const std::filesystem::path& path, const std::function<void(std::ostream&)>& produce);
  void commit();

 private:
  struct Pending {
    std::filesystem::path partial;
    std::filesystem::path destination;
  };
  std::vector<Pending> pending_;
};

}  // namespace tilewright::gen
