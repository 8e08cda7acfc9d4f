// The reader of weights files, on files that are spelt out here.
#include "tilewright/weights.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "support/guarded.h"
#include "tilewright/matmul.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string file_of(std::string header, const std::string& data) {
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string replaced(std::string text, std::string_view old, std::string_view replacement) {
  return text.replace(text.find(old), old.size(), replacement);
}

/// A file of format 1. It has a 2x4 matrix of 1 to 8 in tiles of 1x3, which no schedule wants, and then a
/// bias.
const std::string kHeader =
    R"({"__metadata__":{"tilewright.format":"1","tilewright.packed.w":"f32 k=2 n=4 tile_k=1 tile_n=3 order=NKkn"},)"
    R"("w":{"dtype":"U8","shape":[64],"data_offsets":[0,64]},)"
    R"("b":{"dtype":"F32","shape":[1,2],"data_offsets":[64,72]}})";
constexpr float kValues[18] = {1, 2, 3, 5, 6, 7, 4, 0, 0, 8, 0, 0, 0, 0, 0, 0, 10, 20};
const std::string kData(reinterpret_cast<const char*>(kValues), sizeof kValues);

/// A file in memory that ends within 8 bytes of a guard page.
struct Loaded {
  explicit Loaded(const std::string& bytes)
      : memory((bytes.size() + 7) / 8, test::Flush::end),
        weights(Weights::from_bytes(std::memcpy(memory.data(), bytes.data(), bytes.size()), bytes.size())) {}

  test::Guarded<std::uint64_t> memory;
  Result<Weights> weights;
};

std::string refusal_of(const std::string& bytes) {
  const Loaded loaded(bytes);
  EXPECT_EQ(loaded.weights.status().code(), StatusCode::bad_file);
  return loaded.weights.status().message();
}

TEST(Weights, ListsAndViewsTensorsInPlace) {
  const Loaded loaded(file_of(kHeader, kData));
  ASSERT_TRUE(loaded.weights.ok()) << loaded.weights.status().message();
  const Weights& weights = *loaded.weights;
  ASSERT_EQ(weights.tensor_count(), 2U);
  EXPECT_EQ(weights.tensor_name(0), "b");
  EXPECT_TRUE(weights.is_packed("w") && !weights.is_packed("b") && !weights.is_packed("c"));
  EXPECT_EQ(weights.metadata("tilewright.format"), "1");
  const auto bias = *weights.tensor<float, 2>("b");
  EXPECT_THAT(bias.shape, ElementsAre(1, 2));
  EXPECT_THAT(bias.strides, ElementsAre(2, 1));
  EXPECT_EQ(static_cast<const void*>(bias.data), &loaded.memory[loaded.memory.size() - 1]);
}

TEST(Weights, RepacksOnceForThisCpu) {
  const Loaded loaded(file_of(kHeader, kData));
  const auto rhs = loaded.weights->rhs<float>("w");
  ASSERT_TRUE(rhs.ok()) << rhs.status().message();
  EXPECT_EQ(rhs->layout(), *preferred_layout<float>(2, 4));
  EXPECT_EQ(loaded.weights->rhs<float>("w")->data(), rhs->data());
  EXPECT_EQ(loaded.weights->repacked_bytes(), *packed_bytes(rhs->layout()));
  const float lhs[] = {1, 10};
  float out[4];
  ASSERT_TRUE(matmul(view(lhs, {1, 2}), *rhs, view(out, {1, 4})).ok());
  EXPECT_THAT(out, ElementsAre(51, 62, 73, 84));
}

TEST(Weights, NamesWhatIsWrongWithARequest) {
  const Loaded loaded(file_of(kHeader, kData));
  const Weights& weights = *loaded.weights;
  EXPECT_STREQ(weights.rhs<float>("c").status().message(), "weights: c: there is no such tensor");
  EXPECT_STREQ(Weights().rhs<float>("c").status().message(), "weights: c: there is no such tensor");
  EXPECT_STREQ(weights.rhs<double>("w").status().message(), "weights: w: it is f32, not f64");
  EXPECT_THAT(weights.rhs<float>("b").status().message(), HasSubstr("b: it is not packed"));
  EXPECT_THAT((weights.tensor<std::uint8_t, 1>("w").status().message()), HasSubstr("w: it is packed"));
  EXPECT_STREQ((weights.tensor<float, 1>("b").status().message()),
               "weights: b: it is f32 of rank 2, not f32 of rank 1");
  EXPECT_THAT(Weights::open("/no/such").status().message(),
              HasSubstr("weights: /no/such: cannot read it: No such"));
  EXPECT_THAT(Weights::open("/usr").status().message(), HasSubstr("it is not a regular file"));
  EXPECT_THAT(Weights::from_bytes(kHeader.data() + 1, 9).status().message(), HasSubstr("not aligned to 8"));

  const Loaded askew(file_of(R"({"a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]},)"
                             R"("b":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}})",
                             "12345"));
  EXPECT_THAT((askew.weights->tensor<float, 1>("a").status().message()),
              HasSubstr("it is BOOL, which has no view"));
  EXPECT_THAT((askew.weights->tensor<float, 1>("b").status().message()), HasSubstr("not aligned to 4 bytes"));
}

