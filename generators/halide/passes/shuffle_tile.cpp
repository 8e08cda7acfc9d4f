#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/passes/tile_vectors.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class ShuffleTile : public ir::Pass {
 public:
  ShuffleTile(const std::string& loop, ShuffleNetwork network)
      : Pass("shuffle_tile", "loop over " + loop), loop_(loop), network_(std::move(network)) {}

 private:
  using Pass::visit;

  Stmt visit(const For* loop) override {
    if (!ir::is_loop_over(loop, loop_)) return Pass::visit(loop);
    Stmt body = loop->body;
    while (const LetStmt* let = body.as<LetStmt>()) body = substitute(let->name, let->value, let->body);
    body = substitute_in_all_lets(body);
    const Store* store = body.as<Store>();
    const Load* load = store != nullptr ? store->value.as<Load>() : nullptr;
    if (load == nullptr) fail("a loop that is not a plain copy");
    matched();

    const auto origin = [&](const Expr& index) { return substitute(loop->name, 0, index); };
    // Relative to the tile's first element.
    const auto ramp = [&](const Expr& index, int element, int count) {
      return Ramp::make(simplify(substitute(loop->name, element, index) - origin(index)), 1, count);
    };
    const ir::TileVectors tile(network_, [&](int element, int count) {
      return ir::load(load->type.with_lanes(count), {load->name, load->param},
                      ramp(load->index, element, count));
    });
    // In the order of their addresses.
    std::vector<Stmt> stores;
    for (const auto& [first, stretch] : tile.stretches()) {
      stores.push_back(
          ir::store({store->name, store->param}, ramp(store->index, first, network_.store_stretch), stretch));
    }
    const Stmt moves = tile.before(Block::make(stores));
    return ir::rebased(load->name, load->type, origin(load->index),
                       ir::rebased(store->name, load->type, origin(store->index), moves));
  }

  std::string loop_;
  ShuffleNetwork network_;
};

}  // namespace

void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleNetwork& network) {
  ShuffleTile(loop, network).run(kernel);
}

}  // namespace tilewright::gen
