// Models what the stock f32 rules do on many threads, from the decisions of the real walker. It times
// nothing.
//
//   tilewright-model-threads bench/shapes.csv
#include <fmt/core.h>

#include <queue>

#include "contract/blocking.h"
#include "contract/matmul_table.h"
#include "contract/select.h"
#include "files/files.h"
#include "harness/shapes.h"

namespace tilewright::bench {
namespace {

using namespace detail;

Operand dense(int64_t columns) { return {0, ElementType::f32, false, {columns}, {1}}; }

/// Each piece goes to the thread that is free first, and takes as long as it has sums.
std::string model(const Shape& shape, int threads) {
  Contraction contraction;
  std::ranges::copy(std::array{shape.m, shape.n, shape.k}, contraction.extent);
  contraction.lhs = dense(shape.k);
  contraction.rhs = dense(shape.n);
  as_stock_library_sees(contraction, dense(shape.n));
  const MatmulRule& rule = *select_rule(tilewright_table_f32.find(ElementType::f32)->rules, contraction);
  if (rule.transposes) transpose(contraction);
  const Blocking blocking(contraction, rule, threads);
  const auto [m, n, k] = contraction.extent;

  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> free_at(
      {}, std::vector<int64_t>(blocking.workers));
  int64_t end = 0;
  int64_t lines_read = 0;  // rows of the lhs and columns of the rhs
  for (int64_t column = 0; column < n; column += blocking.piece[kN]) {
    for (int64_t row = 0; row < m; row += blocking.piece[kM]) {
      const int64_t rows = std::min(blocking.piece[kM], m - row);
      const int64_t columns = std::min(blocking.piece[kN], n - column);
      const int64_t done = free_at.top() + rows * columns;
      free_at.pop();
      free_at.push(done);
      end = std::max(end, done);
      lines_read += rows + columns;
    }
  }
  const int64_t packings = blocking.rhs == PackLevel::edges ? 0
                           : blocking.shares_rhs            ? 1
                                                            : blocking.pieces[kM];
  return fmt::format("{:7} {:6} {:7.2f} {:7.1f} {:8}", blocking.workers,
                     blocking.pieces[kM] * blocking.pieces[kN],
                     static_cast<double>(m * n) / static_cast<double>(end * threads),
                     static_cast<double>(lines_read) / static_cast<double>(m + n), packings);
}

}  // namespace
}  // namespace tilewright::bench

int main(int argc, char** argv) try {
  using namespace tilewright;
  if (argc != 2) throw std::runtime_error("give one CSV file of shapes");
  const std::vector<bench::Shape> shapes =
      bench::parse_shapes(gen::read_file(argv[1], std::size_t{64} << 20), argv[1]);
  if (detail::usable_isas() == 0) throw std::runtime_error(detail::no_usable_isa("model").message());
  const char* columns = "threads pieces balance traffic packings";
  fmt::print("Modelled, not measured, for {}.\n{:16} {:39} | on 64 threads\n{:16} {} | {}\n",
             instruction_set(), "", "on 16 threads", "", columns, columns);
  for (const bench::Shape& shape : shapes)
    fmt::print("{:16} {} | {}\n", shape.name(), bench::model(shape, 16), bench::model(shape, 64));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
