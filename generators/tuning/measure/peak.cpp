#include "tuning/measure/peak.h"

#include <map>

#include "tuning/measure/matmul_workload.h"

namespace tilewright::tuning {
namespace {

constexpr Sizes kPeakSizes = {96, 256, 256};
/// Quantizing the lhs and expanding the rhs would be too large a part of that.
constexpr Sizes kBlockPeakSizes = {192, 512, 512};
constexpr double kPeakSeconds = 0.1;

/// 0 if it could not be measured.
double measure_peak(Device& device, const gen::MatmulTypes& types, double deadline) {
  const Target& target = device.target();
  const LibraryRules library(gen::stock_folder(), target.machine, types, target.cpu);
  const gen::MatmulSchedule& general = library.general();
  const auto whole_tiles = [&](detail::Loop loop) {
    return detail::round_up((types.blocks ? kBlockPeakSizes : kPeakSizes)[loop], general.rule.tile[loop]);
  };
  MatmulShape shape;
  shape.types = types;
  shape.rhs = detail::kPacked;
  shape.threads = 1;
  shape = shape.with_sizes({whole_tiles(detail::kM), whole_tiles(detail::kN), whole_tiles(detail::kK)});

  const std::string rules =
      device.open(std::make_unique<MatmulWorkload>(general.keys, shape, library, target)).start();
  const auto is_ok = [](const Bench::Outcome& outcome) { return outcome.kind == Bench::Outcome::Kind::ok; };
  if (!is_ok(device.seat(Bench::kRival, rules, deadline)) ||
      !is_ok(device.seat(Bench::kCandidate, rules, deadline)))
    return 0;
  double peak = 0;
  Bench::Pair pair = {};
  for (const double end = device.now() + kPeakSeconds;
       device.now() < end && is_ok(device.time(Bench::kRival, {&pair, 1}, deadline));)
    peak = std::max(peak, 2 * shape.work() / std::ranges::min(pair));
  return peak;
}

}  // namespace

void measure_peaks(Device& device, double deadline) {
  std::map<std::string, double> peaks;
  for (Task& task : device.tasks) {
    if (!task.types) continue;
    const auto [peak, is_new] = peaks.try_emplace(types_name(*task.types));
    if (is_new && device.now() < deadline) peak->second = measure_peak(device, *task.types, deadline);
    task.job.peak = peak->second;
  }
}

}  // namespace tilewright::tuning
