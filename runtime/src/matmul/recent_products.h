// Remembers the kernel calls of the last few small products. An app multiplies the same few shapes again and
// again, and checking and planning one takes longer than a product of 16 x 16 x 16 does.
//
// All threads share one table, in which a shape has one place. A reader takes no lock and writes nothing: it
// copies what it needs, and then sees by the place's version whether a writer came between. Nobody ever
// waits.
#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "matmul/kernel_calls.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

class RecentProducts {
 public:
  using Word = std::uint64_t;

  /// All that a plan depends on, which is everything about a call but its addresses.
  template <class Rhs>
  struct Key {
    const MatmulTable& table;
    const AnyView& lhs;
    const Rhs& rhs;
    const AnyView& out;
    bool accumulate;
  };

  struct Plan {
    /// From the first element of the lhs, the rhs and out to the end of the last.
    std::array<Word, 3> bytes;
    KernelCalls calls;
  };

  template <class Rhs>
  [[gnu::always_inline]] bool find(const Key<Rhs>& key, Plan& plan) const {
    const Place& place = places_[number_of(key)];
    const unsigned version = place.version.load(std::memory_order_acquire);
    const std::atomic<Word>* word = place.key;
    if (!all_words(key, [&](Word wanted) { return (word++)->load(std::memory_order_acquire) == wanted; }))
        [[unlikely]]
      return false;
    // Even a count that a writer has just changed is one that fits.
    const std::size_t count = place.plan_words.load(std::memory_order_acquire);
    const auto copy = [&](std::size_t first, std::size_t size) {
#pragma GCC unroll 16
      for (std::size_t i = first; i < first + size; ++i) {
        const Word value = place.plan[i].load(std::memory_order_acquire);
        std::memcpy(reinterpret_cast<std::byte*>(&plan) + i * sizeof value, &value, sizeof value);
      }
    };
    copy(0, kLeastPlanWords);
    for (std::size_t i = kLeastPlanWords; i < count; i += kCallWords) copy(i, kCallWords);
    return version % 2 == 0 && place.version.load(std::memory_order_relaxed) == version;
  }

  /// Whether a product that was not found should take over its place. Two that share one would otherwise
  /// spend their time replacing each other.
  template <class Rhs>
  bool wants(const Key<Rhs>& key) {
    std::atomic<unsigned>& misses = places_[number_of(key)].misses;
    const unsigned before = misses.load(std::memory_order_relaxed);
    misses.store(before + 1, std::memory_order_relaxed);
    return before % kMissesToReplace == 0;
  }

  template <class Rhs>
  void keep(const Key<Rhs>& key, const Plan& plan) {
    Word words[kKeyWords];
    Word* next = words;
    all_words(key, [&](Word word) { return *next++ = word, true; });
    write(places_[number_of(key)], words, plan);
  }

  /// For the tuner, which changes the rules of a table.
  void forget();

 private:
  static constexpr int kPlaceBits = 5;
  static constexpr unsigned kMissesToReplace = 16;
  static constexpr std::size_t kKeyWords = 20;
  static constexpr std::size_t kPlanWords = sizeof(Plan) / sizeof(Word);
  static constexpr std::size_t kCallWords = KernelCalls::kCallBytes / sizeof(Word);
  static constexpr std::size_t kLeastPlanWords = kPlanWords - (KernelCalls::kMostCalls - 1) * kCallWords;

  struct alignas(kCacheLine) Place {
    std::atomic<unsigned> version{0};  // odd during a write
    std::atomic<unsigned> plan_words{0};
    std::atomic<Word> key[kKeyWords] = {};
    std::atomic<Word> plan[kPlanWords] = {};
    alignas(kCacheLine) std::atomic<unsigned> misses{0};
  };

  static void write(Place& place, std::span<const Word, kKeyWords> key, const Plan& plan);

  static Word pair(auto low, auto high) {
    return static_cast<std::uint32_t>(low) | Word{static_cast<std::uint32_t>(high)} << 32;
  }

  [[gnu::always_inline]] static bool all_words(const AnyView& view, const auto& holds) {
    return holds(view.shape[1]) && holds(view.shape[2]) && holds(view.strides[1]) && holds(view.strides[2]) &&
           holds(view.shape[0]) && holds(pair(view.type, view.rank));
  }
  /// No view that is kept has a first dimension of 0.
  [[gnu::always_inline]] static bool all_words(const PackedMatrix& packed, const auto& holds) {
    const PackedLayout& layout = packed.layout;
    std::uint32_t order = 0;
    std::memcpy(&order, layout.order, sizeof order);
    return holds(layout.k) && holds(layout.n) && holds(layout.tile_k) && holds(layout.tile_n) && holds(0) &&
           holds(pair(layout.type, order));
  }
  template <class Rhs>
  [[gnu::always_inline]] static bool all_words(const Key<Rhs>& key, const auto& holds) {
    return all_words(key.out, holds) && all_words(key.lhs, holds) && all_words(key.rhs, holds) &&
           holds(address_of(&key.table)) && holds(pair(usable_isas(), key.accumulate));
  }

  template <class Rhs>
  [[gnu::always_inline]] static std::size_t number_of(const Key<Rhs>& key) {
    const auto word = [](int64_t number) { return static_cast<Word>(number); };
    const Word mixed = (word(key.out.shape[1]) << 36) + (word(key.out.shape[2]) << 24) +
                       (word(key.lhs.shape[2]) << 12) + word(key.lhs.strides[2]) + address_of(&key.table) +
                       Word{key.accumulate};
    return static_cast<std::size_t>(mixed * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits));
  }

  Place places_[1 << kPlaceBits];
};

extern RecentProducts recent_products;

}  // namespace tilewright::detail
