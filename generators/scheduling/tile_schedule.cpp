#include "scheduling/tile_schedule.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using detail::KernelForm;

/// A longer tile of k is a loop.
constexpr int kMostUnrolledDepth = 4;

/// The loop over steps that insert_prefetch looks for.
constexpr const char* kStep = "step";

/// Vectors across n, and a statement for each vector and row.
void spread(Stage stage, const MatmulAlgorithm& matmul, const TileShape& shape, TailStrategy tail) {
  if (shape.masked) {
    const Var lane("lane");
    stage.split(matmul.n, matmul.n, lane, shape.lanes, tail).vectorize(lane).unroll(matmul.n);
  } else if (shape.lanes > 1 && shape.columns > 1 && shape.form != KernelForm::along_k) {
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
  const Var lane("lane");
  Func partial = matmul.sums.update().rfactor(matmul.k.x, lane);
  partial.compute_at(level).store_in(MemoryType::Register).reorder_storage(lane, matmul.n, matmul.m);
  partial.reorder(lane, matmul.n, matmul.m).vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  Stage products = partial.update();
  products.reorder(lane, matmul.n, matmul.m, matmul.k.y).vectorize(lane).unroll(matmul.n).unroll(matmul.m);
  unroll_steps(products, matmul.k.y, shape.unroll);
  matmul.sums.update().atomic().vectorize(matmul.k.x).unroll(matmul.n).unroll(matmul.m);
}

class InsertPrefetch : public IRMutator {
 public:
  InsertPrefetch(const TileShape& shape, Expr address, Expr stride)
      : shape_(shape), address_(std::move(address)), stride_(std::move(stride)) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (!ends_with(loop->name, std::string(".") + kStep)) return IRMutator::visit(loop);
    std::vector<Stmt> body;
    const Expr step = cast<std::int64_t>(Variable::make(Int(32), loop->name)) * shape_.unroll;
    for (int i = 0; i < shape_.unroll; ++i) {
      for (int line = 0; line < shape_.prefetch_lines; ++line) {
        const Expr address = address_ + cast<std::uint64_t>((step + i) * stride_ + line * detail::kCacheLine);
        constexpr int kRead = 0;
        constexpr int kData = 1;
        body.push_back(Evaluate::make(Call::make(
            Int(32), "llvm.prefetch.p0",
            {reinterpret(Handle(), address), kRead, 4 - shape_.prefetch_cache, kData}, Call::Extern)));
      }
    }
    body.push_back(loop->body);
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api, Block::make(body));
  }

  TileShape shape_;
  Expr address_;
  Expr stride_;
};

}  // namespace

void schedule_sums(MatmulAlgorithm& matmul, const TileShape& shape, const LoopLevel& level) {
  Func& sums = matmul.sums;
  sums.compute_at(level).store_in(MemoryType::Register).bound_storage(matmul.n, shape.columns);
  spread(sums, matmul, shape, TailStrategy::PredicateLoads);
  if (shape.form == KernelForm::along_k) return schedule_along_k(matmul, shape, level);

  Stage products = sums.update();
  if (shape.form == KernelForm::dot) {
    products.reorder(matmul.k.x, matmul.n, matmul.m, matmul.k.y).atomic().vectorize(matmul.k.x);
  } else {
    products.reorder(matmul.n, matmul.m, matmul.k.x, matmul.k.y);
    if (shape.tile_k <= kMostUnrolledDepth) products.unroll(matmul.k.x);
  }
  // An interleaved rhs is always packed, in whole vectors.
  spread(products, matmul, shape,
         shape.form == KernelForm::rows ? TailStrategy::PredicateLoads : TailStrategy::RoundUp);
  unroll_steps(products, matmul.k.y, shape.unroll);
}

void schedule_tile(MatmulAlgorithm& matmul, const TileShape& shape) {
  schedule_sums(matmul, shape, LoopLevel(matmul.out, Var::outermost()));
  spread(matmul.out, matmul, shape, TailStrategy::PredicateStores);
}

Stmt insert_prefetch(const Stmt& body, const TileShape& shape, const Expr& address, const Expr& stride) {
  return shape.prefetch_lines == 0 ? body : InsertPrefetch(shape, address, stride).mutate(body);
}

}  // namespace tilewright::gen
