#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "files/input_error.h"

namespace tilewright::gen {

[[noreturn]] inline void refuse_file(const std::filesystem::path& path, std::string_view why) {
  throw InputError(path.string() + ": error: " + std::string(why));
}

}  // namespace tilewright::gen
