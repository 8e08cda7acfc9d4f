// What the tool asks of the machine that it runs on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tilewright::host {

/// "unknown" if the system does not say.
std::string cpu_name();

/// `run` refuses what is larger, so unlike the runtime's figure this one must not depend on /proc.
std::int64_t memory_bytes();

/// The file that this program was started from. It stays readable if that is replaced or deleted.
std::filesystem::path this_program();

/// Where the command keeps what it needs besides itself, such as Halide and the runtime's headers.
std::filesystem::path tool_folder();

/// The folder that holds the command's bin, and the include and lib that were installed with it.
std::filesystem::path install_prefix();

/// A path from which the standard input can be read.
std::filesystem::path standard_input();

/// Where the user's programs keep what they can make again, if the environment says.
std::optional<std::filesystem::path> cache_folder();

/// A shared library's definition of a function that this program defines too. Throws std::runtime_error if
/// there is none.
void* library_function(const char* symbol);

bool stderr_is_terminal();

/// The columns of that terminal, if it has a width.
std::optional<int> terminal_columns();

/// A write past the limit on a file's size then fails like any other, rather than ending the process.
void survive_file_size_limit();

/// As a shell matches file names, with *, ? and [...]. A slash or a dot is a character like any other.
bool matches_wildcards(const std::string& pattern, const std::string& name);

}  // namespace tilewright::host
