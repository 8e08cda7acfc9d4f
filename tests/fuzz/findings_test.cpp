// Replays the fuzzer's seeds, and the inputs that it has found faults with. Then it damages a seed itself.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "files/files.h"
#include "fuzz/gguf_target.h"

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

TEST(Gguf, IsReadOrRefusedAfterAnyDamage) {
  const std::string seed = tilewright::gen::read_file("found/seed-model.gguf", SIZE_MAX);
  ASSERT_TRUE(tilewright::fuzz::read_gguf(seed));
  for (std::size_t size = 0; size < seed.size(); ++size)
    ASSERT_FALSE(tilewright::fuzz::read_gguf(seed.substr(0, size))) << size;
  // Counts, types and offsets go wrong at values like these.
  constexpr std::uint64_t kEdges[] = {0,          1,          8,          9,         32,        0xff,
                                      1ULL << 31, 1ULL << 32, 1ULL << 62, INT64_MAX, UINT64_MAX};
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 10'000; ++trial) {
    std::string bytes = seed;
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
      const std::uint64_t value = random() % 2 == 0 ? kEdges[random() % std::size(kEdges)] : random();
      const std::size_t width = std::size_t{1} << random() % 4, at = random() % bytes.size();
      bytes.replace(at, random() % 8 == 0 ? random() % 9 : width, reinterpret_cast<const char*>(&value),
                    width);
    }
    ASSERT_NO_THROW(accepted += tilewright::fuzz::read_gguf(bytes) ? 1 : 0) << trial;
  }
  EXPECT_GT(accepted, 500);
  EXPECT_LT(accepted, 9000);
}

}  // namespace
