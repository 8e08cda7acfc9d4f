#include <set>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class UnmaskRegisters : public ir::Pass {
 public:
  UnmaskRegisters() : Pass("unmask_registers", "masked load of a register") {}

 private:
  using Pass::visit;

  Stmt visit(const Allocate* allocation) override {
    if (allocation->memory_type == MemoryType::Register) registers_.insert(allocation->name);
    return Pass::visit(allocation);
  }

  Expr visit(const Load* load) override {
    if (!registers_.contains(load->name) || is_const_one(load->predicate)) return Pass::visit(load);
    matched();
    return ir::load(load->type, {load->name, load->param}, mutate(load->index), load->alignment);
  }

  std::set<std::string> registers_;
};

}  // namespace

void unmask_registers(LoweredKernel& kernel, Match match) { UnmaskRegisters().run(kernel, match); }

}  // namespace tilewright::gen
