// Every stock rule through the public call, on shapes that are drawn from its own conditions. Random shapes
// would seldom reach the rules for large and thin products.
#include "contract/matmul_table.h"
#include "matmul/reference.h"
#include "support/each_isa.h"
#include "tilewright/shape_observer.h"

namespace tilewright::test {
namespace {

using namespace detail;

TILEWRIGHT_SUITE_FOR_EACH_ISA(StockRules);

constexpr int kMostTries = 400;

Form any_form_of(std::uint8_t forms, Random& random) {
  for (;;) {
    if (const auto form = static_cast<Form>(1 << between(random, 0, 3)); (form & forms) != 0) return form;
  }
}

Order order_of(Form form) {
  return form == kTransposed ? Order::columns : form == kStrided ? Order::spaced : Order::rows;
}

/// Near the start of the range, which keeps the reference quick. It goes further out as tries fail.
int64_t size_in(MatmulRule::Range range, int64_t unit, int tries, Random& random) {
  const int64_t least = std::max<int64_t>(range.least, 1);
  const int64_t size = least + between(random, 0, int64_t{20} << between(random, 0, std::min(tries / 10, 6)));
  return std::min(round_up(size, unit), range.most);
}

/// Returns the rule that the call took. The result is checked only if that is `wanted`.
template <class T>
const tilewright_rule* try_shape(const MatmulRule& rule, const tilewright_rule& wanted, int tries,
                                 Random& random) {
  const Form lhs_form = any_form_of(rule.when_lhs & ~kPacked, random);
  const Form rhs_form = any_form_of(rule.when_rhs, random);
  int64_t units[3] = {1, 1, 1};
  if ((rule.when_aliased & kAliasedLhs) != 0)
    units[lhs_form == kTransposed ? kM : kK] = kAliasingBytes / sizeof(typename T::Lhs);
  if ((rule.when_aliased & kAliasedRhs) != 0)
    units[rhs_form == kTransposed ? kK : kN] = kAliasingBytes / sizeof(typename T::Rhs);
  const auto size = [&](Loop loop) { return size_in(rule.when[loop], units[loop], tries, random); };
  const int64_t m = size(kM), n = size(kN), k = size(kK);
  const Matrix<typename T::Lhs> lhs(m, k, order_of(lhs_form));
  const Matrix<typename T::Rhs> rhs(k, n, order_of(rhs_form));
  const Matrix<typename T::Out> out(m, n);
  // Some rules are only there for a rhs that was packed for the instruction set below, with another tile of
  // k.
  PackedLayout layout = *preferred_layout<typename T::Rhs>(k, n);
  if (rule.when_rhs == kPacked && rule.kind == KernelKind::dot && rule.sum == ElementType::i32 && n > 1)
    layout.tile_k = static_cast<int32_t>(rule.tile[kK]);
  std::vector<std::byte> memory(rhs_form == kPacked ? *packed_bytes(layout) : 0);
  const auto multiply = [&] {
    return rhs_form == kPacked
               ? matmul(lhs.view, *pack_rhs(rhs.view, layout, memory.data(), memory.size()), out.view)
               : matmul(lhs.view, rhs.view, out.view);
  };
  const tilewright_rule* taken = nullptr;
  const tilewright_shape_observer observer = {[](void* to, const tilewright_matmul_shape* shape) {
                                                *static_cast<const tilewright_rule**>(to) = shape->rule;
                                              },
                                              static_cast<void*>(&taken)};
  tilewright_observe_shapes(&observer);
  EXPECT_TRUE(multiply().ok());
  tilewright_observe_shapes(nullptr);
  if (taken != &wanted) return taken;
  lhs.whole(random);
  rhs.whole(random);
  EXPECT_TRUE(multiply().ok());
  EXPECT_TRUE(out.holds(product(lhs, rhs))) << "k = " << k;
  return taken;
}

TEST_P(StockRules, EachIsReachedAndGivesTheRightAnswer) {
  for_each_types([&]<class T>(T) {
    const MatmulEntry& entry = *table_for<typename T::Rhs>().find(kElementType<typename T::Lhs>);
    if (entry.isa != GetParam()) return;
    Random random(31);
    for (const MatmulRule& rule : entry.rules) {
      const tilewright_rule& wanted = entry.describe(rule);
      SCOPED_TRACE(testing::Message() << wanted.file << ":" << wanted.line << " " << wanted.when);
      int tries = 0;
      while (tries < kMostTries && try_shape<T>(rule, wanted, tries, random) != &wanted) ++tries;
      // The general rule has to be there even if only an empty product takes it.
      EXPECT_TRUE(tries < kMostTries || &rule == &entry.rules.back()) << "the rules before it hide it";
    }
  });
}

}  // namespace
}  // namespace tilewright::test
