// Our own back end for kernels with streaming stores, which Halide 21 has no directive for.
//
// It lacks Halide's patterns for x86 and Arm, so it compiles only the modules that have such a store.
#pragma once

namespace tilewright::gen {

/// What the pass stream_stores calls, with an address and a vector. A program that uses the name links this
/// back end.
extern const char* const kStreamingStore;

}  // namespace tilewright::gen
