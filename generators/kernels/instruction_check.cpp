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

bool is_allowed(std::string_view mnemonic, Isa isa) {
  if (mnemonic.find("bf16") != std::string_view::npos) return isa == Isa::avx512_bf16;
  return std::ranges::none_of(kZen4Only, [&](std::string_view start) { return mnemonic.starts_with(start); });
}

}  // namespace

bool needs_instruction_check(Isa isa) { return isa == Isa::avx512_vnni || isa == Isa::avx512_bf16; }

void check_instructions(std::string_view assembly, Isa isa) {
  std::istringstream lines{std::string(assembly)};
  std::string function;
  for (std::string line; std::getline(lines, line);) {
    std::string word;
    std::istringstream(line) >> word;
    if (word.empty() || word[0] == '.' || word[0] == '#') continue;
    if (word.back() == ':') {
      function = word.substr(0, word.size() - 1);
    } else if (!is_allowed(word, isa)) {
      throw std::runtime_error(
          fmt::format("kernel {} uses {}, which is not part of {}", function, word, detail::name_of(isa)));
    }
  }
}

}  // namespace tilewright::gen
