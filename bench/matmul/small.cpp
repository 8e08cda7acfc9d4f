// The suite `small`: prepared calls against libxsmm's dispatched kernels, with the ordinary call beside them.
#include <stdexcept>

#include "matmul/problem.h"
#include "tilewright/prepared_matmul.h"

namespace tilewright::bench {
namespace {

void run_small(Session& session) {
  for (const std::int64_t side : {8, 12, 16, 20, 24, 32, 40, 48, 56, 64}) {
    const Shape shape = {"small", side, side, side};
    if (!session.wants_case(shape.group, shape.name())) continue;
    const Problem problem(shape, {});
    const auto lhs = problem.lhs.view<const float>();
    const auto rhs = problem.rhs.view<const float>();
    const auto out = problem.out.view<float>();
    const auto prepared = prepare_matmul(lhs, rhs, out);
    if (!prepared.ok()) throw std::runtime_error(prepared.status().message());
    Case measured = problem.to_case();
    add_tilewright(problem, measured);
    measured.contenders[0].name = "ordinary";
    measured.contenders[0].role = Role::shown;
    measured.contenders.push_back(
        {kOurs, Role::ours, "prepared", [&call = *prepared, a = lhs.data, b = rhs.data, c = out.data] {
           if (!call(a, b, c).ok()) throw std::runtime_error("a prepared call failed");
         }});
    add_dispatched_libxsmm(problem, measured);
    session.measure(std::move(measured));
  }
}

const bool kAdded = add_suites({{.name = "small",
                                 .title = "f32 from 8 to 64 cubed, prepared once, against dispatched kernels",
                                 .unit = "GFLOP/s",
                                 .columns = {kOurs, "ordinary", "libxsmm"},
                                 .run = run_small,
                                 .peak = Peak::f32,
                                 .runs = {{1}, {1, "avx2"}}}});

}  // namespace
}  // namespace tilewright::bench
