// Which of the runtime's layers for an operating system this build has. Each file of a layer is empty in the
// others, so every target has the same list of sources.
#pragma once

/// macOS gets the plain POSIX layer. TILEWRIGHT_PLAIN_POSIX gives it to Linux too, where it can be tested.
#if defined(_WIN32)
#define TILEWRIGHT_WINDOWS_LAYER 1
#elif defined(__linux__) && !defined(TILEWRIGHT_PLAIN_POSIX)
#define TILEWRIGHT_LINUX_LAYER 1
#elif !defined(__wasm__)
#define TILEWRIGHT_POSIX_LAYER 1
#endif
