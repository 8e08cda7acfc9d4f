// Operands, and two seats for the candidates that take turns on them.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "contract/kernel.h"
#include "protocol.h"
#include "tilewright/layout.h"

namespace tilewright::probe {

/// Memory that starts on a cache line. The probe reports it and exits if there is not enough.
class Bytes {
 public:
  explicit Bytes(int64_t size = 0);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }

 private:
  std::unique_ptr<std::byte, detail::Free> data_;
  std::size_t size_;
};

using Parts = std::vector<Bytes>;

struct Candidate {
  Parts parts;
  std::vector<detail::Kernel> kernels;
};

class Case {
 public:
  virtual ~Case() = default;

  /// Makes the functions below work on that shape, from 0. False if there is no such shape.
  virtual bool turn_to(std::size_t shape) { return shape == 0; }
  /// Takes what is in `seats[seat]`, and spoils the results so that one that is not written shows.
  virtual Status prepare(int seat) = 0;
  virtual Status call(int seat) = 0;
  /// Of the last call.
  virtual Status check() = 0;

  Candidate seats[kSeats];
  Context context;
};

std::unique_ptr<Case> matmul_case(std::span<const Matmul> matmuls);
std::unique_ptr<Case> move_case(std::span<const Move> moves, int element_bytes);
std::unique_ptr<Case> program_case(Parts tensors);

/// By the logarithm of the element's size.
inline constexpr const detail::MoveTable* kMoveTables[] = {
    &detail::tilewright_move_1, &detail::tilewright_move_2, &detail::tilewright_move_4,
    &detail::tilewright_move_8};

/// Scatters the bits of an index, to make data that is the same in every run.
constexpr std::uint64_t scatter(std::uint64_t index) {
  index = (index + 1) * 0x9e3779b97f4a7c15;
  return (index ^ index >> 31) * 0xd6e8feb86659fd93;
}

/// The bits of `value` as an element of `type`, which must hold it exactly.
std::uint64_t encode(ElementType type, double value);
double decode(ElementType type, const std::byte* element);

/// Element i becomes values[pick(i)].
template <class Pick>
void fill_elements(const Bytes& bytes, ElementType type, const double (&values)[4], const Pick& pick) {
  const auto fill = [&]<class T>(std::span<T> elements) {
    T bits[4];
    for (int i = 0; i < 4; ++i) bits[i] = static_cast<T>(encode(type, values[i]));
    for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = bits[pick(i)];
  };
  if (size_of(type) == 1) fill(bytes.as<std::uint8_t>());
  if (size_of(type) == 2) fill(bytes.as<std::uint16_t>());
  if (size_of(type) == 4) fill(bytes.as<std::uint32_t>());
  if (size_of(type) == 8) fill(bytes.as<std::uint64_t>());
}

}  // namespace tilewright::probe
