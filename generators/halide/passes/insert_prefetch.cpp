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
  /// The bytes from the address to the first line of each step of a turn.
  using Offsets = std::function<std::vector<Expr>(const Expr& turn)>;

  InsertPrefetch(const std::string& loop, Expr address, Offsets offsets, int lines, int cache)
      : InsertInLoop("insert_prefetch", loop),
        address_(std::move(address)),
        offsets_(std::move(offsets)),
        lines_(lines),
        cache_(cache) {}

 private:
  std::vector<Stmt> statements(const Expr& turn) const override {
    constexpr int kRead = 0;
    constexpr int kData = 1;
    const int locality = 4 - cache_;  // LLVM's word for the level, where 3 is the nearest
    std::vector<Stmt> calls;
    for (const Expr& first : offsets_(turn)) {
      for (int line = 0; line < lines_; ++line) {
        const Expr at =
            reinterpret(Handle(), address_ + cast<std::uint64_t>(first + line * detail::kCacheLine));
        calls.push_back(
            Evaluate::make(call_function(Int(32), "llvm.prefetch.p0", {at, kRead, locality, kData})));
      }
    }
    return calls;
  }

  Expr address_;
  Offsets offsets_;
  int lines_;
  int cache_;
};

}  // namespace

void insert_prefetch(LoweredKernel& kernel, const std::string& loop, const Prefetch& prefetch) {
  const auto offsets = [&](const Expr& turn) {
    std::vector<Expr> firsts(prefetch.steps);
    for (int step = 0; step < prefetch.steps; ++step)
      firsts[step] = (cast<std::int64_t>(turn) * prefetch.steps + step) * prefetch.stride;
    return firsts;
  };
  InsertPrefetch(loop, prefetch.address, offsets, prefetch.lines, prefetch.cache).run(kernel);
}

void insert_prefetch(LoweredKernel& kernel, const std::string& loop, const Expr& address,
                     const std::function<Expr(const Expr& turn)>& offset, int lines, int cache) {
  const auto offsets = [&](const Expr& turn) { return std::vector{cast<std::int64_t>(offset(turn))}; };
  InsertPrefetch(loop, address, offsets, lines, cache).run(kernel);
}

}  // namespace tilewright::gen
