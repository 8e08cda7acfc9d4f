#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/passes/tile_vectors.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// For one turn, with its indices spelt out. Replaces each vector that it gathers from the rows by a column
/// of a transposed tile.
class TakeColumns : public ir::Mutator<> {
 public:
  TakeColumns(const TransposedReads& reads, const std::vector<ir::TileVectors>& tiles, std::string counter,
              int turn)
      : reads_(reads), tiles_(tiles), counter_(std::move(counter)), turn_(turn) {}

  bool has_taken() const { return has_taken_; }

 private:
  using IRMutator::visit;

  /// The load of the first lane, if `value` is nothing but loads from the buffer.
  const Load* first_load(const Expr& value) const {
    if (const auto* joined = value.as<Shuffle>())
      return joined->is_concat() || joined->is_interleave() ? first_load(joined->vectors[0]) : nullptr;
    const auto* load = value.as<Load>();
    return load != nullptr && load->name == reads_.buffer.name() ? load : nullptr;
  }

  Expr column_for(const Expr& value) {
    const Load* load = first_load(value);
    if (load == nullptr || value.type().lanes() != reads_.rows * reads_.cell) return {};
    const Expr first = substitute(counter_, 0, extract_lane(load->index, 0));
    const auto at_row_stride = [&](int stride) {
      return as_const_int(simplify(substitute(reads_.row, stride, first)));
    };
    const auto offset = at_row_stride(0);
    if (!offset) return {};
    has_taken_ = true;
    const auto row = static_cast<std::size_t>(*at_row_stride(1) - *offset);
    const int column = (turn_ * reads_.group + static_cast<int>(*offset)) / reads_.cell;
    return reinterpret(value.type(),
                       tiles_.at(row / reads_.rows).stretches().at(column * value.type().lanes()));
  }

  Expr visit(const Load* load) override {
    const Expr column = column_for(load);
    return column.defined() ? column : IRMutator::visit(load);
  }
  Expr visit(const Shuffle* shuffle) override {
    const Expr column = column_for(shuffle);
    return column.defined() ? column : IRMutator::visit(shuffle);
  }

  const TransposedReads& reads_;
  const std::vector<ir::TileVectors>& tiles_;
  std::string counter_;
  int turn_;
  bool has_taken_ = false;
};

class ReadTransposed : public ir::Pass {
 public:
  ReadTransposed(const std::string& loop, TransposedReads reads)
      : Pass("read_transposed", "columns of " + reads.buffer.name() + " in a loop over " + loop),
        loop_(loop),
        reads_(std::move(reads)) {}

 private:
  using Pass::visit;

  Stmt rewrite(const Stmt& body) override { return mutate(ir::with_indices_spelt_out(body)); }

  /// A tile for each vector of rows, from the buffer's first element.
  std::vector<ir::TileVectors> load_tiles() const {
    const Type bits = UInt(reads_.buffer.type().bits());
    const int tile_column = reads_.rows * reads_.cell;
    std::vector<ir::TileVectors> tiles;
    for (int vector = 0; vector < reads_.vectors; ++vector) {
      tiles.emplace_back(reads_.network, [&](int element, int count) {
        const int row = vector * reads_.rows + element % tile_column / reads_.cell;
        const int along = element / tile_column * reads_.cell + element % reads_.cell;
        return ir::load(bits.with_lanes(count), {reads_.buffer.name(), reads_.buffer.parameter()},
                        Ramp::make(simplify(reads_.row * row + along), 1, count));
      });
    }
    return tiles;
  }

  Stmt visit(const For* loop) override {
    if (!ir::is_loop_over(loop, loop_)) return Pass::visit(loop);
    const int length = reads_.network.elements / reads_.rows;
    const int turns = length / reads_.group;
    const std::string counter = loop->name + ".tile";
    const Expr tile = Variable::make(Int(32), counter);
    const std::vector<ir::TileVectors> tiles = load_tiles();
    const Stmt adjacent = substitute(reads_.step, reads_.group, loop->body);
    std::vector<Stmt> unrolled;
    for (int turn = 0; turn < turns; ++turn) {
      TakeColumns taker(reads_, tiles, loop->name, turn);
      unrolled.push_back(substitute(loop->name, tile * turns + turn, taker.apply(adjacent)));
      if (taker.has_taken()) matched();
    }
    Stmt fast = Block::make(unrolled);
    for (const ir::TileVectors& each : tiles) fast = each.before(fast);
    fast = ir::rebased(reads_.buffer.name(), reads_.buffer.type(), tile * length, fast);

    const Expr count = select(reads_.step == reads_.group, ir::end_of(loop) / turns, 0);
    const Expr rest = Variable::make(Int(32), loop->name + ".rest");
    return Block::make(ir::counted_loop(counter, count, fast),
                       ir::counted_loop(loop->name + ".rest", ir::end_of(loop) - count * turns,
                                        LetStmt::make(loop->name, count * turns + rest, loop->body)));
  }

  std::string loop_;
  TransposedReads reads_;
};

}  // namespace

void read_transposed(LoweredKernel& kernel, const std::string& loop, const TransposedReads& reads) {
  ReadTransposed(loop, reads).run(kernel);
}

}  // namespace tilewright::gen
