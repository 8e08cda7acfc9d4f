#include "case.h"

#include <cinttypes>
#include <cstdio>

#include "contract/basics.h"
#include "contract/float_bits.h"
#include "os/memory.h"

namespace tilewright::probe {

Bytes::Bytes(int64_t size) : size_(size) {
  if (size < PTRDIFF_MAX) data_.reset(static_cast<std::byte*>(detail::os::allocate_lines(size)));
  if (data_) return;
  std::printf("%serror cannot allocate %" PRId64 " bytes\n", kReplyMark, size);
  std::exit(1);
}

std::uint64_t encode(ElementType type, double value) {
  return detail::row_of(type).is_float() ? detail::encode_float(value, type) : static_cast<int64_t>(value);
}

double decode(ElementType type, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  const detail::TypeRow& row = detail::row_of(type);
  if (row.is_float()) return detail::decode_float(bits, type);
  const int unused = row.encoding == detail::Encoding::unsigned_int ? 0 : 64 - row.bits;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

}  // namespace tilewright::probe
