#include "os/shared_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace tilewright::detail::os {
namespace {

bool write_text(int file, const char* text) { return write(file, text, std::strlen(text)) > 0; }

}  // namespace

#if defined(__wasm__)

const char* shared_log_name(const char* /*variable*/) { return nullptr; }
const char* start_shared_log(const char* /*name*/, const char* /*heading*/) { return nullptr; }

#else

const char* shared_log_name(const char* variable) { return secure_getenv(variable); }

const char* start_shared_log(const char* name, const char* heading) {
  const int file = open(name, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return nullptr;
  const bool has_heading = lseek(file, 0, SEEK_END) > 0 || write_text(file, heading);
  close(file);
  return has_heading ? realpath(name, nullptr) : nullptr;
}

#endif

void append_to_shared_log(const char* path, const char* line) {
  const int saved_errno = errno;
  if (const int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC); file >= 0) {
    write_text(file, line);
    close(file);
  }
  errno = saved_errno;
}

}  // namespace tilewright::detail::os
