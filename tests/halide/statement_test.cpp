// A hand-built loop runs exactly as often as it is told. One turn more would take a tile out of bounds.
#include "halide/statement.h"

#include <gmock/gmock.h>

#include "halide/jit.h"
#include "halide/module.h"

namespace tilewright::gen {
namespace {

/// Compiles and runs a loop in which each turn appends its counter to a list.
std::vector<int> counters_of_loop(int count) {
  // The list's length comes first, and then its entries.
  const Halide::Expr length = load_field(Halide::Int(32), "list", 0);
  const Statement append =
      Statement::sequence({Statement::store_field("list", 0, length + 1),
                           Statement::store("list", length, variable(Halide::Int(32), "i"))});
  const LoweredKernel loop("count_turns", {"list"}, Statement::loop("i", count, append));
  const JitCode code(make_module("loop", machines_of(host_target()).front(), {loop}));
  std::int32_t list[16] = {};
  reinterpret_cast<int (*)(void*)>(code.entry())(list);
  return {list + 1, list + 1 + list[0]};
}

TEST(Statement, ALoopRunsOnceForEachNumberBelowItsCount) {
  EXPECT_THAT(counters_of_loop(0), testing::IsEmpty());
  EXPECT_THAT(counters_of_loop(1), testing::ElementsAre(0));
  EXPECT_THAT(counters_of_loop(5), testing::ElementsAre(0, 1, 2, 3, 4));
}

TEST(Statement, ALoopRefusesACountThatItsCounterCannotReach) {
  const Statement body = Statement::store("array", 0, 0);
  EXPECT_NO_THROW(Statement::loop("i", INT32_MAX, body));
  EXPECT_THROW(Statement::loop("i", std::int64_t{INT32_MAX} + 1, body), std::invalid_argument);
  EXPECT_THROW(Statement::loop("i", -1, body), std::invalid_argument);
}

}  // namespace
}  // namespace tilewright::gen