/// A 32x3 matrix of q8_0, in one panel of 16 scales and 512 codes, and then a bias.
const std::string kBlockHeader =
    R"({"__metadata__":{"tilewright.format":"2","tilewright.packed.w":"q8_0 k=32 n=3"},)"
    R"("w":{"dtype":"U8","shape":[576],"data_offsets":[0,576]},)"
    R"("b":{"dtype":"F32","shape":[1,2],"data_offsets":[576,584]}})";

/// Every scale is 2, and every code of column j stands for j + 1.
std::string block_data() {
  std::string data(584, '\0');
  for (int column = 0; column < 3; ++column) {
    data[2 * column + 1] = 0x40;
    for (int k = 0; k < 32; ++k) data[32 + k / 4 * 64 + column * 4 + k % 4] = static_cast<char>(129 + column);
  }
  return data;
}

TEST(Weights, UsesBlocksWhereTheyLie) {
  const Loaded loaded(file_of(kBlockHeader, block_data()));
  ASSERT_TRUE(loaded.weights.ok()) << loaded.weights.status().message();
  const Weights& weights = *loaded.weights;
  EXPECT_EQ(weights.block_layout("w"), (BlockLayout{BlockFormat::q8_0, 32, 3}));
  EXPECT_FALSE(weights.block_layout("b") || weights.block_layout("c") || weights.is_packed("w"));
  EXPECT_TRUE(weights.contains("w") && weights.contains("b") && !weights.contains("c"));
  const auto rhs = weights.block_rhs<BlockFormat::q4_0, BlockFormat::q8_0>("w");
  ASSERT_TRUE(rhs.ok()) << rhs.status().message();
  EXPECT_EQ(rhs->data(), &loaded.memory[loaded.memory.size() - 584 / 8]);
  EXPECT_EQ(weights.repacked_bytes(), 0U);
  const std::vector<float> lhs(32, 127);
  float out[3];
  ASSERT_TRUE(matmul(view(lhs.data(), {1, 32}), *rhs, view(out, {1, 3})).ok());
  EXPECT_THAT(out, ElementsAre(8128, 2 * 8128, 3 * 8128));
}

TEST(Weights, NamesTheRightWayToReadATensor) {
  const Loaded blocks(file_of(kBlockHeader, block_data())), tiles(file_of(kHeader, kData));
  const char* const is_in_blocks = "weights: w: it is block-quantized as q8_0; read it as a block rhs";
  EXPECT_STREQ(blocks.weights->rhs<float>("w").status().message(), is_in_blocks);
  EXPECT_STREQ((blocks.weights->tensor<std::uint8_t, 1>("w").status().message()), is_in_blocks);
  const auto refusal = [](const Weights& weights, const char* name) -> std::string {
    return weights.block_rhs<BlockFormat::q4_0>(name).status().message();
  };
  EXPECT_THAT(refusal(*blocks.weights, "w"),
              HasSubstr("w: block_rhs: the matrix is q8_0, which is not among"));
  EXPECT_EQ(refusal(*blocks.weights, "b"),
            "weights: b: it is not block-quantized but plain F32; read it as a tensor");
  EXPECT_EQ(refusal(*tiles.weights, "w"),
            "weights: w: it is not block-quantized but packed f32; read it as a rhs");
  EXPECT_EQ(refusal(Weights(), "w"), "weights: w: there is no such tensor");
}

TEST(Weights, ChecksTheLayoutOfBlocks) {
  const auto with = [](const char* old, const char* replacement) {
    return file_of(replaced(kBlockHeader, old, replacement), block_data());
  };
  EXPECT_EQ(Loaded(with("q8_0 k=32 n=3", "nbits8 k=30 n=3 block=32 scales=f16 zero_points"))
                .weights->block_layout("w"),
            (BlockLayout{BlockFormat::nbits8, 30, 3, 32, ElementType::f16, true}));
  EXPECT_THAT(refusal_of(with(R"(:"2")", R"(:"1")")), HasSubstr("but format 1 has no blocks"));
  EXPECT_THAT(refusal_of(with("n=3", "n=17")), HasSubstr("but the tensor is not U8 of the size"));
  EXPECT_THAT(refusal_of(with("k=32", "k=31")),
              HasSubstr("tensor 'w': packed_block_bytes: the matrix is 31x3"));
  for (const char* layout : {"q8_1 k=32 n=3", "q8_0 k=32 n=3 block=32", "nbits8 k=32 n=3", "q8_0 k=32"})
    EXPECT_THAT(refusal_of(with("q8_0 k=32 n=3", layout)), HasSubstr("but that is not a layout"));
}

