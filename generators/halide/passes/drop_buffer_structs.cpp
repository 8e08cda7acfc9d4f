#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

constexpr const char* kAddressSuffix = ".address";

class DropBufferStructs : public ir::Pass {
 public:
  DropBufferStructs() : Pass("drop_buffer_structs", "read of a buffer's address") {}

 private:
  using Pass::visit;

  Expr visit(const Call* call) override {
    const Variable* buffer = call->args.empty() ? nullptr : call->args[0].as<Variable>();
    if (buffer == nullptr || !starts_with(call->name, "_halide_buffer_")) return Pass::visit(call);
    if (call->name != Call::buffer_get_host) fail("a call to " + call->name + " of " + buffer->name);
    matched();
    return Variable::make(Handle(), buffer->name + kAddressSuffix);
  }
};

}  // namespace

void drop_buffer_structs(LoweredKernel& kernel) { DropBufferStructs().run(kernel); }

std::string address_variable(const std::string& buffer) { return buffer + ".buffer" + kAddressSuffix; }

}  // namespace tilewright::gen
