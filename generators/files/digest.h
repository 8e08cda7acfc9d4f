// A short hash that tells contents apart. It guards against accidents, not against forgery.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace tilewright::gen {

/// Sixteen hexadecimal digits.
inline std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace tilewright::gen