TEST(Weights, ReadsAnySpellingOfTheJson) {
  const Loaded loaded(
      file_of("{\r\n\t\"a\\u00e9\\u20AC\\ud83d\\ude00\\n\\/\\\"\" : { \"data_offsets\" : [ 0 , 0 ] ,"
              "\"shape\":[ 7, 0 ],\"dtype\":\"F4\"}, \"__metadata__\": null }",
              ""));
  ASSERT_TRUE(loaded.weights.ok()) << loaded.weights.status().message();
  EXPECT_EQ(loaded.weights->tensor_name(0), "a\u00e9\u20ac\U0001f600\n/\"");
  EXPECT_TRUE(Loaded(file_of("{}", "")).weights.ok());
}

TEST(Weights, RefusesEveryTruncation) {
  const std::string whole = file_of(kHeader, kData);
  for (std::size_t size = 1; size < whole.size(); ++size) {
    ASSERT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("it is truncated")) << size;
  }
}

TEST(Weights, RefusesInconsistentFilesWithTheCause) {
  const struct {
    const char *old, *replacement, *cause;
  } faults[] = {
      {R"(:"1")", R"(:"3")",
       "it is packed in format '3', but this version of tilewright reads formats 1 and 2"},
      {R"(:"1")", ":1", "expected a string at byte 45, in or after __metadata__"},
      {"tilewright.format", "other", "but it has no tilewright.format"},
      {"packed.w", "packed.v", "but it has no such tensor"},
      {"packed.w", "format", "it has the metadata key 'tilewright.format' twice"},
      {"k=2", "k=3", "but the tensor is not U8 of the size that this needs"},
      {R"("U8")", R"("I8")", "but the tensor is not U8"},
      {"k=2", "k=9999999999999999999", "but that is not a layout"},
      {"f32 ", "f33 ", "but that is not a layout"},
      {"tile_n=3", "tile_n=0", "a tile's sides are 1 to 65536"},
      {"NKkn", "NNkn", "the order must be"},
      {R"("b":)", R"("w":)", "it has the tensor 'w' twice"},
      {R"("b":)", R"("\ud83d":)", "expected a surrogate pair"},
      {"[1,2]", "[1,3]", "tensor 'b' is F32 of shape [1, 3], which does not match its 8 bytes"},
      {"[1,2]", "[2,4611686018427387905]", "which does not match its 8 bytes"},
      {"[1,2]", "[-1,-2]", "expected a whole number"},
      {"[64,72]", "[60,68]", "tensor 'b' starts at 60, but those before it end at 64"},
      {"[64,72]", "[72,64]", "which does not match its -8 bytes"},
      {R"("F32")", R"("F33")", "expected a known dtype"},
      {R"("shape":[1,2],)", "", "expected a dtype, a shape and data_offsets"},
      {"72]}}", "72]}}}", "expected the end"},
  };
  for (const auto& [old, replacement, cause] : faults) {
    EXPECT_THAT(refusal_of(file_of(replaced(kHeader, old, replacement), kData)), HasSubstr(cause));
  }
  EXPECT_THAT(refusal_of(file_of(kHeader, kData + "\n")), HasSubstr("it has bytes to spare"));
  EXPECT_THAT(refusal_of("version 1\noid sha256"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(refusal_of("PK\3\4 and more"), HasSubstr("ZIP archive"));
}

TEST(Weights, DamageNeverLeadsOutsideTheFile) {
  std::mt19937 random(1);
  int opened = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string header = kHeader;
    for (unsigned edit = 0; edit <= random() % 2; ++edit) {
      constexpr std::string_view kAlphabet = "0123456789\"\\u,:[]{} -";
      header.replace(random() % header.size(), random() % 2, random() % 3,
                     kAlphabet[random() % kAlphabet.size()]);
    }
    const Loaded loaded(file_of(header, kData));
    if (!loaded.weights.ok()) continue;
    ++opened;
    const auto rhs = loaded.weights->rhs<float>("w");
    ASSERT_EQ(rhs.ok(), loaded.weights->is_packed("w")) << header;
    if (const auto bias = loaded.weights->tensor<float, 2>("b"); bias.ok()) {
      ASSERT_EQ(bias->data[bias->shape[0] * bias->shape[1] - 1], 20) << header;
    }
  }
  EXPECT_GT(opened, 100);
}

}  // namespace
}  // namespace tilewright
