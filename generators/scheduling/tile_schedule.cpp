#include "scheduling/tile_schedule.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using detail::KernelKind;

/// A longer tile of k is a loop.
constexpr int kMostUnrolledDepth = 4;

/// The loop over steps that insert_prefetch looks for.
constexpr const char* kStep = "step";

/// Vectors across n, and a statement for each vector and row.
void spread(Stage stage, const MatmulAlgorithm& matmul, const TileShape& shape, TailStrategy tail) {
  if (shape.masked) {
    const Var lane("lane");
    stage.split(matmul.n, matmul.n, lane, shape.lanes, tail).vectorize(lane).unroll(matmul.n);
  } else if (shape.lanes > 1 && shape.columns > 1 && shape.kind != KernelKind::along_k) {
    const Var lane("lane");
    const int width = shape.columns % shape.lanes == 0 ? shape.lanes : shape.columns;
    stage.split(matmul.n, matmul.n, lane, width, TailStrategy::RoundUp).vectorize(lane).unroll(matmul.n);
  } else {
    stage.unroll(matmul.n);
  }
  stage.unroll(matmul.m);
}

void unroll_steps(Stage stage, const RVar& steps, int unroll) {
  const RVar step(kStep);
  const RVar within("within");
  stage.split(steps, step, within, unroll, TailStrategy::GuardWithIf).unroll(within);
}

/// Each sum is a vector of partial sums, one for each k of a tile, which are added up at the end.
void schedule_along_k(MatmulAlgorithm& matmul, const TileShape& shape, const LoopLevel& level) {
  // A dot-product instruction gives one partial sum for each group of k.
  const int group = shape.dot_group;
  const Var lane("lane");
  const RVar sum("sum");
  const RVar in_group("in_group");
  Func partial = matmul.sums.update().split(matmul.k.x, sum, in_group, group).rfactor(sum, lane);
  partial.compute_at(level).store_in(MemoryType::Register).reorder_storage(lane, matmul.n, matmul.m);
  partial.reorder(lane, matmul.n, matmul.m).vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  Stage products = partial.update();
  products.reorder(in_group, lane, matmul.n, matmul.m, matmul.k.y);
  group > 1 ? products.atomic().vectorize(in_group) : products.unroll(in_group);
  products.vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  unroll_steps(products, matmul.k.y, shape.unroll);
  matmul.sums.update().atomic().vectorize(sum).unroll(matmul.n).unroll(matmul.m);
}

class AddLanesInHalves : public IRMutator {
  using IRMutator::visit;

  Expr visit(const VectorReduce* reduce) override {
    if (!reduce->type.is_float() || !reduce->type.is_scalar()) return IRMutator::visit(reduce);
    Expr sum = reduce->value;
    for (int half = sum.type().lanes() / 2; sum.type().lanes() % 2 == 0; half /= 2) {
      sum = exact(Call::strict_add, Shuffle::make_slice(sum, 0, 1, half),
                  Shuffle::make_slice(sum, half, 1, half));
    }
    return sum.type().is_scalar() ? sum : VectorReduce::make(reduce->op, sum, 1);
  }
};

/// Puts statements at the top of the loop over steps. They are made from the loop's variable.
class InsertInSteps : public IRMutator {
 public:
  explicit InsertInSteps(std::function<std::vector<Stmt>(const Expr&)> make) : make_(std::move(make)) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (!ends_with(loop->name, std::string(".") + kStep)) return IRMutator::visit(loop);
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api,
                     Block::make(Block::make(make_(Variable::make(Int(32), loop->name))), loop->body));
  }

  std::function<std::vector<Stmt>(const Expr&)> make_;
};

}  // namespace

void schedule_sums(MatmulAlgorithm& matmul, const TileShape& shape, const LoopLevel& level) {
  Func& sums = matmul.sums;
  sums.compute_at(level).store_in(MemoryType::Register).bound_storage(matmul.n, shape.columns);
  spread(sums, matmul, shape, TailStrategy::PredicateLoads);
  if (shape.kind == KernelKind::along_k) return schedule_along_k(matmul, shape, level);

  Stage products = sums.update();
  if (shape.kind == KernelKind::dot) {
    products.reorder(matmul.k.x, matmul.n, matmul.m, matmul.k.y).atomic().vectorize(matmul.k.x);
  } else {
    products.reorder(matmul.n, matmul.m, matmul.k.x, matmul.k.y);
    if (shape.tile_k <= kMostUnrolledDepth) products.unroll(matmul.k.x);
  }
  // An interleaved rhs is always packed, in whole vectors.
  spread(products, matmul, shape,
         shape.kind == KernelKind::rows ? TailStrategy::PredicateLoads : TailStrategy::RoundUp);
  unroll_steps(products, matmul.k.y, shape.unroll);
}

void schedule_tile(MatmulAlgorithm& matmul, const TileShape& shape) {
  schedule_sums(matmul, shape, LoopLevel(matmul.out, Var::outermost()));
  spread(matmul.out, matmul, shape, TailStrategy::PredicateStores);
}

Stmt add_lanes_in_halves(const Stmt& body) { return AddLanesInHalves().mutate(body); }

Stmt insert_prefetch(const Stmt& body, const TileShape& shape, const Expr& address, const Expr& stride) {
  const auto prefetches = [&](const Expr& step) {
    constexpr int kRead = 0;
    constexpr int kData = 1;
    std::vector<Stmt> calls;
    for (int i = 0; i < shape.unroll; ++i) {
      const Expr first = (cast<std::int64_t>(step) * shape.unroll + i) * stride;
      for (int line = 0; line < shape.prefetch_lines; ++line) {
        const Expr at =
            reinterpret(Handle(), address + cast<std::uint64_t>(first + line * detail::kCacheLine));
        calls.push_back(Evaluate::make(Call::make(
            Int(32), "llvm.prefetch.p0", {at, kRead, 4 - shape.prefetch_cache, kData}, Call::Extern)));
      }
    }
    return calls;
  };
  return shape.prefetch_lines == 0 ? body : InsertInSteps(prefetches).mutate(body);
}

Stmt insert_copy(const Stmt& body, const TileShape& shape, const ImageParam& rhs, const Expr& from_step,
                 const Expr& address, const Expr& to_step) {
  const auto stores = [&](const Expr& step) {
    const int lanes = shape.columns % shape.lanes == 0 ? shape.lanes : shape.columns;
    const auto vector = [&](const Expr& first) { return lanes == 1 ? first : Ramp::make(first, 1, lanes); };
    std::vector<Stmt> copies;
    for (int n = 0; n < shape.columns; n += lanes) {
      const Expr value = Load::make(rhs.type().with_lanes(lanes), rhs.name(), vector(step * from_step + n),
                                    Buffer<>(), rhs.parameter(), const_true(lanes), ModulusRemainder());
      copies.push_back(Store::make("copy", value, vector(step * to_step + n),
                                   Parameter(rhs.type(), true, 1, "copy"), const_true(lanes),
                                   ModulusRemainder()));
    }
    return copies;
  };
  return LetStmt::make("copy", reinterpret(Handle(), address), InsertInSteps(stores).mutate(body));
}

}  // namespace tilewright::gen
