#include "halide/ir.h"
#include "halide/passes.h"
#include "halide/passes/insert_in_loop.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class InsertCopy : public ir::InsertInLoop {
 public:
  InsertCopy(const std::string& loop, RowCopy copy)
      : InsertInLoop("insert_copy", loop), copy_(std::move(copy)) {}

 private:
  static constexpr const char* kTo = "copy";

  Stmt rewrite(const Stmt& body) override {
    return LetStmt::make(kTo, reinterpret(Handle(), copy_.to), mutate(body));
  }

  std::vector<Stmt> statements(const Expr& turn) const override {
    const int lanes = copy_.lanes;
    const Type element = copy_.from.type();
    const ir::Memory from = {copy_.from.name(), copy_.from.parameter()};
    const ir::Memory to = {kTo, Parameter(element, true, 1, kTo)};
    const auto vector = [&](const Expr& first) { return lanes == 1 ? first : Ramp::make(first, 1, lanes); };
    std::vector<Stmt> copies;
    for (int n = 0; n < copy_.columns; n += lanes) {
      const Expr value = ir::load(element.with_lanes(lanes), from, vector(turn * copy_.from_stride + n));
      copies.push_back(ir::store(to, vector(turn * copy_.to_stride + n), value));
    }
    return copies;
  }

  RowCopy copy_;
};

}  // namespace

void insert_copy(LoweredKernel& kernel, const std::string& loop, const RowCopy& copy) {
  InsertCopy(loop, copy).run(kernel);
}

}  // namespace tilewright::gen
