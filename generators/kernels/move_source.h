// The C++ that defines a MoveTable.
#pragma once

#include <fmt/format.h>

#include <string>

namespace tilewright::gen {

/// It opens a namespace, which the caller closes.
inline constexpr const char* kMoveTableStart =
    "#include <array>\n#include <bit>\n\n#include \"contract/move_table.h\"\n\nnamespace tilewright::detail "
    "{\n";

/// Defines tilewright_NAME from the initializers of its Movers.
inline std::string define_move_table(const std::string& name, const std::string& movers,
                                     const std::string& tuned = "{}") {
  return fmt::format(
      "static constexpr Mover {0}[] = {{\n{1}}};\n"
      "extern \"C\" constinit const MoveTable tilewright_{0} = {{{0}, {2}}};\n",
      name, movers, tuned);
}

}  // namespace tilewright::gen
