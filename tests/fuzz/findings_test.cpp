// Replays the fuzzer's seeds, and the inputs that it has found faults with.
#include <gtest/gtest.h>

#include <filesystem>

#include "files/files.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace {

TEST(Findings, AreReadOrRefused) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("found")) {
    const std::string bytes = tilewright::gen::read_file(entry.path(), SIZE_MAX);
    EXPECT_NO_THROW(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()))
        << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
