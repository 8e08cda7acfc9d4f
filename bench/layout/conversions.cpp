// The suite that times packs which convert. Rates count the bytes of the result.
#include <fmt/core.h>

#include <cstring>

#include "harness/require.h"
#include "layout/problem.h"
#include "tilewright/layout.h"

namespace tilewright::bench {
namespace {

/// The whole numbers from 128 to 255, which every type holds exactly, spelt out in the bits of each.
template <class T>
T number(std::size_t index) {
  const auto above = static_cast<std::uint32_t>(index * 2654435761U >> 16 & 127);
  if constexpr (std::is_same_v<T, float>)
    return static_cast<float>(128 + above);
  else
    return {static_cast<std::uint16_t>(std::is_same_v<T, Float16> ? 0x5800 | above << 3 : 0x4300 | above)};
}

template <class From, class To>
void measure(Session& session, const LayoutProblem& problem) {
  const std::string name = fmt::format("{} from {}", problem.name, name_of(kElementType<From>));
  if (problem.operation != Operation::pack || !session.wants_case(problem.group, name)) return;
  const std::size_t elements = problem.source_bytes() / sizeof(To), bytes = problem.out_bytes();
  std::vector<From> source(elements);
  std::vector<To> converted(elements), out(bytes / sizeof(To)), expected(out.size());
  for (std::size_t i = 0; i < elements; ++i) {
    source[i] = number<From>(i);
    converted[i] = number<To>(i);
  }
  plain_loop(problem, converted.data(), expected.data())();

  const Tiling tiling = {problem.positions, problem.tiles, problem.permutation};
  const Indices shape = problem.shape, packed = problem.other_shape();
  const auto pack_into = [](const auto& from, const auto& to, const Tiling& tiles) {
    require(convert_and_pack(from, to, tiles, To{}, {.threads = 1}));
  };
  const auto one_pass = [&] { pack_into(view(source.data(), shape), view(out.data(), packed), tiling); };
  const auto two_passes = [&] {
    pack_into(view(source.data(), shape), view(converted.data(), shape), {});
    pack_into(view(converted.data(), shape), view(out.data(), packed), tiling);
  };
  session.measure(
      {problem.group,
       name,
       static_cast<double>(bytes),
       {{kOurs, Role::ours, instruction_set(), one_pass}, {"two passes", Role::peer, "", two_passes}},
       [&] { std::memset(static_cast<void*>(out.data()), 0xff, bytes); },
       [&](const Contender&) { return std::memcmp(out.data(), expected.data(), bytes) == 0; }});
}

template <class From, class To>
void measure_layouts(Session& session, std::int64_t bytes) {
  for (const LayoutProblem& problem : layout_problems(kElementType<To>, bytes, Variant::even)) {
    if (problem.tiles == Extents{16, 2} || problem.tiles == Extents{6, 1})
      measure<From, To>(session, problem);
  }
}

void run_conversions(Session& session) {
  for (const std::int64_t bytes : {256 << 10, 4 << 20, 64 << 20}) {
    measure_layouts<float, BFloat16>(session, bytes);
    measure_layouts<float, Float16>(session, bytes);
    measure_layouts<BFloat16, float>(session, bytes);
    measure_layouts<BFloat16, Float16>(session, bytes);
    measure_layouts<Float16, float>(session, bytes);
    measure_layouts<Float16, BFloat16>(session, bytes);
  }
}

const bool kAdded = add_suites({{"convert-pack",
                                 "a pack that converts, against a conversion and then a pack",
                                 "GB/s",
                                 {kOurs, "two passes"},
                                 run_conversions}});

}  // namespace
}  // namespace tilewright::bench
