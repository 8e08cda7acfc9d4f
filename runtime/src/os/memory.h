// Memory that starts on a cache line. Windows frees it with a function of its own.
#pragma once

#include <cstddef>

namespace tilewright::detail::os {

/// Null only if there is not enough, even for 0 bytes. `Free`, in tilewright/packed_rhs.h, gives it back.
void* allocate_lines(std::size_t bytes);

}  // namespace tilewright::detail::os
