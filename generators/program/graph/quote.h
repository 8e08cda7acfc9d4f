// Text from a program, made safe to show on one line.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "program/graph/graph.h"

namespace tilewright::gen {

// In double quotes. A quote, a backslash or a byte that is not printable ASCII becomes a backslash and two
// hexadecimal digits, so the result is also a string that MLIR reads.
inline std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    result += is_plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<unsigned char>(c));
  }
  return result + '"';
}

// What messages call an argument.
inline std::string argument_name(const Graph& graph, const Parameter& parameter) {
  return graph.is_model ? quote(parameter.name) : "%" + parameter.name;
}

}  // namespace tilewright::gen
