#include "case.h"

#include <bit>
#include <cinttypes>
#include <cmath>
#include <cstdio>

#include "contract/basics.h"

namespace tilewright::probe {

Bytes::Bytes(int64_t size) : size_(size) {
  if (size < PTRDIFF_MAX) {
    data_.reset(static_cast<std::byte*>(
        std::aligned_alloc(detail::kCacheLine, detail::round_up(size + 1, detail::kCacheLine))));
  }
  if (data_) return;
  std::printf("%serror cannot allocate %" PRId64 " bytes\n", kReplyMark, size);
  std::exit(1);
}

std::uint64_t encode(ElementType type, double value) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  switch (type) {
    case ElementType::f64: return std::bit_cast<std::uint64_t>(value);
    case ElementType::f32: return single;
    case ElementType::bf16: return single >> 16;
    case ElementType::f16:
      return value == 0 ? 0 : (single >> 31 << 15) | ((single & 0x7fffffff) - (112U << 23)) >> 13;
    default: return static_cast<int64_t>(value);
  }
}

double decode(ElementType type, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  if (type == ElementType::f64) return std::bit_cast<double>(bits);
  if (type == ElementType::f32 || type == ElementType::bf16)
    return std::bit_cast<float>(static_cast<std::uint32_t>(type == ElementType::f32 ? bits : bits << 16));
  if (type == ElementType::f16) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<double>(bits & 1023);
    const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                        : exponent == 0 ? std::ldexp(fraction, -24)
                                        : std::ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 != 0 ? -size : size;
  }
  const int unused = type == ElementType::u8 ? 0 : 64 - 8 * size_of(type);
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

}  // namespace tilewright::probe
