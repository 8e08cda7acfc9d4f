// Memory between two inaccessible pages. Sanitizers cannot see inside Halide kernels, but these pages can.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>

namespace tilewright::test {

/// Which end of the elements touches its guard page.
enum class Flush { start, end };

/// Zeroed elements. Pages cost nothing until touched, so a huge sparse array is cheap.
template <class T>
class Guarded {
 public:
  explicit Guarded(std::size_t size, Flush flush = Flush::end) : size_(size) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t usable = (size * sizeof(T) + page - 1) / page * page;
    mapped_bytes_ = usable + 2 * page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    char* first = static_cast<char*>(mapping_) + page;
    if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    data_ = reinterpret_cast<T*>(flush == Flush::start ? first : first + usable - size * sizeof(T));
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapping_, mapped_bytes_); }

  T* data() const { return data_; }
  std::size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) const { return data_[index]; }

 private:
  std::size_t size_;
  std::size_t mapped_bytes_;
  void* mapping_;
  T* data_;
};

}  // namespace tilewright::test
