// A shape gets a row at its first call, whenever its calls double, and at exit. Each row counts the calls
// since the one before. So the file stays short, many processes may share it, and one that is killed has told
// of every shape and at least half of the calls. The log of rules gets only the row of the first call.
#include "blas/shape_log.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "os/process.h"
#include "os/shared_log.h"
#include "tilewright/shape_observer.h"

namespace tilewright::blas {
namespace {

namespace os = detail::os;

/// Slots are claimed without a lock, which a fork could leave held.
struct Slot {
  std::atomic<std::uint64_t> hash;
  std::atomic<std::uint64_t> calls;
  tilewright_matmul_shape shape;
};

/// A shape that finds no slot gets a row for each call.
constexpr std::uint64_t kSlots = 1 << 14;
constexpr std::uint64_t kMostProbes = 64;

Slot* slots = nullptr;
const char* shapes_path = nullptr;
const char* rules_path = nullptr;
long owner = 0;

void append_row(const tilewright_matmul_shape& shape, std::uint64_t calls) {
  if (shapes_path == nullptr) return;
  char row[256];  // seven numbers of at most 20 digits, and three short words
  std::snprintf(row, sizeof row,
                "%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%s,%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRIu64
                "\n",
                shape.m, shape.n, shape.k, shape.rhs_type, shape.lhs, shape.rhs, shape.lhs_stride,
                shape.rhs_stride, shape.out_stride, calls);
  os::append_to_shared_log(shapes_path, row);
}

void append_rule(const tilewright_matmul_shape& shape) {
  if (rules_path == nullptr) return;
  char file[512] = {};  // a name of at most 255 bytes, with its quotes doubled
  char* to = file;
  for (const char* from = shape.rule->file; *from != '\0' && to < file + sizeof file - 2; ++from) {
    if (*from == '"') *to++ = '"';
    *to++ = *from;
  }
  char row[sizeof file + 128];
  std::snprintf(row, sizeof row, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%s,%s,\"%s\",%d,%s\n", shape.m,
                shape.n, shape.k, shape.rhs_type, shape.lhs, shape.rhs, file, shape.rule->line,
                shape.rule->is_tuned ? "yes" : "no");
  os::append_to_shared_log(rules_path, row);
}

std::uint64_t hash_of(const tilewright_matmul_shape& shape) {
  const std::int64_t words = shape.rhs_type[1] << 16 | shape.lhs[0] << 8 | shape.rhs[0];
  std::uint64_t hash = 0;
  for (const std::int64_t part :
       {shape.m, shape.n, shape.k, shape.lhs_stride, shape.rhs_stride, shape.out_stride, words}) {
    hash = (hash ^ static_cast<std::uint64_t>(part)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash | std::uint64_t{1} << 63;
}

void count_call(void* /*user*/, const tilewright_matmul_shape* shape) {
  const std::uint64_t hash = hash_of(*shape);
  for (std::uint64_t probe = 0; probe < kMostProbes; ++probe) {
    Slot& slot = slots[(hash + probe) % kSlots];
    std::uint64_t held = 0;
    if (slot.hash.compare_exchange_strong(held, hash)) {
      slot.shape = *shape;
      append_rule(*shape);
    } else if (held != hash) {
      continue;
    }
    const std::uint64_t calls = ++slot.calls;
    if (std::has_single_bit(calls)) append_row(*shape, calls - calls / 2);
    return;
  }
  append_row(*shape, 1);
  append_rule(*shape);
}

/// A forked child would tell of its parent's calls again.
[[gnu::destructor]] void finish_shape_log() {
  if (slots == nullptr || os::process_id() != owner) return;
  for (const Slot* slot = slots; slot != slots + kSlots; ++slot) {
    const std::uint64_t untold = slot->calls - std::bit_floor(slot->calls.load());
    if (untold != 0) append_row(slot->shape, untold);
  }
}

/// The path of the log that `variable` names, or null.
const char* start_log(const char* variable, const char* heading) {
  const char* name = os::shared_log_name(variable);
  if (name == nullptr || *name == '\0') return nullptr;
  const char* path = os::start_shared_log(name, heading);
  if (path != nullptr && slots == nullptr) slots = static_cast<Slot*>(std::calloc(kSlots, sizeof(Slot)));
  if (path != nullptr && slots != nullptr) return path;
  std::fprintf(stderr, "tilewright: cannot write %s, %s: %s\n", variable, name, std::strerror(errno));
  return nullptr;
}

}  // namespace

void start_shape_log() {
  shapes_path =
      start_log("TILEWRIGHT_SHAPE_LOG", "m,n,k,types,lhs,rhs,lhs_stride,rhs_stride,out_stride,count\n");
  rules_path = start_log("TILEWRIGHT_RULE_LOG", "m,n,k,types,lhs,rhs,file,line,tuned\n");
  if (slots == nullptr) return;
  static constexpr tilewright_shape_observer kObserver = {count_call, nullptr};
  owner = os::process_id();
  tilewright_observe_shapes(&kObserver);
}

}  // namespace tilewright::blas
