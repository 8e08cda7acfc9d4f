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

struct PeakLoop {
  void (*run)() = nullptr;
  int products = 0;  // in one step of one chain
};

#if defined(__x86_64__)
// A loop of `step` on each chain. %0 is the chain's register, and %1 a spare one. Every register holds 0.
// NOLINTBEGIN(bugprone-macro-parentheses): `step` must stay a bare string
#define TILEWRIGHT_PEAK_LOOP(name, features, bytes, step)                                           \
  [[gnu::target(features)]] void name() {                                                           \
    using Vector [[gnu::vector_size(bytes)]] = int;                                                 \
    Vector sums[kChains] = {};                                                                      \
    Vector spare = {};                                                                              \
    for (int i = 0; i < kSteps; ++i) {                                                              \
      _Pragma("GCC unroll 12") for (Vector& sum : sums) asm volatile(step : "+x"(sum),              \
                                                                     "=&x"(spare) : "x"(Vector{})); \
    }                                                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

TILEWRIGHT_PEAK_LOOP(fma_256, "avx2", 32, "vfmadd231ps %2, %2, %0")
TILEWRIGHT_PEAK_LOOP(fma_512, "avx512f", 64, "vfmadd231ps %2, %2, %0")
TILEWRIGHT_PEAK_LOOP(pairs_256, "avx2", 32, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
TILEWRIGHT_PEAK_LOOP(pairs_512, "avx512f", 64, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
TILEWRIGHT_PEAK_LOOP(vnni_512, "avx512f", 64, "vpdpbusd %2, %2, %0")
TILEWRIGHT_PEAK_LOOP(bf16_512, "avx512f", 64, "vdpbf16ps %2, %2, %0")
#undef TILEWRIGHT_PEAK_LOOP

/// The best instruction that gives exact results for the type.
PeakLoop peak_loop(Peak peak) {
  const std::string_view isa = instruction_set();
  const bool is_wide = isa.starts_with("avx512");
  if (!is_wide && isa != "avx2") return {};
  const PeakLoop fma = is_wide ? PeakLoop{fma_512, 16} : PeakLoop{fma_256, 8};
  switch (peak) {
    case Peak::f32: return fma;
    case Peak::f64: return {fma.run, fma.products / 2};
    case Peak::bf16: return isa == "avx512_bf16" ? PeakLoop{bf16_512, 32} : fma;
    case Peak::int8:
      if (isa.starts_with("avx512_")) return {vnni_512, 64};
      return is_wide ? PeakLoop{pairs_512, 32} : PeakLoop{pairs_256, 16};
    default: return {};
  }
}
#else
PeakLoop peak_loop(Peak /*peak*/) { return {}; }
#endif

}  // namespace

std::string cpu_name() {
  return cpu_info("model name") + " (family " + cpu_info("cpu family") + ", model " + cpu_info("model") + ")";
}

bool cpu_has(const std::string& feature) {
  return (" " + cpu_info("flags") + " ").find(" " + feature + " ") != std::string::npos;
}

std::int64_t largest_cache_bytes() {
  std::int64_t largest = 0;
  for (int index = 0;; ++index) {
    std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size");
    std::int64_t kibibytes = 0;
    if (!(file >> kibibytes)) return largest;
    largest = std::max(largest, kibibytes << 10);
  }
}

double measure_peak(Peak instruction, int threads) {
  const PeakLoop loop = peak_loop(instruction);
  double peak = 0;
  for (int attempt = 0; attempt < 9 && loop.run != nullptr; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> others;
      for (int i = 1; i < threads; ++i) others.emplace_back(loop.run);
      loop.run();
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    peak = std::max(peak, 2.0 * loop.products * kChains * kSteps * threads / time.count());
  }
  return peak;
}

}  // namespace tilewright::bench
