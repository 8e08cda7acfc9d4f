#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/stream_backend.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class StreamStores : public ir::Pass {
 public:
  StreamStores(int piece_bytes, Expr zero)
      : Pass("stream_stores", "store"), piece_bytes_(piece_bytes), zero_(std::move(zero)) {}

 private:
  using Pass::visit;

  Stmt visit(const Store* store) override {
    const Type type = store->value.type();
    const Ramp* ramp = store->index.as<Ramp>();
    const int lanes = piece_bytes_ / type.bytes();
    if (ramp == nullptr || !is_const_one(ramp->stride) || !is_const_one(store->predicate) ||
        type.lanes() % lanes != 0)
      fail("a store that is not of whole pieces");
    matched();
    const std::string name = unique_name('s');
    std::vector<Stmt> pieces;
    for (int first = 0; first < type.lanes(); first += lanes) {
      const Expr piece = Shuffle::make_slice(Variable::make(type, name), first, 1, lanes);
      const Expr address = reinterpret<std::uint64_t>(Variable::make(Handle(), store->name)) +
                           make_const(UInt(64), first * type.bytes());
      pieces.push_back(Evaluate::make(
          Call::make(Int(32), kStreamingStore, {reinterpret(Handle(), address), piece}, Call::Extern)));
    }
    const Expr value = zero_.defined() ? store->value | cast(type, zero_) : store->value;
    return LetStmt::make(name, value, ir::rebased(store->name, type, ramp->base, Block::make(pieces)));
  }

  int piece_bytes_;
  Expr zero_;
};

}  // namespace

void stream_stores(LoweredKernel& kernel, int piece_bytes, const Expr& zero) {
  StreamStores(piece_bytes, zero).run(kernel);
}

}  // namespace tilewright::gen
