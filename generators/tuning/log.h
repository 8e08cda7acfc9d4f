// The log of a tuning run: one JSON object on each line, for each Record. docs/tuning.md gives the fields.
#pragma once

#include <filesystem>

#include "host/open_files.h"
#include "tuning/search/record.h"

namespace tilewright::tuning {

inline constexpr int kLogFormat = 1;

/// A last line that was cut short is passed over. Throws InputError for any other that is not a record.
std::vector<Record> read_log(const std::filesystem::path& path);

/// A log that this process alone may add to. Each record is on its way to the disk when append returns.
class Log {
 public:
  /// Creates the file if there is none. Both throw InputError.
  explicit Log(const std::filesystem::path& path);
  void append(const Record& record);

  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  /// Removes the file if it is still empty.
  ~Log();

  /// What it held when it was opened.
  std::vector<Record> records;

 private:
  std::filesystem::path path_;
  host::AppendFile file_;
};

}  // namespace tilewright::tuning
