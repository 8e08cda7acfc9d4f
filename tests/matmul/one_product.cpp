// Runs one f32 matmul for cachegrind_test.py: one_product library|program|nothing M N K
#include <cstdlib>
#include <string_view>
#include <vector>

#include "any_size.h"
#include "tilewright/matmul.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::string_view way = argv[1];
  const auto size = [&](int place) { return std::int64_t{std::strtol(argv[place], nullptr, 10)}; };
  const std::int64_t m = size(2), n = size(3), k = size(4);
  const std::vector<float> lhs(m * k), rhs(k * n);
  std::vector<float> out(m * n);
  if (way == "nothing") return 0;
  if (way == "library") {
    using tilewright::view;
    return matmul(view(lhs.data(), {m, k}), view(rhs.data(), {k, n}), view(out.data(), {m, n})).ok() ? 0 : 1;
  }
  const std::int64_t shapes[][2] = {{m, k}, {k, n}, {m, n}};
  return any_size_product(lhs.data(), shapes[0], rhs.data(), shapes[1], out.data(), shapes[2], out.data(),
                          shapes[2], nullptr)
      .code;
}
