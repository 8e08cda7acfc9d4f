// The names that a compiled library has in C and for the linker, which are made of the user's text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen {

// With an underscore for each byte that is not an ASCII letter or digit.
std::string identifier(std::string_view text);

// In quotes, and with nothing that could end a C comment or change its lines.
std::string comment_text(std::string_view text);

// The one tensor of a library's weights file.
inline constexpr std::string_view kConstantsTensor = "tilewright.constants";

// What follows the prefix, in the name of each function that may also have a former name.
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

// What a header calls a model's inputs, and then its outputs. Each keeps its own name, as an identifier, if
// that and the name of its shape mean nothing else there. Otherwise it gets "in_" or "out_" in front.
std::vector<std::string> model_identifiers(const LibraryNames& library, const std::vector<std::string>& names,
                                           std::size_t input_count);

}  // namespace tilewright::gen
