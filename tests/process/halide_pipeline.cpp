// Writes an ordinary Halide pipeline, with Halide's own runtime and pool, to the object file that it is
// given.
#include <Halide.h>

int main(int, char** argv) {
  const Halide::Var x;
  Halide::Func squares;
  squares(x) = x * x;
  squares.parallel(x);
  squares.compile_to_object(argv[1], {}, "squares", Halide::Target("x86-64-linux"));
}
