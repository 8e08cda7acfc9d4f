// What is expanded from the table of element types.
#include "contract/types.h"

#include <gtest/gtest.h>

#include <string>

#include "contract/float_bits.h"
#include "matmul/reference.h"
#include "tilewright/c_api.h"

namespace tilewright::detail {
namespace {

using enum ElementType;

TEST(Types, ReleasedNumbersNamesAndSizesStay) {
  struct Released {
    ElementType type;
    int in_c;
    const char* name;
    int bytes;
  };
  const Released types[] = {{kElementType<float>, TILEWRIGHT_F32, "f32", 4},
                            {kElementType<double>, TILEWRIGHT_F64, "f64", 8},
                            {kElementType<Float16>, TILEWRIGHT_F16, "f16", 2},
                            {kElementType<BFloat16>, TILEWRIGHT_BF16, "bf16", 2},
                            {kElementType<std::int8_t>, TILEWRIGHT_I8, "i8", 1},
                            {kElementType<std::uint8_t>, TILEWRIGHT_U8, "u8", 1},
                            {kElementType<std::int16_t>, TILEWRIGHT_I16, "i16", 2},
                            {kElementType<std::int32_t>, TILEWRIGHT_I32, "i32", 4},
                            {kElementType<std::int64_t>, TILEWRIGHT_I64, "i64", 8}};
  for (const Released& released : types) {
    EXPECT_EQ(static_cast<int>(released.type), &released - types);
    EXPECT_EQ(released.in_c, &released - types);
    EXPECT_STREQ(name_of(released.type), released.name);
    EXPECT_EQ(type_named(released.name), released.type);
    EXPECT_EQ(size_of(released.type), released.bytes);
    EXPECT_EQ(row_of(released.type).bits, 8 * released.bytes);
  }
  EXPECT_EQ(type_named("f3"), std::nullopt);
  EXPECT_FALSE(is_element_type(-1) || is_element_type(std::size(kTypes)));
}

TEST(Types, MatmulTakesTheDocumentedCombinations) {
  std::string found;
  for (const TypeRow& rhs : kTypes) {
    for (const TypeRow& lhs : kTypes) {
      std::string outs;
      for (const TypeRow& out : kTypes) {
        if (multiplies(lhs.type, rhs.type, out.type)) outs += std::string(" ") + name_of(out.type);
      }
      if (!outs.empty())
        found += std::string(name_of(lhs.type)) + " x " + name_of(rhs.type) + ":" + outs + "\n";
    }
  }
  EXPECT_EQ(found,
            "f32 x f32: f32\n"
            "f64 x f64: f64\n"
            "f32 x f16: f32 f16\n"
            "f16 x f16: f32 f16\n"
            "f32 x bf16: f32 bf16\n"
            "bf16 x bf16: f32 bf16\n"
            "f32 x i8: f32 i8 u8 i32\n"
            "i8 x i8: f32 i8 u8 i32\n"
            "u8 x i8: f32 i8 u8 i32\n");
}

TEST(Types, EveryNarrowFloatConvertsBothWays) {
  for (const auto& [type, fraction] : {std::pair{f16, 10}, {bf16, 7}}) {
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
      const double value = test::decode(bits, fraction);
      ASSERT_EQ(std::isnan(decode_float(bits, type)), std::isnan(value)) << bits;
      if (std::isnan(value)) continue;
      ASSERT_EQ(decode_float(bits, type), value) << bits;
      ASSERT_EQ(encode_float(value, type), bits);
    }
  }
  EXPECT_EQ(encode_float(2049, f16), 0x6800U);  // a tie, which goes to 2048
  EXPECT_EQ(encode_float(2051, f16), 0x6802U);
  EXPECT_EQ(encode_float(65520, f16), 0x7c00U);
}

}  // namespace
}  // namespace tilewright::detail
