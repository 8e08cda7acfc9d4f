#include "kernels/object_file.h"

#include "contract/kernel.h"
#include "files/binary_fields.h"
#include "files/files.h"
#include "halide/module.h"
#include "kernels/instruction_check.h"

namespace tilewright::gen {

namespace {

/// Halide compiles for Microsoft's C library, and so names two things that MinGW lacks: its stack probe, and
/// _fltused, which only has to exist. Both get the name of the runtime's probe, which suits any linker.
void rename_microsoft_symbols(std::string& object) {
  constexpr std::size_t kSymbolTable = 8, kSymbolCount = 12;
  // A symbol starts with a name of up to 8 bytes, or with 4 zeros and its name's place in the strings. It
  // ends in the number of auxiliary entries that follow.
  constexpr std::size_t kSymbolBytes = 18, kNameBytes = 8;
  const std::size_t symbols = field_at<std::uint32_t>(object, kSymbolTable);
  // The strings end the file, and start with their size.
  const std::size_t strings = symbols + kSymbolBytes * field_at<std::uint32_t>(object, kSymbolCount);
  const std::uint64_t new_name = object.size() - strings;
  object += std::string(detail::kStackProbeSymbol) + '\0';
  set_field<std::uint32_t>(object, strings, object.size() - strings);
  for (std::size_t at = symbols; at < strings; at += kSymbolBytes * (1 + object[at + kSymbolBytes - 1])) {
    const std::string name = object.substr(at, kNameBytes);
    if (name == "__chkstk" || name == "_fltused") set_field<std::uint64_t>(object, at, new_name << 32);
  }
}

}  // namespace

std::string compile_object(const Halide::Module& module, const Machine& machine) {
  using enum Halide::OutputFileType;
  const bool is_checked = machine.has(detail::kHalideAllowsMore);
  auto files = compile_module(module, is_checked ? std::vector{object, assembly} : std::vector{object});
  if (is_checked) check_instructions(files.at(assembly), machine.isa);
  if (object_format(machine.target) == ObjectFormat::coff) rename_microsoft_symbols(files.at(object));
  return std::move(files.at(object));
}

void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path) {
  write_file(path, compile_object(module, machine));
}

}  // namespace tilewright::gen
