// A shared library with a copy of the runtime inside it, as a Python extension or a JNI library would have.
#include "process/product.h"

extern "C" [[gnu::visibility("default")]] bool multiplies_on(int threads) {
  tilewright::test::Product product(160, 170, 180);
  return product.run({.threads = threads}).ok() && product.is_right();
}
