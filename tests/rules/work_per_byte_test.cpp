// threads.work_per_byte decides how many threads pack a rhs.
#include <gtest/gtest.h>

#include <vector>

#include "contract/matmul_table.h"
#include "tilewright/tilewright.h"

namespace tilewright::detail {
namespace {

constexpr int64_t kRows = 64;
constexpr int64_t kColumns = 1024;
constexpr int64_t kBytes = kRows * kColumns * sizeof(float);

/// With a grain of one multiply-add for each byte, so that each unit of the key is worth one thread.
int64_t tasks_to_pack(std::uint8_t work_per_byte) {
  MatmulTable table = tilewright_table_f32;
  MatmulEntry entry = *table.find(ElementType::f32);
  MatmulRule rule = entry.rules.back();
  rule.thread_grain = kBytes;
  rule.thread_work_per_byte = work_per_byte;
  entry.rules = {&rule, 1};
  table.entries = {&entry, 1};

  int64_t tasks = 0;
  const ParallelFor counting = [](void* pool, int64_t count, Task task, void* closure) {
    *static_cast<int64_t*>(pool) += count;
    for (int64_t i = 0; i < count; ++i) task(closure, i);
  };
  const std::vector<float> rhs(kRows * kColumns);
  const Result<PackedMatrix> packed = pack_rhs(table, view(rhs.data(), {kRows, kColumns}),
                                               {.threads = 64, .parallel_for = counting, .pool = &tasks});
  EXPECT_TRUE(packed.ok());
  Free()(const_cast<void*>(packed->data));
  return tasks;
}

TEST(WorkPerByte, SetsTheThreadsOfPackRhs) {
  EXPECT_EQ(tasks_to_pack(4), 4);
  EXPECT_EQ(tasks_to_pack(8), 8);
}

TEST(WorkPerByte, IsSixteenInARuleThatLacksIt) { EXPECT_EQ(tasks_to_pack(0), 16); }

}  // namespace
}  // namespace tilewright::detail
