// Keeps compiled objects between runs, in the user's cache folder.
//
// It only saves time, so nothing here fails. An entry that is damaged counts as missing, and one that cannot
// be written is not kept. An entry appears whole, so any number of processes may share the folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tilewright::gen {

class ObjectCache {
 public:
  /// `version` stands for all that shapes an object besides its key. Removes the entries that have not been
  /// used for a month.
  explicit ObjectCache(std::string version);

  std::optional<std::string> find(const std::string& key) const;
  void keep(const std::string& key, const std::string& object) const;

 private:
  std::string name_of(const std::string& key) const;

  std::string version_;
  std::optional<std::filesystem::path> folder_;
};

}  // namespace tilewright::gen
