#include "contract/basics.h"
#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/passes/insert_in_loop.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class InsertPrefetch : public ir::InsertInLoop {
 public:
  InsertPrefetch(const std::string& loop, Prefetch prefetch)
      : InsertInLoop("insert_prefetch", loop), prefetch_(std::move(prefetch)) {}

 private:
  std::vector<Stmt> statements(const Expr& turn) const override {
    const auto& [address, stride, steps, lines, cache] = prefetch_;
    std::vector<Stmt> calls;
    for (int step = 0; step < steps; ++step) {
      const Expr first = (cast<std::int64_t>(turn) * steps + step) * stride;
      for (int line = 0; line < lines; ++line) {
        const Expr at =
            reinterpret(Handle(), address + cast<std::uint64_t>(first + line * detail::kCacheLine));
        calls.push_back(ir::prefetch(at, cache));
      }
    }
    return calls;
  }

  Prefetch prefetch_;
};

}  // namespace

void insert_prefetch(LoweredKernel& kernel, const std::string& loop, const Prefetch& prefetch) {
  InsertPrefetch(loop, prefetch).run(kernel);
}

}  // namespace tilewright::gen
