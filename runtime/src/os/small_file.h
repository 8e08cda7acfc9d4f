// Reads one of the files in which Linux describes a process, without allocating.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace tilewright::detail::os {

/// Leaves `text` empty if the file cannot be read.
template <std::size_t Size>
void read_small_file(const char* path, char (&text)[Size]) {
  text[0] = '\0';
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  text[std::max<ssize_t>(read(file, text, Size - 1), 0)] = '\0';
  close(file);
}

}  // namespace tilewright::detail::os
