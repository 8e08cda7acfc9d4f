// Our own back end for kernels with streaming stores, which Halide 21 has no directive for.
//
// It lacks Halide's patterns for x86 and Arm, so it compiles only the modules that have such a store.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// What the pass stream_stores calls, with an address and a vector.
inline constexpr const char* kStreamingStore = "tilewright_streaming_store";

/// While this lives, the thread compiles with that back end if `module` needs it.
class StreamBackendScope {
 public:
  explicit StreamBackendScope(const Halide::Module& module);
  StreamBackendScope(const StreamBackendScope&) = delete;
  ~StreamBackendScope();
};

}  // namespace tilewright::gen
