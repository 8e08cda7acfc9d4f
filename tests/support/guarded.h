// Memory between two inaccessible pages. Sanitizers cannot see inside Halide kernels, but these pages can.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#if !defined(__wasm__)
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace tilewright::test {

/// Which end of the elements touches its guard page.
enum class Flush { start, end };

/// Zeroed elements. Pages cost nothing until touched, so a huge sparse array is cheap.
template <class T>
class Guarded {
 public:
#if defined(__wasm__)
  /// WebAssembly cannot protect pages.
  explicit Guarded(std::size_t size, Flush = Flush::end)
      : size_(size), mapping_(std::calloc(size + 1, sizeof(T))), data_(static_cast<T*>(mapping_)) {
    require(mapping_ != nullptr);
  }
  ~Guarded() { std::free(mapping_); }
#else
  explicit Guarded(std::size_t size, Flush flush = Flush::end) : size_(size) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t usable = (size * sizeof(T) + page - 1) / page * page;
    mapped_bytes_ = usable + 2 * page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(mapping_ != MAP_FAILED);
    char* first = static_cast<char*>(mapping_) + page;
    require(usable == 0 || mprotect(first, usable, PROT_READ | PROT_WRITE) == 0);
    data_ = reinterpret_cast<T*>(flush == Flush::start ? first : first + usable - size * sizeof(T));
  }
  ~Guarded() { munmap(mapping_, mapped_bytes_); }
#endif
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* data() const { return data_; }
  std::size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) const { return data_[index]; }

 private:
  static void require(bool mapped) {
    if (mapped) return;
    std::perror("cannot map guarded memory");
    std::abort();
  }

  std::size_t size_;
  std::size_t mapped_bytes_ = 0;
  void* mapping_;
  T* data_;
};

}  // namespace tilewright::test
