#include "kernels/object_file.h"

#include "kernels/instruction_check.h"
#include "kernels/riscv_backend.h"

namespace tilewright::gen {

void compile_object(const Halide::Module& module, const Machine& machine, const std::string& object,
                    const std::string& assembly) {
  std::map<Halide::OutputFileType, std::string> outputs = {{Halide::OutputFileType::object, object}};
  if (needs_instruction_check(machine)) outputs[Halide::OutputFileType::assembly] = assembly;
  module.compile(outputs);
  if (needs_instruction_check(machine)) {
    const std::vector<char> text = Halide::Internal::read_entire_file(assembly);
    check_instructions({text.data(), text.size()}, machine.isa);
  }
  if (module.target().arch == Halide::Target::RISCV && !riscv_backend_has_run()) {
    throw std::runtime_error("this build of Halide cannot compile RISC-V code for every vector length");
  }
}

void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path) {
  const std::string partial = path.string() + ".partial";
  const Halide::Internal::TemporaryFile assembly("tilewright", ".s");
  compile_object(module, machine, partial, assembly.pathname());
  std::filesystem::rename(partial, path);
}

}  // namespace tilewright::gen
