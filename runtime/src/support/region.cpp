#include "support/region.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>

namespace tilewright::detail {
namespace {

constexpr int64_t kMaxBytes = sizeof(void*) == 8 ? int64_t{1} << 60 : int64_t{1} << 32;

/// Decides whether step[0] * x[0] + step[1] * x[1] + ... lands in a range for some 0 <= x[i] <= most[i].
/// Two views share a byte exactly when such a sum, over both views' dimensions, bridges their addresses.
class BoundedSum {
 public:
  /// Terms of equal step merge, which is what makes blocks of one array quick to decide.
  void add(int64_t step, int64_t most) {
    if (step == 0 || most == 0) return;
    int at = 0;
    while (at < count_ && terms_[at].step > step) ++at;
    if (at < count_ && terms_[at].step == step) {
      terms_[at].most += most;
      return;
    }
    std::copy_backward(terms_ + at, terms_ + count_, terms_ + count_ + 1);
    terms_[at] = {step, most, 0, 0};
    ++count_;
  }

  /// Also true when the search gives up.
  bool may_reach(int64_t low, int64_t high) {
    int64_t reach = 0;
    int64_t divisor = 0;
    for (int i = count_; i-- > 0;) {
      terms_[i].later_reach = reach;
      terms_[i].divisor = divisor = std::gcd(divisor, terms_[i].step);
      reach += terms_[i].step * terms_[i].most;
    }
    return search(0, low, high);
  }

 private:
  struct Term {
    int64_t step;
    int64_t most;
    int64_t later_reach;  // the largest sum of the terms after this one
    int64_t divisor;      // divides every sum of this term and those after it
  };

  [[gnu::noinline]] bool search(int i, int64_t low, int64_t high) {
    if (high < 0) return false;
    if (low <= 0) return true;
    if (i == count_) return false;
    const Term& term = terms_[i];
    if (high / term.divisor * term.divisor < low) return false;
    const int64_t first = ceil_div(std::max<int64_t>(low - term.later_reach, 0), term.step);
    for (int64_t x = std::min(term.most, high / term.step); x >= first; --x) {
      if (--budget_ < 0 || search(i + 1, low - x * term.step, high - x * term.step)) return true;
    }
    return false;
  }

  Term terms_[2 * kMaxRegionRank];  // by falling step
  int count_ = 0;
  int64_t budget_ = int64_t{1} << 22;
};

/// The lowest byte of a non-empty region, and the byte after its highest.
struct Bounds {
  std::uint64_t begin;
  std::uint64_t end;
};

Bounds bounds_of(const Region& region) {
  const std::uint64_t address = reinterpret_cast<std::uintptr_t>(region.data);
  Bounds bounds{address, address + region.element_bytes};
  for (int d = 0; d < region.rank; ++d) {
    const int64_t span = (region.shape[d] - 1) * region.strides[d] * region.element_bytes;
    (span < 0 ? bounds.begin : bounds.end) += span;
  }
  return bounds;
}

bool fits_memory(const Region& region) {
  int64_t elements = 1;
  int64_t reach = 0;
  for (int d = 0; d < region.rank; ++d) {
    int64_t span = 0;
    if (__builtin_mul_overflow(elements, region.shape[d], &elements) ||
        __builtin_mul_overflow(region.shape[d] - 1, region.strides[d], &span) || span <= -kMaxBytes ||
        __builtin_add_overflow(reach, magnitude(span), &reach)) {
      return false;
    }
  }
  return elements < int64_t{1} << 60 && reach < kMaxBytes && (reach + 1) * region.element_bytes <= kMaxBytes;
}

/// Whether each dimension steps over everything that the smaller strides reach, as in nearly every view.
bool strides_nest(const Region& region) {
  for (int d = 0; d < region.rank; ++d) {
    if (region.shape[d] == 1) continue;
    int64_t reach = 0;
    for (int e = 0; e < region.rank; ++e) {
      if (e != d && region.shape[e] > 1 && magnitude(region.strides[e]) <= magnitude(region.strides[d])) {
        reach += magnitude(region.strides[e]) * (region.shape[e] - 1);
      }
    }
    if (reach >= magnitude(region.strides[d])) return false;
  }
  return true;
}

/// Whether two indices that first differ in dimension d can meet.
[[gnu::cold, gnu::noinline]] bool may_repeat_from(const Region& region, int d) {
  // The difference in d runs over 1 .. extent - 1, and each later one over -(extent - 1) .. extent - 1.
  BoundedSum sum;
  sum.add(magnitude(region.strides[d]), region.shape[d] - 2);
  int64_t goal = -magnitude(region.strides[d]);
  for (int e = d + 1; e < region.rank; ++e) {
    if (region.shape[e] == 1) continue;
    sum.add(magnitude(region.strides[e]), 2 * (region.shape[e] - 1));
    goal += magnitude(region.strides[e]) * (region.shape[e] - 1);
  }
  return sum.may_reach(goal, goal);
}

}  // namespace

ListText::ListText(const int64_t* values, int count, const char* separator) {
  text_[0] = '\0';
  std::size_t used = 0;
  for (int i = 0; i < count && used < sizeof text_; ++i) {
    used += std::snprintf(text_ + used, sizeof text_ - used, values[i] == kDynamic ? "%s?" : "%s%" PRId64,
                          i > 0 ? separator : "", values[i]);
  }
}

Status check_region(const char* operation, const Region& region) {
  const char* fault = nullptr;
  if (std::any_of(region.shape, region.shape + region.rank, [](int64_t extent) { return extent < 0; })) {
    fault = "an extent is negative";
  } else if (region.empty()) {  // NOLINT(bugprone-branch-clone): it must come before the checks of the data
    return {};
  } else if (region.data == nullptr) {
    fault = "its data is null";
  } else if ((reinterpret_cast<std::uintptr_t>(region.data) & (region.element_bytes - 1)) != 0) {
    fault = "its data is not aligned to its elements";
  } else if (!fits_memory(region)) {
    fault = "that is too large for any memory with its strides";
  } else {
    return {};
  }
  return Status::error(StatusCode::invalid_argument, "%s: %s is %s but %s", operation, region.name,
                       ListText(region).c_str(), fault);
}

Status check_distinct_elements(const char* operation, const Region& out) {
  if (out.empty() || strides_nest(out)) return {};
  for (int d = 0; d < out.rank; ++d) {
    if (out.shape[d] > 1 && may_repeat_from(out, d)) {
      return Status::error(StatusCode::overlap, "%s: %s overlaps itself: it is %s with strides %s", operation,
                           out.name, ListText(out).c_str(), ListText(out.strides, out.rank, ", ").c_str());
    }
  }
  return {};
}

Status check_disjoint(const char* operation, const Region& out, const Region& other) {
  if (out.empty() || other.empty()) return {};
  const Bounds a = bounds_of(out);
  const Bounds b = bounds_of(other);
  if (a.end <= b.begin || b.end <= a.begin) return {};

  // Count up from the lowest byte of one and down from the highest byte of the other.
  BoundedSum sum;
  for (const Region* region : {&out, &other}) {
    for (int d = 0; d < region->rank; ++d) {
      if (region->shape[d] == 1) continue;
      sum.add(magnitude(region->strides[d]) * region->element_bytes, region->shape[d] - 1);
    }
  }
  const auto gap = static_cast<int64_t>(b.end - 1 - a.begin);
  if (!sum.may_reach(gap - (out.element_bytes - 1) - (other.element_bytes - 1), gap)) return {};
  return Status::error(StatusCode::overlap, "%s: %s overlaps %s", operation, out.name, other.name);
}

}  // namespace tilewright::detail
