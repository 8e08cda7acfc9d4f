// What every part of tilewright._native needs: errors, and calls that let other Python threads run.
//
// The module is private. python/tilewright has the public functions, and _native.pyi there lists these.
#pragma once

#include "numpy_api.h"
#include "tilewright/c_types.h"

namespace tilewright::python {

/// These raise ValueError and TypeError.
[[noreturn, gnu::format(printf, 1, 2)]] void refuse_value(const char* format, ...);
[[noreturn, gnu::format(printf, 1, 2)]] void refuse_type(const char* format, ...);

/// Raises MemoryError or ValueError, with the runtime's message.
[[noreturn]] void refuse(const tilewright_status& status);

inline void require(const tilewright_status& status) {
  if (status.code != TILEWRIGHT_OK) refuse(status);
}

void retake_gil(PyThreadState* state) noexcept;

/// Returns `work()`, which must neither throw nor touch a Python object.
template <class Work>
auto without_gil(const Work& work) {
  PyThreadState* state = PyEval_SaveThread();
  const auto result = work();
  retake_gil(state);
  return result;
}

void define_arrays(nb::module_& module);
void define_threads(nb::module_& module);
void define_layouts(nb::module_& module);
void define_matrices(nb::module_& module);
void define_matmul(nb::module_& module);
void define_weights(nb::module_& module);
void define_programs(nb::module_& module);

}  // namespace tilewright::python
