#include "harness/machine.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string_view>
#include <thread>
#include <vector>

#include "tilewright/context.h"

namespace tilewright::bench {
namespace {

std::string cpu_info(const std::string& key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key + "\t") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

/// More chains than latency times ports on any x86 core, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kSteps = 1'000'000;

struct FmaLoop {
  void (*run)() = nullptr;
  int lanes = 0;
};

#if defined(__x86_64__)
template <class Vector>
[[gnu::always_inline]] inline void multiply_add_chains() {
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kChains
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  for (std::size_t lane = 0; lane < sizeof total / sizeof(float); ++lane) opaque = total[lane];
}

using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;
[[gnu::target("avx2,fma")]] void run_avx2() { multiply_add_chains<Floats8>(); }
[[gnu::target("avx512f")]] void run_avx512() { multiply_add_chains<Floats16>(); }

FmaLoop fma_loop() {
  const std::string_view isa = instruction_set();
  if (isa.starts_with("avx512")) return {run_avx512, 16};
  return isa == "avx2" ? FmaLoop{run_avx2, 8} : FmaLoop{};
}
#else
FmaLoop fma_loop() { return {}; }
#endif

}  // namespace

std::string cpu_name() {
  return cpu_info("model name") + " (family " + cpu_info("cpu family") + ", model " + cpu_info("model") + ")";
}

bool cpu_has(const std::string& feature) {
  return (" " + cpu_info("flags") + " ").find(" " + feature + " ") != std::string::npos;
}

double measure_fma_peak(int threads) {
  const FmaLoop loop = fma_loop();
  double peak = 0;
  for (int attempt = 0; attempt < 9 && loop.run != nullptr; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> others;
      for (int i = 1; i < threads; ++i) others.emplace_back(loop.run);
      loop.run();
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    peak = std::max(peak, 2.0 * loop.lanes * kChains * kSteps * threads / time.count());
  }
  return peak;
}

}  // namespace tilewright::bench
