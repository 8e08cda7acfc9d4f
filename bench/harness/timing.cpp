#include "harness/timing.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>

namespace tilewright::bench {
namespace {

using Clock = std::chrono::steady_clock;

bool another_thread_runs() {
  const std::string self = std::to_string(gettid());
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string stat;  // "id (name) state ..."
    std::getline(std::ifstream(task.path() / "stat"), stat);
    if (task.path().filename() != self && stat.find(") R ") != std::string::npos) return true;
  }
  return false;
}

cpu_set_t affinity_now() {
  cpu_set_t cpus = {};
  sched_getaffinity(0, sizeof cpus, &cpus);
  return cpus;
}

const cpu_set_t kGivenCpus = affinity_now();

void wait_until_idle() {
  // Creating a oneDNN primitive can leave this thread pinned to one CPU, and later threads would inherit
  // that.
  sched_setaffinity(0, sizeof kGivenCpus, &kGivenCpus);
  const auto deadline = Clock::now() + std::chrono::seconds(10);
  while (another_thread_runs()) {
    if (Clock::now() > deadline)
      throw std::runtime_error("a library's threads are still spinning after 10 s");
    std::this_thread::sleep_for(std::chrono::microseconds(300));
  }
}

double seconds_per_call(const Contender& contender, std::int64_t calls) {
  const auto start = Clock::now();
  for (std::int64_t i = 0; i < calls; ++i) contender.run();
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(calls);
}

/// How one contender fills a turn.
struct Pace {
  std::int64_t warm_up_calls;
  std::int64_t calls;
};

/// The untimed calls wake the library's threads and bring its data back into the caches. A long call hides
/// both.
Pace find_pace(const Contender& contender, double turn_seconds) {
  for (std::int64_t calls = 1;; calls *= 4) {
    const double seconds = seconds_per_call(contender, calls);
    if (seconds > 10 * turn_seconds) return {0, 1};
    if (seconds * static_cast<double>(calls) > turn_seconds / 8) {
      const auto timed = static_cast<std::int64_t>(std::ceil(turn_seconds / seconds));
      return {1 + timed / 4, timed};
    }
  }
}

template <class Predicate>
const Timing* best_of(const std::vector<Timing>& timings, Predicate eligible) {
  const Timing* best = nullptr;
  for (const Timing& timing : timings) {
    if (!eligible(timing)) continue;
    if (best == nullptr ||
        std::pair(!timing.correct, timing.seconds) < std::pair(!best->correct, best->seconds)) {
      best = &timing;
    }
  }
  return best;
}

}  // namespace

const Timing* Row::column(const std::string& column_name) const {
  return best_of(timings, [&](const Timing& timing) { return timing.name == column_name; });
}

const Timing* Row::fastest(Role role) const {
  return best_of(timings, [&](const Timing& timing) { return timing.role == role && timing.correct; });
}

std::optional<double> Row::ratio_to(const Timing* other) const {
  const Timing* ours = fastest(Role::ours);
  if (ours == nullptr || other == nullptr || !other->correct) return std::nullopt;
  return other->seconds / ours->seconds;
}

Row time_case(const Case& measured, const TurnTaking& turn_taking) {
  const std::size_t count = measured.contenders.size();
  Row row{measured.group, measured.name, measured.work, measured.workspace_bytes, {}};
  std::vector<Pace> paces;
  for (const Contender& contender : measured.contenders) {
    wait_until_idle();
    measured.clear();
    contender.run();
    row.timings.push_back({contender.name, contender.role, contender.kernel});
    row.timings.back().correct = measured.check(contender);
    paces.push_back(find_pace(contender, turn_taking.turn_seconds));
  }

  std::vector<std::vector<double>> turns(count);
  for (int turn = 0; turn < turn_taking.turns; ++turn) {
    for (std::size_t place = 0; place < count; ++place) {
      const std::size_t i =
          turn % 2 == 0 ? place : count - 1 - place;  // nobody always follows the same library
      wait_until_idle();
      for (std::int64_t call = 0; call < paces[i].warm_up_calls; ++call) measured.contenders[i].run();
      turns[i].push_back(seconds_per_call(measured.contenders[i], paces[i].calls));
    }
  }

  for (std::size_t i = 0; i < count; ++i) {
    std::ranges::sort(turns[i]);
    row.timings[i].seconds = turns[i][turns[i].size() / 2];
    row.timings[i].fastest_seconds = turns[i].front();
    row.timings[i].slowest_seconds = turns[i].back();
  }
  return row;
}

}  // namespace tilewright::bench
