// Keeps a name or a message, which may be the user's, as mere text where a report puts it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tilewright::tuning {

/// With control characters as spaces, so that it stays inside a comment or a cell.
inline std::string one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

/// For the body of an element of HTML or SVG.
inline std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text)
    safe += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return safe;
}

}  // namespace tilewright::tuning
