// Tells the user of `compile` how to link its result.
#pragma once

#include <filesystem>
#include <string>

namespace tilewright::cli {

/// A heading, and indented lines for the shell. For another target, the first writes its runtime.
std::string link_lines(const std::string& target, const std::filesystem::path& archive,
                       bool has_weights_file);

}  // namespace tilewright::cli
