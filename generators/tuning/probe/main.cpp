// The probe's loop: it answers the requests of protocol.h until its input ends.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cinttypes>
#include <cstdio>

#include "case.h"
#include "contract/basics.h"
#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "os/machine.h"
#include "os/process.h"

/// The kernels that have been compiled so far. The tuner writes this list, and links the probe again when it
/// grows.
extern "C" tilewright::detail::Kernel tilewright_probe_kernels[];

namespace tilewright::probe {
namespace {

namespace os = detail::os;

// A kernel that is missing is replaced by a stand-in that notes its call, so that only those are compiled
// that the walk really needs. The last stands in for all that do not get one of their own.
constexpr int kStandIns = 256;
std::atomic<bool> was_called[kStandIns];

template <int... Number>
constexpr std::array<detail::Kernel, kStandIns> stand_ins(std::integer_sequence<int, Number...> /*numbers*/) {
  return {[](const void*) {
    was_called[Number].store(true, std::memory_order_relaxed);
    return 0;
  }...};
}

void reply(const std::string& line) {
  std::printf("%s%s\n", kReplyMark, line.c_str());
  std::fflush(stdout);
}

std::string error_reply(const Status& status) {
  std::string line = std::string("error ") + status.message();
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string seat_candidate(Case& open, int seat, Parts parts) {
  static constexpr std::array kStandIn = stand_ins(std::make_integer_sequence<int, kStandIns>());
  Candidate& candidate = open.seats[seat] = {std::move(parts), {}};
  std::vector<std::size_t> missing;
  for (const int32_t number : candidate.parts[0].as<const int32_t>()) {
    if (number == kMissingKernel) {
      missing.push_back(candidate.kernels.size());
      candidate.kernels.push_back(kStandIn[std::min<std::size_t>(missing.size(), kStandIns) - 1]);
    } else {
      candidate.kernels.push_back(number == kNoKernel ? nullptr : tilewright_probe_kernels[number]);
    }
  }
  for (std::atomic<bool>& flag : was_called) flag.store(false, std::memory_order_relaxed);
  Status status = open.prepare(seat);
  if (status.ok()) status = open.call(seat);
  std::string needed;
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (was_called[std::min<std::size_t>(i, kStandIns - 1)]) needed += " " + std::to_string(missing[i]);
  }
  if (!needed.empty()) return "need" + needed;
  if (status.ok()) status = open.check();
  return status.ok() ? "ok" : error_reply(status);
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Seconds for one call, over a stretch that is short, because a shared machine changes speed within a
/// millisecond.
Status time_stretch(Case& open, int seat, double& seconds) {
  constexpr double kStretch = 100e-6;
  const auto time_calls = [&](int64_t calls) {
    const double start = now();
    for (int64_t i = 0; i < calls; ++i) TILEWRIGHT_TRY(open.call(seat));
    seconds = std::max(now() - start, 1e-9) / static_cast<double>(calls);
    return Status();
  };
  // The first call takes the caches over from the other seat, which matters little to a long one.
  const double last = seconds;
  TILEWRIGHT_TRY(time_calls(1));
  if (seconds > kLongCall) return {};
  return time_calls(1 + static_cast<int64_t>(kStretch / std::max(last > 0 ? last : seconds, 1e-8)));
}

/// The seats take turns for a while, and the pair with the median ratio stands for all.
std::string time_seats(Case& open, int first) {
  using Pair = std::array<double, kSeats>;
  std::vector<Pair> pairs;
  Pair seconds = {};
  for (const double end = now() + kTimingSeconds; pairs.size() % 2 == 0 || now() < end;
       pairs.push_back(seconds)) {
    const int leader = first ^ (std::popcount(pairs.size()) & 1);
    for (const int seat : {leader, 1 - leader}) {
      if (const Status status = time_stretch(open, seat, seconds[seat]); !status.ok())
        return error_reply(status);
    }
  }
  std::ranges::sort(pairs, {}, [](const Pair& pair) { return pair[0] / pair[1]; });
  const Pair& middle = pairs[pairs.size() / 2];
  char line[64];
  std::snprintf(line, sizeof line, "ok %.5g %.5g", middle[0], middle[1]);
  return line;
}

std::string set_up(int threads, const Bytes& cap, Context& context) {
  const std::string name(cap.as<char>().data(), cap.size());
  const detail::IsaSet isas = detail::capped_hardware_isas(name.c_str());
  if (isas == 0) return "error this CPU has no instruction set named " + name;
  detail::set_usable_isas(isas);
  context.threads = threads > 0 ? threads : default_threads();
  const std::string cpu = os::cpu_name().text;
  std::string line = std::string("ok ") + instruction_set() + " " + name_of(detail::cpu_family());
  for (const int64_t number :
       {int64_t{context.threads}, os::cache_bytes(1), os::cache_bytes(2), os::memory_bytes()})
    line += " " + std::to_string(number);
  return line + " " + (cpu.empty() ? "unknown CPU" : cpu);
}

bool read_request(Request& request, Parts& parts) {
  const auto read = [](void* to, std::size_t bytes) { return std::fread(to, 1, bytes, stdin) == bytes; };
  if (!read(&request, sizeof request)) return false;
  for (int i = 0; i < request.parts; ++i) {
    int64_t size = 0;
    if (!read(&size, sizeof size) || !read(parts.emplace_back(size).data(), size)) return false;
  }
  return true;
}

void serve() {
  Context context;
  std::unique_ptr<Case> open;
  reply("ok");
  Request request = {};
  for (Parts parts; read_request(request, parts); parts = Parts()) {
    os::set_time_limit(request.seconds);
    std::string answer = "ok";
    if (request.verb != Verb::seat && request.verb != Verb::time) open.reset();
    switch (request.verb) {
      case Verb::set_up: answer = set_up(request.number, parts[0], context); break;
      case Verb::open_matmul: open = matmul_case(parts[0].as<const Matmul>()[0]); break;
      case Verb::open_moves: open = move_case(parts[0].as<const Move>(), request.number); break;
      case Verb::open_program: open = program_case(std::move(parts)); break;
      case Verb::seat: answer = seat_candidate(*open, request.number, std::move(parts)); break;
      case Verb::time: answer = time_seats(*open, request.number); break;
    }
    if (open) open->context = context;
    os::set_time_limit(0);
    reply(answer);
  }
}

}  // namespace
}  // namespace tilewright::probe

int main() { tilewright::probe::serve(); }
