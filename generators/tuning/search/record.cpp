#include "tuning/search/record.h"

#include <fmt/format.h>

namespace tilewright::tuning {

std::string Setup::describe() const {
  return fmt::format("{}{}, {}, {} thread{}", cpu, family == "other" ? "" : " (" + family + ")", isa, threads,
                     threads == 1 ? "" : "s");
}

std::string Setup::difference(const Setup& other) const {
  const std::string fields[][3] = {{"target", target, other.target},
                                   {"CPU", cpu, other.cpu},
                                   {"CPU family", family, other.family},
                                   {"instruction set", isa, other.isa},
                                   {"threads", std::to_string(threads), std::to_string(other.threads)},
                                   {"kernel version", version, other.version}};
  for (const auto& [name, ours, theirs] : fields) {
    if (ours != theirs) return fmt::format("{}: {} and {}", name, ours, theirs);
  }
  return "the starting schedule";
}

}  // namespace tilewright::tuning
