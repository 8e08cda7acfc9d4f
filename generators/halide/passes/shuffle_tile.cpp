#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/passes/tile_vectors.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// The two sides of a tile. A vector is placed by the number of an element and by that element's position in
/// it.
struct TileMemory {
  std::function<Expr(int element, int position, int lanes)> load;
  std::function<Stmt(int element, int position, const Expr& vector)> store;
};

class ShuffleTile : public ir::Pass {
 public:
  ShuffleTile(const std::string& loop, std::function<Stmt(const TileMemory&)> move)
      : Pass("shuffle_tile", "loop over " + loop), loop_(loop), move_(std::move(move)) {}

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
    const auto ramp = [&](const Expr& index, int element, int position, int lanes) {
      return Ramp::make(simplify(substitute(loop->name, element, index) - origin(index) - position), 1,
                        lanes);
    };
    const Stmt moves =
        move_({[&](int element, int position, int lanes) {
                 return ir::load(load->type.with_lanes(lanes), {load->name, load->param},
                                 ramp(load->index, element, position, lanes));
               },
               [&](int element, int position, const Expr& vector) {
                 return ir::store({store->name, store->param},
                                  ramp(store->index, element, position, vector.type().lanes()), vector);
               }});
    return ir::rebased(load->name, load->type, origin(load->index),
                       ir::rebased(store->name, load->type, origin(store->index), moves));
  }

  std::string loop_;
  std::function<Stmt(const TileMemory&)> move_;
};

int first_known(const Elements& elements) {
  return static_cast<int>(std::ranges::find_if(elements, [](int each) { return each != kAnyElement; }) -
                          elements.begin());
}

/// Makes the vectors of some layers as they are first needed, so that few are alive at once.
class LayerVectors {
 public:
  LayerVectors(const ShuffleLayers& layers, const TileMemory& memory) : layers_(layers), memory_(memory) {}

  Stmt moves() {
    const std::vector<Elements>& last = layers_.back();
    std::vector<std::pair<std::size_t, Stmt>> stores;  // with the number of lets that come before each
    for (std::size_t v = 0; v < last.size(); ++v) {
      const int position = first_known(last[v]);
      const Stmt store = memory_.store(last[v][position], position, vector(layers_.size() - 1, v));
      stores.emplace_back(lets_.size(), store);
    }
    Stmt body;
    for (; !stores.empty(); stores.pop_back()) {
      body = body.defined() ? Block::make(stores.back().second, body) : stores.back().second;
      for (const std::size_t earlier = stores.size() > 1 ? stores[stores.size() - 2].first : 0;
           lets_.size() > earlier; lets_.pop_back())
        body = LetStmt::make(lets_.back().first, lets_.back().second, body);
    }
    return body;
  }

 private:
  Expr vector(std::size_t layer, std::size_t number) {
    Expr& made = made_[{layer, number}];
    if (made.defined()) return made;
    const Elements& elements = layers_[layer][number];
    const int position = first_known(elements);
    const Expr value = layer == 0
                           ? memory_.load(elements[position], position, static_cast<int>(elements.size()))
                           : shuffled(layer - 1, elements);
    lets_.emplace_back(unique_name('v'), value);
    return made = Variable::make(value.type(), lets_.back().first);
  }

  Expr shuffled(std::size_t layer, const Elements& wanted) {
    const std::vector<Elements>& sources = layers_[layer];
    std::vector<Expr> inputs;
    Elements held;  // by the inputs, end to end
    std::vector<int> indices;
    for (const int element : wanted) {
      const auto holds = [&](const Elements& each) { return std::ranges::count(each, element) != 0; };
      if (element != kAnyElement && !holds(held)) {
        const auto source = std::ranges::find_if(sources, holds);
        inputs.push_back(vector(layer, source - sources.begin()));
        held.insert(held.end(), source->begin(), source->end());
      }
      indices.push_back(element == kAnyElement
                            ? kAnyElement
                            : static_cast<int>(std::ranges::find(held, element) - held.begin()));
    }
    // A position that does not matter carries on from the one before it, which keeps a zip a zip.
    for (std::size_t p = 0; p < indices.size(); ++p) {
      if (indices[p] == kAnyElement)
        indices[p] = p == 0 ? 0 : (indices[p - 1] + 1) % static_cast<int>(held.size());
    }
    return Shuffle::make(inputs, indices);
  }

  const ShuffleLayers& layers_;
  const TileMemory& memory_;
  std::map<std::pair<std::size_t, std::size_t>, Expr> made_;
  std::vector<std::pair<std::string, Expr>> lets_;
};

}  // namespace

void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleNetwork& network) {
  ShuffleTile(loop, [&](const TileMemory& memory) {
    const ir::TileVectors tile(network,
                               [&](int element, int lanes) { return memory.load(element, 0, lanes); });
    // In the order of their addresses.
    std::vector<Stmt> stores;
    for (const auto& [first, stretch] : tile.stretches()) stores.push_back(memory.store(first, 0, stretch));
    return tile.before(Block::make(stores));
  }).run(kernel);
}

void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleLayers& layers) {
  ShuffleTile(loop, [&](const TileMemory& memory) {
    return LayerVectors(layers, memory).moves();
  }).run(kernel);
}

}  // namespace tilewright::gen
