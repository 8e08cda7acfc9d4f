#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

constexpr const char* kTails = "tails";

/// Sends each masked store to a vector of its own in kTails, and notes where it was meant to go.
class DivertStores : public ir::Mutator<> {
 public:
  std::vector<Stmt> diverted;

 private:
  using IRMutator::visit;

  Stmt visit(const Store* store) override {
    if (is_const_one(store->predicate)) return store;
    const int lanes = store->value.type().lanes();
    const int first = static_cast<int>(diverted.size()) * lanes;
    diverted.emplace_back(store);
    return ir::store({kTails}, Ramp::make(first, 1, lanes), store->value);
  }
};

class StoreInPieces : public ir::Pass {
 public:
  StoreInPieces(const Func& func, Expr lanes)
      : Pass("store_in_pieces", "masked store to " + func.name()),
        name_(func.name()),
        lanes_(std::move(lanes)) {}

 private:
  using Pass::visit;

  Stmt rewrite(const Stmt& body) override { return mutate(ir::with_indices_spelt_out(body)); }

  Stmt visit(const ProducerConsumer* node) override {
    if (!node->is_producer || node->name != name_) return Pass::visit(node);
    DivertStores stores;
    std::vector<Stmt> steps = {stores.apply(node->body)};
    if (stores.diverted.empty()) return node;
    matched();
    const Type vector = stores.diverted.front().as<Store>()->value.type();
    for (int size = vector.lanes(); size >= 1; size /= 2)
      steps.push_back(IfThenElse::make((lanes_ & size) != 0, copy_piece(stores.diverted, vector, size)));
    const int elements = static_cast<int>(stores.diverted.size()) * vector.lanes();
    return Allocate::make(kTails, vector.element_of(), MemoryType::Stack, {elements}, const_true(),
                          Block::make(steps));
  }

  /// Each bit of the number of lanes stands for one piece, which follows those of the higher bits.
  Stmt copy_piece(const std::vector<Stmt>& stores, Type vector, int size) const {
    const Expr before = lanes_ & (vector.lanes() - 1) & (-2 * size);
    const auto piece = [&](const Expr& first) {
      return size == 1 ? first + before : Ramp::make(first + before, 1, size);
    };
    std::vector<Stmt> copies;
    for (const Stmt& statement : stores) {
      const Store* store = statement.as<Store>();
      const Ramp* index = store->index.as<Ramp>();
      if (index == nullptr || !is_const_one(index->stride)) fail("a masked store that is not dense");
      const Expr tail = piece(static_cast<int>(copies.size()) * vector.lanes());
      copies.push_back(ir::store({store->name, store->param}, piece(index->base),
                                 ir::load(vector.with_lanes(size), {kTails}, tail)));
    }
    return Block::make(copies);
  }

  std::string name_;
  Expr lanes_;
};

}  // namespace

void store_in_pieces(LoweredKernel& kernel, const Func& func, const Expr& lanes) {
  StoreInPieces(func, lanes).run(kernel);
}

}  // namespace tilewright::gen
