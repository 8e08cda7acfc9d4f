// Links the object files of a compiled program where they lie, so that running one needs no linker on the
// machine. It takes only what `tilewright compile` writes for x86-64: position-independent code and
// constants.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tilewright::python {

/// `memory` starts on a page, and has an ELF object at each of `offsets`. Afterwards it is read-only, and its
/// code can run. Returns the address of `symbol`. Throws std::runtime_error.
void* link_in_place(std::span<char> memory, std::span<const std::int64_t> offsets, std::string_view symbol);

}  // namespace tilewright::python
