#include "kernels/object_file.h"

#include "kernels/instruction_check.h"
#include "kernels/riscv_backend.h"

namespace tilewright::gen {

void write_object(const Halide::Module& module, const Machine& machine, const std::filesystem::path& path) {
  const std::string partial = path.string() + ".partial";
  std::map<Halide::OutputFileType, std::string> outputs = {{Halide::OutputFileType::object, partial}};
  if (needs_instruction_check(machine.isa)) {
    const Halide::Internal::TemporaryFile assembly("tilewright", ".s");
    outputs[Halide::OutputFileType::assembly] = assembly.pathname();
    module.compile(outputs);
    const std::vector<char> text = Halide::Internal::read_entire_file(assembly.pathname());
    check_instructions({text.data(), text.size()}, machine.isa);
  } else {
    module.compile(outputs);
  }
  if (module.target().arch == Halide::Target::RISCV && !riscv_backend_has_run()) {
    throw std::runtime_error("this build of Halide cannot compile RISC-V code for every vector length");
  }
  std::filesystem::rename(partial, path);
}

}  // namespace tilewright::gen
