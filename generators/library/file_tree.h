// The files of an install tree, held in memory, and how they join whatever a prefix holds already.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace tilewright::gen {

/// Each function throws InputError for a file that it cannot read or write.
struct FileTree {
  /// Adds all that is under `prefix / folder`.
  void read(const std::filesystem::path& prefix, const std::filesystem::path& folder);

  /// Finds most reasons why `write` would fail, and changes nothing.
  void check_writable(const std::filesystem::path& prefix) const;

  /// The files appear together or not at all. Other files stay, and so does one that has the right bytes
  /// already, so that no app is compiled again for its date.
  void write(const std::filesystem::path& prefix) const;

  /// Their bytes, by their path from the prefix.
  std::map<std::filesystem::path, std::string> files;
  /// What each symbolic link points to.
  std::map<std::filesystem::path, std::filesystem::path> links;
};

}  // namespace tilewright::gen
