// libFuzzer's entry point for both readers. An input that starts as a .npy file does is read as one.
#include <cstdint>

#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(data, data + size);
  bytes.starts_with("\x93") ? tilewright::fuzz::read_npy(bytes) : tilewright::fuzz::read_program(bytes);
  return 0;
}
