#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class AlignSpills : public ir::Pass {
 public:
  explicit AlignSpills(int vector_bytes) : Pass("align_spills", "body"), vector_bytes_(vector_bytes) {}

 private:
  /// Halide aligns any array on the stack to a vector, and LLVM keeps one whose address is prefetched.
  Stmt rewrite(const Stmt& body) override {
    matched();
    const Stmt use = ir::prefetch(variable(Handle(), "aligned"), 1);
    return Allocate::make("aligned", UInt(8), MemoryType::Stack, {vector_bytes_}, const_true(),
                          Block::make(use, body));
  }

  int vector_bytes_;
};

}  // namespace

void align_spills(LoweredKernel& kernel, int vector_bytes) { AlignSpills(vector_bytes).run(kernel); }

}  // namespace tilewright::gen
