// Words that people type are matched whatever their letter case.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace tilewright::gen {

inline std::string to_lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

}  // namespace tilewright::gen
