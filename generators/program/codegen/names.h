// The names that a compiled library has in C and for the linker, which are made of the user's text.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::gen {

// With an underscore for each byte that is not an ASCII letter or digit.
std::string identifier(std::string_view text);

// What follows the prefix, in the name of each function that a header may have.
inline constexpr std::string_view kFunctionSuffixes[] = {
    "",         "_program", "_result_shapes", "_workspace_bytes", "_prepared_bytes",
    "_prepare", "_select",  "_unchecked"};

struct LibraryNames {
  LibraryNames(std::string_view library, std::string_view function);

  // Of the header's functions: the two names as one identifier. A byte outside ASCII is written in
  // hexadecimal.
  std::string prefix;
  // The same with an underscore for such a byte, which apps may have been written against.
  std::string former_prefix;
  // Of the symbols. Different names can have one prefix, as "a-b" and "a_b" do, and a linker would then
  // silently take the first library for both. So this ends in a hash of the names as they were given.
  std::string linked;
};

}  // namespace tilewright::gen
