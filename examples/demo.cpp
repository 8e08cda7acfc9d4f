// Multiplies two matrices in three ways, checks each result, and prints its speed.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "tilewright/tilewright.h"

namespace tw = tilewright;

namespace {

// No tile divides these, so every edge is padded.
constexpr std::int64_t kM = 1021, kN = 1031, kK = 1009;

void check(const tw::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "error: %s\n", status.message());
  std::exit(1);
}

template <class T>
T checked(tw::Result<T> result) {
  check(result.status());
  return *std::move(result);
}

/// Small integers, whose sums are exact in any order.
std::vector<float> random_matrix(std::int64_t size, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> matrix(size);
  for (float& element : matrix) element = static_cast<float>(random() % 17) - 8;
  return matrix;
}

template <class Step>
double fastest_seconds(const Step& step) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> fastest = std::chrono::hours(1);
  for (int turn = 0; turn < 10; ++turn) {
    const Clock::time_point start = Clock::now();
    check(step());
    fastest = std::min<std::chrono::duration<double>>(fastest, Clock::now() - start);
  }
  return fastest.count();
}

template <class Step>
void time_copy(const char* name, std::int64_t elements, const Step& step) {
  const double seconds = fastest_seconds(step);
  std::printf("  %-24s %8.3f ms %8.1f GB/s\n", name, seconds * 1e3, 4e-9 * elements / seconds);
}

template <class Step>
void time_product(const char* name, const Step& step) {
  const double seconds = fastest_seconds(step);
  std::printf("  %-24s %8.3f ms %8.1f GFLOP/s\n", name, seconds * 1e3, 2e-9 * kM * kN * kK / seconds);
}

/// A matrix cut into tiles: tile row, tile column, and then the row and the column within the tile.
struct Tiled {
  Tiled(std::int64_t rows, std::int64_t columns, std::int64_t tile_rows, std::int64_t tile_columns)
      : tiling{.inner_dims_pos = {0, 1}, .inner_tiles = {tile_rows, tile_columns}} {
    const tw::Indices shape = checked(tw::packed_shape({rows, columns}, tiling));
    storage.resize(shape[0] * shape[1] * shape[2] * shape[3]);
    view = tw::view(storage.data(), {shape[0], shape[1], shape[2], shape[3]});
  }

  tw::Tiling tiling;
  std::vector<float> storage;
  tw::View<float, 4> view;
};

}  // namespace

int main() {
  const std::vector<float> a = random_matrix(kM * kK, 1), b = random_matrix(kK * kN, 2);
  std::vector<float> c(kM * kN), expected(kM * kN);
  const auto lhs = tw::view(a.data(), {kM, kK});
  const auto rhs = tw::view(b.data(), {kK, kN});
  const auto out = tw::view(c.data(), {kM, kN});

  for (std::int64_t m = 0; m < kM; ++m) {
    for (std::int64_t k = 0; k < kK; ++k) {
      for (std::int64_t n = 0; n < kN; ++n) expected[m * kN + n] += a[m * kK + k] * b[k * kN + n];
    }
  }
  const auto check_result = [&] {
    if (c != expected) check(tw::Status::error(tw::StatusCode::invalid_argument, "the result is wrong"));
    std::ranges::fill(c, NAN);
  };

  const tw::TileShape tile = checked(tw::preferred_tile<float>());
  std::printf("tilewright %s: f32 %dx%d times %dx%d, with %s on %d thread(s)\n", TILEWRIGHT_VERSION, int{kM},
              int{kK}, int{kK}, int{kN}, tw::instruction_set(), tw::default_threads());

  std::printf("Step by step, in %dx%dx%d tiles\n", int(tile.m), int(tile.n), int(tile.k));
  const Tiled lhs_tiles(kM, kK, tile.m, tile.k), rhs_tiles(kN, kK, tile.n, tile.k);
  const Tiled out_tiles(kM, kN, tile.m, tile.n);
  time_copy("pack lhs", kM * kK, [&] { return tw::pack(lhs, lhs_tiles.view, lhs_tiles.tiling, 0.0F); });
  time_copy("pack rhs", kK * kN,
            [&] { return tw::pack(rhs.transposed(), rhs_tiles.view, rhs_tiles.tiling, 0.0F); });
  time_product("mmt4d", [&] {
    return tw::mmt4d(lhs_tiles.view, rhs_tiles.view, out_tiles.view, {.accumulate = false});
  });
  time_copy("unpack", kM * kN, [&] { return tw::unpack(out_tiles.view, out, out_tiles.tiling); });
  check_result();

  std::printf("In one call\n");
  time_product("matmul", [&] { return tw::matmul(lhs, rhs, out); });
  check_result();
  const tw::PackedRhs<float> weights = checked(tw::pack_rhs(rhs));
  time_product("matmul, prepacked rhs", [&] { return tw::matmul(lhs, weights, out); });
  check_result();

  std::printf("All three results equal the plain loop's.\n");
}
