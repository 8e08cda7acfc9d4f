// Tells the user of `compile` how to link its result.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "rules/targets.h"

namespace tilewright::cli {

/// A heading, and indented lines for the shell. For another target, they first write its runtime, and
/// before that install a compiler if there is none.
std::string link_lines(const std::vector<gen::Machine>& machines, const std::filesystem::path& archive,
                       bool has_weights_file);

}  // namespace tilewright::cli
