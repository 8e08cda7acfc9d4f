#include "harness/read_rate.h"

#include <string_view>
#include <utility>

#include "tilewright/context.h"

namespace tilewright::bench {
namespace {

constexpr std::size_t kLineWords = 8;

using Words = const std::uint64_t*;
using Bytes16 [[gnu::vector_size(16)]] = std::uint64_t;
using Bytes32 [[gnu::vector_size(32)]] = std::uint64_t;
using Bytes64 [[gnu::vector_size(64)]] = std::uint64_t;

/// Returns the exclusive or of all the words. The streams are equal parts, which take turns line by line.
template <class Vector>
[[gnu::always_inline]] inline std::uint64_t read_streams(Words words, std::size_t count,
                                                         std::size_t streams) {
  constexpr std::size_t kLanes = sizeof(Vector) / sizeof *words;
  const std::size_t length = count / streams;
  Vector all = {};
  for (std::size_t line = 0; line < length; line += kLineWords) {
    for (std::size_t first = line; first < count; first += length) {
#pragma GCC unroll 4
      for (std::size_t word = 0; word < kLineWords; word += kLanes)
        all ^= *reinterpret_cast<const Vector*>(words + first + word);
    }
  }
  std::uint64_t result = 0;
  for (std::size_t lane = 0; lane < kLanes; ++lane) result ^= all[lane];
  return result;
}

using Reader = std::uint64_t (*)(Words words, std::size_t count, std::size_t streams);

std::uint64_t read_16(Words words, std::size_t count, std::size_t streams) {
  return read_streams<Bytes16>(words, count, streams);
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] std::uint64_t read_32(Words words, std::size_t count, std::size_t streams) {
  return read_streams<Bytes32>(words, count, streams);
}
[[gnu::target("avx512f")]] std::uint64_t read_64(Words words, std::size_t count, std::size_t streams) {
  return read_streams<Bytes64>(words, count, streams);
}

Reader widest_reader() {
  const std::string_view isa = instruction_set();
  return isa.starts_with("avx512") ? read_64 : isa == "avx2" ? read_32 : read_16;
}
#else
Reader widest_reader() { return read_16; }
#endif

}  // namespace

void add_read_loops(const void* data, std::size_t bytes, Role role, Case& to) {
  const Words words = static_cast<Words>(data);
  const std::size_t count = bytes / sizeof *words;
  std::uint64_t expected = 0;
  for (std::size_t i = 0; i < count; ++i) expected ^= words[i];
  // With more threads, each reads a part of its own.
  const auto parts = static_cast<std::size_t>(default_threads());
  const auto results = std::make_shared<std::vector<std::uint64_t>>(parts);
  for (const std::size_t streams : {1, 2, 4, 8}) {
    const auto run = [=, read = widest_reader()] {
      const std::size_t unit = streams * kLineWords;
      (void)parallel_for(static_cast<std::int64_t>(parts), [&](std::size_t part) {
        const std::size_t first = count / unit * part / parts * unit;
        const std::size_t end = count / unit * (part + 1) / parts * unit;
        (*results)[part] = read(words + first, end - first, streams);
      });
    };
    to.contenders.push_back({kRead, role, "streams: " + std::to_string(streams), run});
  }
  to.check = [=, check_others = to.check](const Contender& contender) {
    if (contender.name != kRead) return check_others(contender);
    std::uint64_t all = 0;
    for (std::uint64_t& result : *results) all ^= std::exchange(result, 0);
    return all == expected;
  };
}

}  // namespace tilewright::bench
