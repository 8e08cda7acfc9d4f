// How the runtime calls a Halide kernel: with the address of one plain struct.
//
// Each kind of kernel declares its struct once, and the generator binds the kernel's inputs to the offsets of
// its fields. The structs hold only Address and fixed-width scalars, so that those offsets are the same on
// the build machine and on every target. Kernels index with 32 bits: a caller keeps every offset from an
// Address, in elements, within kMaxKernelOffset, and splits whatever is larger.
#pragma once

#include <cstdint>

namespace tilewright::detail {

/// A pointer, widened to 64 bits.
using Address = std::uint64_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

template <class T = void>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(static_cast<std::uintptr_t>(address));
}

/// Kernels cannot fail, and return 0.
using Kernel = int (*)(const void* arguments);

/// What a kernel for Windows calls before it uses more than a page of stack.
inline constexpr const char* kStackProbeSymbol = "tilewright_probe_stack";

inline constexpr std::int64_t kMaxKernelOffset = (std::int64_t{1} << 31) - 1;

}  // namespace tilewright::detail
