#include "program/graph/location.h"

#include <fmt/core.h>

#include <filesystem>

namespace tilewright::gen {

std::string LocationTable::place(Location at) const {
  return fmt::format("{}{}{}", path(), separator(), position(at));
}

std::string LocationTable::short_place(Location at) const {
  return fmt::format("{}{}{}", std::filesystem::path(path()).filename().string(), separator(), position(at));
}

void LocationTable::fail(Location at, std::string_view message) const {
  const std::string lines = excerpt(at);
  throw InputError(fmt::format("{}: error: {}{}{}", place(at), message, lines.empty() ? "" : "\n", lines));
}

}  // namespace tilewright::gen
