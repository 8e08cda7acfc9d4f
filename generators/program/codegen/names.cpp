#include "program/codegen/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <regex>

#include "c_names.h"

namespace tilewright::gen {
namespace {

// The words with an underscore that mean something already wherever a header is included: keywords of C and
// C++, and what <stddef.h> and <stdint.h> define. The build lists those of our own headers.
bool is_taken(const std::string& word) {
  static const std::regex kStandard(
      "(static|const|dynamic|reinterpret)_cast|(static|contract)_assert|thread_local|typeof_unqual"
      "|co_(await|return|yield)|(and|or|not|xor)_eq"
      "|(u?int((_least|_fast)?(8|16|32|64)|ptr|max)|size|ptrdiff|wchar|char(8|16|32)|max_align|nullptr)_t"
      "|(U?INT((_LEAST|_FAST)?(8|16|32|64)|PTR|MAX)|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)");
  return std::regex_match(word, kStandard) ||
         std::string_view(TILEWRIGHT_C_NAMES).find(fmt::format(",{},", word)) != std::string_view::npos;
}

std::string usable_prefix(const std::string& joined) {
  const auto clashes = [&](std::string_view suffix) { return is_taken(joined + std::string(suffix)); };
  const bool starts_well = std::isalpha(static_cast<unsigned char>(joined[0])) != 0;
  return starts_well && std::ranges::none_of(kFunctionSuffixes, clashes) ? joined : "program_" + joined;
}

std::string with_hexadecimal(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    result += byte < 0x80 ? std::string(1, c) : fmt::format("x{:02x}", byte);
  }
  return result;
}

// FNV-1a, which unlike std::hash is the same in every build of the tool.
std::uint32_t stable_hash(std::string_view text) {
  std::uint32_t hash = 0x811c9dc5;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x1000193;
  return hash;
}

}  // namespace

std::string identifier(std::string_view text) {
  std::string result;
  for (const char c : text) result += std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  return result;
}

LibraryNames::LibraryNames(std::string_view library, std::string_view function) {
  // No library has a slash in its name.
  const std::string joined = fmt::format("{}/{}", library, function);
  prefix = usable_prefix(identifier(with_hexadecimal(joined)));
  former_prefix = usable_prefix(identifier(joined));
  linked = fmt::format("{}_{:08x}", prefix, stable_hash(joined));
}

}  // namespace tilewright::gen
