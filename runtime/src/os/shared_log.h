// A text file that an environment variable names, and to which many processes may add lines at once.
#pragma once

namespace tilewright::detail::os {

/// The value of the variable. Null if it is not set, if the process has privileges that its user lacks, or if
/// the system has no such files.
const char* shared_log_name(const char* variable);

/// Creates the file if need be, and writes `heading` if it is empty. Returns a path that lasts, and that
/// holds when the app changes folder; or null, with the cause in errno.
const char* start_shared_log(const char* name, const char* heading);

/// Adds `line` in one piece, if it can, and leaves errno as it was. The file is opened each time, as the app
/// may close descriptors that it does not know.
void append_to_shared_log(const char* path, const char* line);

}  // namespace tilewright::detail::os
