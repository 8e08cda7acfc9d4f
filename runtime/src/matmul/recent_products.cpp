#include "matmul/recent_products.h"

namespace tilewright::detail {

constinit RecentProducts recent_products;

void RecentProducts::write(Place& place, std::span<const Word, kKeyWords> key, const Plan& plan) {
  unsigned version = place.version.load(std::memory_order_relaxed);
  if (version % 2 != 0 ||
      !place.version.compare_exchange_strong(version, version + 1, std::memory_order_acquire))
    return;
  const std::size_t count = (offsetof(Plan, calls) + plan.calls.used_bytes()) / sizeof(Word);
  place.plan_words.store(static_cast<unsigned>(count), std::memory_order_release);
  for (std::size_t i = 0; i < kKeyWords; ++i) place.key[i].store(key[i], std::memory_order_release);
  const auto words = std::bit_cast<std::array<Word, kPlanWords>>(plan);
  for (std::size_t i = 0; i < count; ++i) place.plan[i].store(words[i], std::memory_order_release);
  place.version.store(version + 2, std::memory_order_release);
}

void RecentProducts::forget() {
  constexpr Word kNoProduct[kKeyWords] = {};
  for (Place& place : places_) {
    write(place, kNoProduct, {});
    place.misses.store(0, std::memory_order_relaxed);
  }
}

}  // namespace tilewright::detail
