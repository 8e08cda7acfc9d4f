#include "module.h"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "tilewright/c_api.h"

namespace tilewright::python {
namespace {

/// A message may hold a name from a file, and may be cut short, so it need not be valid UTF-8.
[[noreturn]] void raise(PyObject* kind, const char* message) {
  const nb::object text = nb::steal(
      PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(kind, text.ptr());
  throw nb::python_error();
}

[[noreturn]] void raise(PyObject* kind, const char* format, std::va_list arguments) {
  char message[1024];
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  raise(kind, message);
}

}  // namespace

void refuse_value(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  raise(PyExc_ValueError, format, arguments);
}

void refuse_type(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  raise(PyExc_TypeError, format, arguments);
}

void refuse(const tilewright_status& status) {
  raise(status.code == TILEWRIGHT_OUT_OF_MEMORY ? PyExc_MemoryError : PyExc_ValueError, status.message);
}

// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter shuts down is ended with
// pthread_exit. That unwinds the stack, which would abort the process at the first noexcept function. So the
// thread waits here for the process to end, as it does by itself in later versions.
void retake_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

}  // namespace tilewright::python

NB_MODULE(_native, module) {
  using namespace tilewright::python;
  if (_import_array() < 0) throw nb::python_error();
  // What a daemon thread still holds at exit is no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = TILEWRIGHT_VERSION;
  module.def("instruction_set", tilewright_instruction_set);
  define_arrays(module);
  define_threads(module);
  define_layouts(module);
  define_matrices(module);
  define_matmul(module);
  define_weights(module);
  define_programs(module);
}
