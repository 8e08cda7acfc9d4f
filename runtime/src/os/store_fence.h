// The CPU's rule for when other threads see a streaming store.
#pragma once

namespace tilewright::detail::os {

/// Orders this thread's streaming stores before its later stores. On x86 a release does not do that. On Arm
/// it does, so nothing is needed.
inline void fence_streaming_stores() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace tilewright::detail::os
