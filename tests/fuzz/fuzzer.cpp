// libFuzzer's entry point for all the readers. The first byte says which one an input is for.
#include <cstdint>

#include "fuzz/gguf_target.h"
#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(data, data + size);
  if (bytes.starts_with('\x93')) {
    tilewright::fuzz::read_npy(bytes);
  } else if (bytes.starts_with('\x08')) {  // the tag of a model's first field
    tilewright::fuzz::read_model(bytes);
  } else if (bytes.starts_with('G')) {
    tilewright::fuzz::read_gguf(bytes);
  } else {
    tilewright::fuzz::read_program(bytes);
  }
  return 0;
}
