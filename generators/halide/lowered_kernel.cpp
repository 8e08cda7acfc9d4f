#include "halide/lowered_kernel.h"

#include "halide/ir.h"

namespace tilewright::gen {

using namespace Halide;
using namespace Halide::Internal;

bool LoweredKernel::computes(const Func& func) const {
  struct Finder : IRVisitor {
    using IRVisitor::visit;
    void visit(const Store* store) override { found |= store->name == name; }
    std::string name;
    bool found = false;
  } finder;
  finder.name = func.name();
  ir::Access::body(*this).accept(&finder);
  return finder.found;
}

Statement LoweredKernel::inlined(const FieldValues& values) const {
  Statement body = body_;
  for (const auto& [name, type, offset] : fields_) {
    const Expr value = type.is_handle() ? reinterpret(type, values(UInt(64), offset)) : values(type, offset);
    body = Statement::let(name, value, body);
  }
  return body;
}

}  // namespace tilewright::gen
