// Memory between two inaccessible pages. Sanitizers cannot see inside Halide kernels, but these pages can.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#if defined(_WIN32)
// windows.h would define macros with everyday names, such as `near`, in every test.
extern "C" void* VirtualAlloc(void* address, std::size_t bytes, unsigned long action, unsigned long access);
extern "C" int VirtualFree(void* address, std::size_t bytes, unsigned long action);
#elif !defined(__wasm__)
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
    const std::size_t page = page_bytes();
    // qemu 7.2 faults on the lanes that an AVX2 mask leaves out, so tests/cross asks for room after the end.
    // A kernel's last step along k may be two vectors.
    const std::size_t bytes = size * sizeof(T) + (std::getenv("QEMU_RUNS_AVX2") != nullptr ? 64 : 0);
    const std::size_t usable = (bytes + page - 1) / page * page;
    mapped_bytes_ = usable + 2 * page;
    require(reserve());
    char* first = static_cast<char*>(mapping_) + page;
    require(usable == 0 || open(first, usable));
    data_ = reinterpret_cast<T*>(flush == Flush::start ? first : first + usable - bytes);
  }
  ~Guarded() { release(); }
#endif
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* data() const { return data_; }
  std::size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) const { return data_[index]; }

 private:
#if defined(_WIN32)
  static constexpr unsigned long kCommit = 0x1000, kReserve = 0x2000, kRelease = 0x8000, kNoAccess = 1,
                                 kReadWrite = 4;
  static std::size_t page_bytes() { return 4096; }
  bool reserve() { return (mapping_ = VirtualAlloc(nullptr, mapped_bytes_, kReserve, kNoAccess)) != nullptr; }
  static bool open(void* first, std::size_t bytes) {
    return VirtualAlloc(first, bytes, kCommit, kReadWrite) != nullptr;
  }
  void release() { VirtualFree(mapping_, 0, kRelease); }
#elif !defined(__wasm__)
  static std::size_t page_bytes() { return sysconf(_SC_PAGESIZE); }
  bool reserve() {
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapping_ != MAP_FAILED;
  }
  static bool open(void* first, std::size_t bytes) {
    return mprotect(first, bytes, PROT_READ | PROT_WRITE) == 0;
  }
  void release() { munmap(mapping_, mapped_bytes_); }
#endif

  static void require(bool mapped) {
    if (mapped) return;
    std::perror("cannot map guarded memory");
    std::abort();
  }

  std::size_t size_;
  std::size_t mapped_bytes_ = 0;
  void* mapping_ = nullptr;
  T* data_;
};

}  // namespace tilewright::test
