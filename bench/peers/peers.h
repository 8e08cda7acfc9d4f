// The libraries that we are measured against. Each is optional.
//
// OpenBLAS, BLIS and MKL export the same names, and libxsmm needs a BLAS, so each of them is loaded privately
// at run time. oneDNN has names of its own and is linked; TILEWRIGHT_BENCH_ONEDNN is 1 where the build found
// it.
#pragma once

#include <string>
#include <vector>

#include "harness/suite.h"

namespace tilewright::bench {

inline constexpr const char* kMissing = "missing";

/// Ours, and then the suite's peers.
std::vector<Library> libraries(const Suite& suite);

/// Libraries read their environment as they load. Unless it already says `conditions`, this sets it and
/// starts the program again.
void restart_under(const Conditions& conditions, char** argv);

/// The function of that name in a privately loaded library; null if either is missing. A relative
/// path starts from the peers' lib folder.
void* find_symbol(const char* library, const char* name);

template <class Function>
Function* find_function(const char* library, const char* name) {
  return reinterpret_cast<Function*>(find_symbol(library, name));
}

inline constexpr const char* kOpenBlas = "libopenblas.so";
inline constexpr const char* kBlis = "libblis.so";
inline constexpr const char* kMkl = "libmkl_rt.so";
inline constexpr const char* kLibxsmm = "libxsmm.so";

}  // namespace tilewright::bench
