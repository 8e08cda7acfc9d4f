// A file that is being written, and that nobody sees until it is complete.
#pragma once

#include <filesystem>
#include <list>
#include <string>

namespace tilewright::host {

/// It has no name until it is published, so nothing is left however the process ends. Some file systems, such
/// as NFS, cannot do that. There it has a hidden name, which Ctrl-C and the like remove and only SIGKILL
/// leaves.
class PartialFile {
 public:
  /// `destination` is absolute, and is no symbolic link. Throws as publish does.
  explicit PartialFile(std::filesystem::path destination);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  /// Where to write it.
  std::filesystem::path path() const;
  const std::filesystem::path& destination() const { return destination_; }

  /// Gives each its name, with the permissions of the file that it replaces. An interrupt waits until all
  /// have theirs. Throws std::filesystem::filesystem_error, whose first path is the destination that failed.
  static void publish(std::list<PartialFile>& files);

 private:
  void require(bool succeeded) const;
  void take_permissions() const;

  std::filesystem::path destination_;
  std::string hidden_;
  bool has_hidden_name_ = false;
  int descriptor_ = -1;
  unsigned new_file_mode_ = 0;
};

}  // namespace tilewright::host
