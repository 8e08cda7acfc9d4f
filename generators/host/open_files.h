// Open files of two kinds that the standard library has no class for.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilewright::host {

/// A file that has a path but takes no room on a disk.
///
/// Halide writes only to named files, and LLVM ends the process if such a write fails. With these, a full
/// disk can only fail the writes that we make ourselves.
class MemoryFile {
 public:
  /// Throws std::runtime_error.
  MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  std::string path() const;

 private:
  int descriptor_;
};

/// A file that is written only at its end, with no buffer, so that a killed process loses nothing. Each
/// function throws std::system_error.
class AppendFile {
 public:
  /// Creates it if need be.
  explicit AppendFile(const std::filesystem::path& path);
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  /// Keeps others from locking it until it is closed. False if another process has it locked.
  bool try_lock() const;
  void truncate(std::size_t bytes) const;
  void append(std::string_view text) const;
  bool is_empty() const noexcept;

 private:
  int descriptor_;
};

}  // namespace tilewright::host
