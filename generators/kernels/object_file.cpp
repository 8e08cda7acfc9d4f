#include "kernels/object_file.h"

#include "files/files.h"
#include "halide/module.h"
#include "kernels/instruction_check.h"

namespace tilewright::gen {

std::string compile_object(const Halide::Module& module, const Machine& machine) {
  using enum Halide::OutputFileType;
  if (!needs_instruction_check(machine)) return std::move(compile_module(module, {object}).at(object));
  auto files = compile_module(module, {object, assembly});
  check_instructions(files.at(assembly), machine.isa);
  return std::move(files.at(object));
}

void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path) {
  write_file(path, compile_object(module, machine));
}

}  // namespace tilewright::gen
