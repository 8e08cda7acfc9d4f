// What a WebAssembly module offers to loader.mjs. `tilewright compile --module` compiles this, with
// TILEWRIGHT_PROGRAM as the program's entry point. A call that can fail returns its message, or null.
#include <cstddef>
#include <cstdint>

#include "os/memory.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/program.h"

// The loader writes each view as five words.
static_assert(sizeof(void*) != 4 ||
              (sizeof(tilewright_view) == 20 && offsetof(tilewright_view, shape) == 12));

namespace {

const char* message_of(const tilewright_status& status) {
  static tilewright_status last;
  last = status;
  return last.code == TILEWRIGHT_OK ? nullptr : last.message;
}

}  // namespace

extern "C" {

int TILEWRIGHT_PROGRAM(void* link);

void* allocate(std::size_t bytes) { return tilewright::detail::os::allocate_lines(bytes); }

void release(void* memory) { tilewright::detail::Free()(memory); }

const char* result_shapes(const tilewright_view* arguments, std::int64_t* const* shapes) {
  return message_of(tilewright_program_result_shapes(TILEWRIGHT_PROGRAM, nullptr, arguments, shapes));
}

const char* run(const tilewright_view* arguments, const tilewright_view* results) {
  return message_of(tilewright_program_run(TILEWRIGHT_PROGRAM, nullptr, arguments, results, nullptr));
}
}
