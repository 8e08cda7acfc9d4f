// The suite `thin`: products that read one huge operand once, against the best rate at which it can be read.
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "harness/read_rate.h"
#include "matmul/problem.h"

namespace tilewright::bench {
namespace {

using enum ElementType;

constexpr std::int64_t kDepth = 4096;

/// The size of a shared cache cannot be trusted, so this has a floor.
std::int64_t bytes_beyond_cache() {
  return std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(2 * sysconf(_SC_LEVEL3_CACHE_SIZE), 256 << 20));
}

enum class Thin { lhs, rhs };

void run_case(Session& session, Variant variant, Thin thin, std::int64_t side, const std::string& form) {
  variant.prepacked = form == "packed";
  (thin == Thin::lhs ? variant.transpose_rhs : variant.transpose_lhs) = form == "transposed";
  const std::string group = (thin == Thin::lhs ? "M=" : "N=") + std::to_string(side);
  const std::string name = std::string(name_of(variant.lhs)) + "x" + name_of(variant.rhs) + " " + form;
  if (!session.wants_case(group, name)) return;
  const std::int64_t length =
      bytes_beyond_cache() / kDepth / size_of(thin == Thin::lhs ? variant.rhs : variant.lhs);
  const Problem problem(
      thin == Thin::lhs ? Shape{group, side, length, kDepth} : Shape{group, length, side, kDepth}, variant);
  const Matrix& huge = thin == Thin::lhs ? problem.rhs : problem.lhs;
  Case measured = problem.to_case();
  measured.name = name;
  measured.work = static_cast<double>(huge.bytes());
  add_tilewright(problem, measured);
  add_read_loops(huge.data(), huge.bytes(), Role::peer, measured);
  session.measure(std::move(measured));
}

void run_thin(Session& session) {
  const Variant types[] = {{f32, f32, f32},  {f64, f64, f64}, {f16, f16, f32}, {bf16, bf16, f32},
                           {f32, bf16, f32}, {u8, i8, i32},   {i8, i8, i32}};
  for (const char* form : {"plain", "transposed", "packed"}) {
    for (const Variant& variant : types) {
      for (const Thin thin : {Thin::lhs, Thin::rhs}) run_case(session, variant, thin, 1, form);
    }
    for (const std::int64_t rows : {2, 4, 8}) run_case(session, {}, Thin::lhs, rows, form);
  }
}

const bool kAdded =
    add_suites({{.name = "thin",
                 .title = "few rows or one column, beyond the cache, against loops that only read",
                 .unit = "GB/s",
                 .columns = {kOurs, kRead},
                 .run = run_thin,
                 .runs = every_condition()}});

}  // namespace
}  // namespace tilewright::bench
