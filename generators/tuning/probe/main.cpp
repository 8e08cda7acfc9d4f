// The probe's loop: it answers the requests of protocol.h until its input ends.
#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>

#include "case.h"
#include "contract/basics.h"
#include "contract/caches.h"
#include "contract/cpu_family.h"
#include "contract/isa.h"
#include "os/machine.h"
#include "os/process.h"
#include "timing.h"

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

std::string word_of(double number) {
  char word[32];
  std::snprintf(word, sizeof word, " %.5g", number);
  return word;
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
  // Every shape runs even after a wrong result, which may be a stand-in's, so that all of those are found.
  Status status;
  for (std::size_t shape = 0; open.turn_to(shape); ++shape) {
    Status ran = open.prepare(seat);
    if (ran.ok()) ran = open.call(seat);
    if (status.ok()) status = ran.ok() ? open.check() : ran;
  }
  std::string needed;
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (was_called[std::min<std::size_t>(i, kStandIns - 1)]) needed += " " + std::to_string(missing[i]);
  }
  if (!needed.empty()) return "need" + needed;
  return status.ok() ? "ok" : error_reply(status);
}

std::string time_seats(Case& open, int first) {
  std::vector<Pair> pairs;
  if (const Status status = time_shapes(open, first, pairs); !status.ok()) return error_reply(status);
  std::string line = "ok";
  for (const Pair& pair : pairs) line += word_of(pair[0]) + word_of(pair[1]);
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
  for (const int64_t number : {int64_t{context.threads}, int64_t{detail::cpu_caches().l1},
                               int64_t{detail::cpu_caches().l2}, os::memory_bytes()})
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
    if (request.verb < Verb::seat) open.reset();
    switch (request.verb) {
      case Verb::set_up: answer = set_up(request.number, parts[0], context); break;
      case Verb::open_matmul: open = matmul_case(parts[0].as<const Matmul>()); break;
      case Verb::open_moves: open = move_case(parts[0].as<const Move>(), request.number); break;
      case Verb::open_program: open = program_case(std::move(parts)); break;
      case Verb::seat: answer = seat_candidate(*open, request.number, std::move(parts)); break;
      case Verb::time: answer = time_seats(*open, request.number); break;
      case Verb::cpu_share: answer += word_of(least_cpu_share(context)); break;
    }
    if (open) open->context = context;
    os::set_time_limit(0);
    reply(answer);
  }
}

}  // namespace
}  // namespace tilewright::probe

int main() { tilewright::probe::serve(); }
