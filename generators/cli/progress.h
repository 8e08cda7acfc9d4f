// Shows how far a long job has come.
#pragma once

#include <fmt/format.h>

#include <cstdio>

#include "host/process.h"
#include "host/system.h"

namespace tilewright::cli {

/// A terminal gets one line that is drawn again and again, and anything else a line every few seconds. Work
/// that is over within `delay` seconds shows nothing.
class Progress {
 public:
  Progress(const char* what, double delay) : what_(what), next_(host::clock_seconds() + delay) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { std::fputs(is_terminal_ ? "\r\x1b[K" : "", stderr); }

  void operator()(std::size_t done, std::size_t all) {
    if (host::clock_seconds() < next_) return;
    next_ = host::clock_seconds() + (is_terminal_ ? 0 : 3);
    fmt::print(stderr, "{}{}: {} of {}{}", is_terminal_ ? "\r" : "", what_, done, all,
               is_terminal_ ? "" : "\n");
  }

 private:
  const char* what_;
  double next_;
  bool is_terminal_ = host::stderr_is_terminal();
};

}  // namespace tilewright::cli
