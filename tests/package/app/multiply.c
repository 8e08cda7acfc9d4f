/* The least that an app can be. */
#include <stdio.h>
#include <tilewright/c_api.h>

int main(void) {
  const int64_t shape[] = {2, 2};
  const float a[] = {1, 2, 3, 4}, b[] = {5, 6, 7, 8};
  float c[4] = {0};
  const tilewright_view lhs = {a, TILEWRIGHT_F32, 2, shape, NULL}, rhs = {b, TILEWRIGHT_F32, 2, shape, NULL};
  const tilewright_view out = {c, TILEWRIGHT_F32, 2, shape, NULL};
  const tilewright_status status = tilewright_matmul_f32(&lhs, &rhs, &out, NULL, NULL);
  printf("%g %g %g %g %s\n", c[0], c[1], c[2], c[3], status.message);
  return c[0] == 19 && c[1] == 22 && c[2] == 43 && c[3] == 50 ? 0 : 1;
}
