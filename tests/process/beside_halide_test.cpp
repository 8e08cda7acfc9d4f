// That this program links is most of the test.
#include <HalideRuntime.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "first_program.h"
#include "second_program.h"
#include "tilewright/matmul.h"

extern "C" int squares(halide_buffer_t* out);

namespace tilewright::test {
namespace {

using testing::ElementsAre;

TEST(Process, CompiledProgramsAndTheStockLibraryRunBesideAHalidePipeline) {
  int numbers[4] = {};
  halide_dimension_t extent(0, 4, 1);
  halide_buffer_t buffer = {};
  buffer.host = reinterpret_cast<std::uint8_t*>(numbers);
  buffer.type = halide_type_of<int>();
  buffer.dimensions = 1;
  buffer.dim = &extent;
  ASSERT_EQ(squares(&buffer), 0);
  EXPECT_THAT(numbers, ElementsAre(0, 1, 4, 9));

  const float x[] = {1, 1, 1, 0};
  float x2[4], x4[4], x5[4];
  ASSERT_EQ(first_program_square(x, x2, nullptr).code, TILEWRIGHT_OK);
  ASSERT_EQ(second_program_square(x2, x4, nullptr).code, TILEWRIGHT_OK);
  ASSERT_TRUE(matmul(view(x4, {2, 2}), view(x, {2, 2}), view(x5, {2, 2})).ok());
  EXPECT_THAT(x5, ElementsAre(8, 5, 5, 3));
}

}  // namespace
}  // namespace tilewright::test
