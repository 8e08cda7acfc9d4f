#include "kernels/instruction_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <string>

namespace tilewright::gen {
namespace {

/// How the mnemonics begin of what a compiler may emit for Zen 4 and not for Cascade Lake, BF16 apart.
constexpr std::string_view kZen4Only[] = {
    "vpermb",   "vpermi2b",   "vpermt2b",    "vpmultishiftqb",                            // VBMI
    "vpshld",   "vpshrd",     "vpcompressb", "vpcompressw",    "vpexpandb", "vpexpandw",  // VBMI2
    "vpopcnt",  "vpshufbitq",                                                             // BITALG, VPOPCNTDQ
    "vpmadd52", "vgf2p8",     "gf2p8",       "vaes",           "vpclmul",   "sha",  // IFMA, GFNI, crypto
    "extrq",    "insertq",    "movntsd",     "movntss",                             // SSE4a
};

/// The same for Armv8.6, and a CPU that has only the features of neon_i8mm.
constexpr std::string_view kArmV86Only[] = {"frint32", "frint64", "fjcvtzs", "bfcvt",
                                            "bfdot",   "bfmlal",  "bfmmla"};

/// A float instruction with an operand such as h3 or v3.8h, other than a conversion between widths. Apple
/// puts the lanes after the mnemonic, as in fadd.8h, and starts a comment with a semicolon.
bool computes_in_f16(std::string_view word, std::string_view line) {
  constexpr std::string_view kConversions[] = {"fcvt", "fcvtl", "fcvtl2", "fcvtn", "fcvtn2"};
  const std::string_view mnemonic = word.substr(0, word.find('.'));
  const bool on_floats = mnemonic.starts_with('f') || mnemonic.ends_with("cvtf");
  const std::string_view operands = line.substr(line.find(mnemonic) + mnemonic.size());
  return on_floats && operands.substr(0, operands.find_first_of("/;")).find('h') != std::string_view::npos &&
         std::ranges::count(kConversions, mnemonic) == 0;
}

bool is_allowed(std::string_view mnemonic, std::string_view line, Isa isa) {
  const detail::IsaRow& row = detail::row_of(isa);
  const auto begins = [&](std::string_view start) { return mnemonic.starts_with(start); };
  if (row.architecture == detail::Architecture::arm_64)
    return !computes_in_f16(mnemonic, line) && std::ranges::none_of(kArmV86Only, begins);
  if (mnemonic.find("bf16") != std::string_view::npos) return row.features.has(detail::feature::avx512_bf16);
  return std::ranges::none_of(kZen4Only, begins);
}

}  // namespace

void check_instructions(std::string_view assembly, Isa isa) {
  std::istringstream lines{std::string(assembly)};
  std::string function;
  for (std::string line; std::getline(lines, line);) {
    std::string word;
    std::istringstream(line) >> word;
    if (word.empty() || word[0] == '.' || word[0] == '#' || word[0] == ';') continue;
    if (word.back() == ':') {
      function = word.substr(0, word.size() - 1);
    } else if (!is_allowed(word, line, isa)) {
      throw std::runtime_error(
          fmt::format("kernel {} uses {}, which is not part of {}", function, word, detail::name_of(isa)));
    }
  }
}

}  // namespace tilewright::gen
