#include "program/codegen/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <regex>
#include <set>

#include "c_names.h"
#include "program/graph/quote.h"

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

// Compilers must tell longer names apart, but a regular expression recurses for each character.
constexpr std::size_t kMostNameBytes = 200;

// Whether a parameter of a header's function cannot have this name.
bool is_reserved(const std::string& word) {
  static const std::regex kReserved(
      // No identifier, the compiler's, or ours.
      "([0-9]|_[A-Z_]|tilewright_|TILEWRIGHT_).*|_?"
      // The keywords of C and C++ that is_taken leaves out.
      "|alignas|alignof|and|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl|concept|const"
      "|consteval|constexpr|constinit|continue|decltype|default|delete|do|double|else|enum|explicit|export"
      "|extern|false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|nullptr"
      "|operator|or|private|protected|public|register|requires|restrict|return|short|signed|sizeof|static"
      "|struct|switch|template|this|throw|true|try|typedef|typeid|typename|typeof|union|unsigned|using"
      "|virtual|void|volatile|while|xor"
      // Macros without arguments, of compilers and of common headers.
      "|errno|stdin|stdout|stderr|complex|imaginary|noreturn|math_errhandling|linux|unix|i386|near|far|small"
      "|interface|I|NULL|NAN|INFINITY|BUFSIZ|TRUE|FALSE|IN|OUT|OPTIONAL|CONST|VOID|N?DEBUG|WIN32|WEOF"
      "|CHAR_BIT|CLOCKS_PER_SEC|E[A-Z0-9]{2,}|SIG[A-Z0-9_]+|[A-Z_]+_(MIN|MAX)|(PRI|SCN)[diouxX][A-Z0-9]+"
      "|(M|FLT|DBL|LDBL|FP|FE|HUGE|SEEK|EXIT|LC|O|S|CLOCK)_[A-Z0-9_]+"
      // The other parameters and the variables of a header's functions.
      "|arguments|bytes|context|data|kernel_type|prepared|results|selected|shapes");
  return is_taken(word) || std::regex_match(word, kReserved);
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

std::string comment_text(std::string_view text) {
  std::string result;
  for (const char c : quote(text))
    result += c == '*' || c == '?' ? fmt::format("\\{:02X}", c) : std::string(1, c);
  return result;
}

LibraryNames::LibraryNames(std::string_view library, std::string_view function) {
  // No library has a slash in its name.
  const std::string joined = fmt::format("{}/{}", library, function);
  prefix = usable_prefix(identifier(with_hexadecimal(joined)));
  former_prefix = usable_prefix(identifier(joined));
  linked = fmt::format("{}_{:08x}", prefix, stable_hash(joined));
}

std::vector<std::string> model_identifiers(const LibraryNames& library, const std::vector<std::string>& names,
                                           std::size_t input_count) {
  std::set<std::string> taken = {library.linked + "_program"};
  for (const std::string_view suffix : kFunctionSuffixes)
    taken.insert({library.prefix + std::string(suffix), library.former_prefix + std::string(suffix)});
  std::vector<std::string> chosen(names.size());
  const auto take = [&](std::size_t i, const std::string& word) {
    if (taken.contains(word) || taken.contains(word + "_shape") || is_reserved(word)) return false;
    taken.insert({word, word + "_shape"});
    chosen[i] = word;
    return true;
  };
  const auto spelling = [&](std::size_t i) { return identifier(names[i].substr(0, kMostNameBytes)); };
  // A name that is an identifier already has the first claim to it.
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (spelling(i) == names[i]) take(i, names[i]);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string marked = (i < input_count ? "in_" : "out_") + spelling(i);
    if (!chosen[i].empty() || take(i, spelling(i)) || take(i, marked)) continue;
    for (std::size_t number = i; !take(i, fmt::format("{}_{}", marked, number));) number += names.size();
  }
  return chosen;
}

}  // namespace tilewright::gen
