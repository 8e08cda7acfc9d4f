// Prints the lines of the tuned rules that the library holds for several types.
#include <tilewright/tilewright.h>

#include <cstdio>

static void print(const char* name, std::span<const tilewright_rule> rules) {
  std::printf("%s:", name);
  for (const tilewright_rule& rule : rules) std::printf(" %d", rule.line);
  std::puts("");
}

int main() {
  print("f32", tilewright::tuned_matmul_rules<float>());
  print("f64", tilewright::tuned_matmul_rules<double>());
  print("i8", tilewright::tuned_matmul_rules<std::int8_t>());
  print("q4_0", tilewright::tuned_matmul_rules<tilewright::BlockFormat::q4_0>());
  print("x32", tilewright::tuned_walk_rules<float>());
  print("x64", tilewright::tuned_walk_rules<double>());
}
