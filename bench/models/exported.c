/* Makes a compiled model into a shared library that Python can call. PROGRAM is its NAME_program. */
#include <tilewright/program.h>

int PROGRAM(void* link);

const int exported_float32 = TILEWRIGHT_F32;
const int exported_int64 = TILEWRIGHT_I64;

/* Each returns an empty string, or why the call was refused. */
static const char* message_of(tilewright_status status) {
  static tilewright_status last;
  last = status;
  return last.message;
}

const char* exported_workspace_bytes(const tilewright_view* arguments, int threads, size_t* bytes) {
  const tilewright_context context = {threads, NULL, NULL, NULL, 0};
  return message_of(tilewright_program_workspace_bytes(PROGRAM, NULL, arguments, NULL, &context, bytes));
}

const char* exported_run(const tilewright_view* arguments, const tilewright_view* results, int threads,
                         void* workspace, size_t bytes) {
  const tilewright_context context = {threads, NULL, NULL, workspace, bytes};
  return message_of(tilewright_program_run(PROGRAM, NULL, arguments, results, &context));
}
