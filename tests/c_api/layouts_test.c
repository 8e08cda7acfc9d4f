/* The layout functions, called from C. */
#include "c_api/check.h"

static void packs_and_unpacks(void) {
  const float source[] = {1, 2, 3, 4, 5, 6};
  const tilewright_tiling tiling = {1, INTS(1), INTS(2), INTS(1, 0)};
  int64_t shape[3];
  bool needs_padding = false;
  CHECK_OK(tilewright_packed_shape(2, INTS(2, 3), &tiling, shape, &needs_padding));
  CHECK_ARRAY(int64_t, shape, 2, 2, 2);
  CHECK(needs_padding);

  float packed[8], back[6];
  const tilewright_view packed_view = {packed, TILEWRIGHT_F32, 3, shape, NULL};
  CHECK_OK(tilewright_pack_x32(&DENSE(source, F32, 2, 3), &packed_view, &tiling, &(float){9}, NULL));
  CHECK_ARRAY(float, packed, 1, 2, 4, 5, 3, 9, 6, 9);
  const tilewright_view by_columns = {back, TILEWRIGHT_F32, 2, INTS(2, 3), INTS(1, 2)};
  CHECK_OK(tilewright_unpack_x32(&packed_view, &by_columns, &tiling, NULL));
  CHECK_ARRAY(float, back, 1, 4, 2, 5, 3, 6);
}

static void takes_every_element_size(void) {
  int8_t bytes[4];
  CHECK_OK(tilewright_pad_x8(&DENSE(&(int8_t){5}, I8, 1), &DENSE(bytes, I8, 4), INTS(2), INTS(1),
                             &(int8_t){-1}, NULL));
  CHECK_ARRAY(int8_t, bytes, -1, -1, 5, -1);
  const int16_t source[] = {1, 2, 3, 4, 5, 6};
  int16_t shorts[6];
  CHECK_OK(tilewright_transpose_x16(&DENSE(source, I16, 2, 3), &DENSE(shorts, I16, 3, 2), INTS(1, 0), NULL));
  CHECK_ARRAY(int16_t, shorts, 1, 4, 2, 5, 3, 6);
  double doubles[3];
  CHECK_OK(tilewright_fill_x64(&DENSE(doubles, F64, 3), &(double){0.1}, NULL));
  CHECK_ARRAY(double, doubles, 0.1, 0.1, 0.1);
}

static void converts_as_it_packs(void) {
  const float source[] = {1, -2, 1.00390625F};
  const tilewright_tiling pairs = {1, INTS(0), INTS(2), NULL};
  uint16_t brain[4], half[4];
  CHECK_OK(tilewright_convert_and_pack(&DENSE(source, F32, 3), &DENSE(brain, BF16, 2, 2), &pairs,
                                       &(uint16_t){0x4040}, NULL));
  CHECK_ARRAY(uint16_t, brain, 0x3f80, 0xc000, 0x3f80, 0x4040);
  CHECK_OK(tilewright_convert_and_pack(&DENSE(brain, BF16, 4), &DENSE(half, F16, 2, 2), &pairs, NULL, NULL));
  CHECK_ARRAY(uint16_t, half, 0x3c00, 0xc000, 0x3c00, 0x4200);
  float back[4];
  CHECK_OK(tilewright_convert_and_pack(&DENSE(half, F16, 4), &DENSE(back, F32, 2, 2), &pairs, NULL, NULL));
  CHECK_ARRAY(float, back, 1, -2, 1, 3);
  CHECK_INVALID(
      tilewright_convert_and_pack(&DENSE(half, I16, 4), &DENSE(back, F32, 2, 2), &pairs, NULL, NULL),
      "pack: source is i16 but only f32, f16 and bf16 are converted");
  CHECK_INVALID(tilewright_convert_and_pack(&DENSE(half, F16, 4), NULL, &pairs, NULL, NULL),
                "pack: out is null");
}

static void count_tasks(void* pool, int64_t count, void (*task)(void*, int64_t), void* closure) {
  *(int64_t*)pool = count;
  for (int64_t i = 0; i < count; ++i) task(closure, i);
}

static void store_index(void* array, int64_t index) { ((int64_t*)array)[index] = index; }

static void uses_the_callers_threads(void) {
  static int32_t large[1 << 21];
  int64_t tasks = 0;
  const tilewright_context context = {.threads = 3, .parallel_for = count_tasks, .pool = &tasks};
  CHECK_OK(tilewright_fill_x32(&DENSE(large, I32, 1 << 21), &(int32_t){7}, &context));
  CHECK(tasks == 3 && large[0] == 7 && large[(1 << 21) - 1] == 7);
  int64_t indices[2] = {-1, -1};
  CHECK_OK(tilewright_parallel_for(2, store_index, indices, &context));
  CHECK(tasks == 2 && indices[0] == 0 && indices[1] == 1);
  CHECK(tilewright_default_threads() >= 1 && strlen(tilewright_instruction_set()) > 0);
}

static void refuses_what_cpp_would_not_compile(void) {
  const float one = 1;
  float out[2] = {0};
  const tilewright_view source = DENSE(&one, F32, 1), view = DENSE(out, F32, 1, 2);
  CHECK_INVALID(tilewright_fill_x32(NULL, &one, NULL), "fill: out is null");
  CHECK_INVALID(tilewright_fill_x32(&view, NULL, NULL), "fill: the pointer to the value is null");
  CHECK_INVALID(tilewright_fill_x16(&view, &one, NULL),
                "fill: out is f32 but this entry point is for 16-bit elements");
  CHECK_INVALID(tilewright_fill_x32(&(tilewright_view){.type = 9}, &one, NULL),
                "fill: out has the unknown type 9");
  CHECK_INVALID(tilewright_fill_x32(&(tilewright_view){.rank = 17}, &one, NULL),
                "fill: out has rank 17 but must have at most 16");
  CHECK_INVALID(tilewright_fill_x32(&(tilewright_view){.rank = 1}, &one, NULL),
                "fill: the shape of out is null");
  CHECK_INVALID(tilewright_transpose_x32(&source, &DENSE(out, I32, 1), INTS(0), NULL),
                "transpose: source is f32 but out is i32");
  CHECK_INVALID(tilewright_pack_x32(&source, &view, NULL, &one, NULL), "pack: tiling is null");
  CHECK_INVALID(tilewright_pack_x32(&source, &view, &(tilewright_tiling){.tile_count = 1}, &one, NULL),
                "pack: inner_tiles is null");
  CHECK_INVALID(tilewright_unpack_x32(&source, &view, &(tilewright_tiling){.tile_count = -1}, NULL),
                "unpack: tile_count is -1 but must be from 0 to the rank");
  CHECK_INVALID(tilewright_pad_x32(&source, &DENSE(out, F32, 2), NULL, INTS(1), &one, NULL),
                "pad: low = [] does not have one amount for each dimension of the shape 1");
  CHECK_STATUS(tilewright_transpose_x32(&view, &view, INTS(0, 1), NULL), TILEWRIGHT_OVERLAP,
               "transpose: out overlaps source");
  CHECK_ARRAY(float, out, 0, 0);
}

int main(void) {
  packs_and_unpacks();
  takes_every_element_size();
  converts_as_it_packs();
  uses_the_callers_threads();
  refuses_what_cpp_would_not_compile();
  return 0;
}
