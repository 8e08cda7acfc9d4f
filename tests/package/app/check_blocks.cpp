// Checks in a moment, even under emulation, that every kernel for block-quantized weights works on this CPU.
// The tests in tests/blocks go much further, but take minutes to build for another target.
#include <tilewright/tilewright.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

namespace tw = tilewright;
using enum tw::BlockFormat;

namespace {

// Ragged for every tile, and with several blocks of every format.
constexpr int kM = 23, kN = 87, kK = 512;

struct Case {
  tw::BlockLayout layout;
  int row_bytes;  // of the codes in a model's file
};

std::minstd_rand random_numbers(16);

/// Random bits. Any f16 among them is finite, since it lacks the top bit of its exponent.
std::vector<std::uint8_t> random_bytes(std::size_t size) {
  std::vector<std::uint8_t> bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = random_numbers() >> 8 & (i % 2 == 0 ? 0xff : 0xbf);
  return bytes;
}

tw::Result<tw::BlockRhs> random_weights(const Case& given) {
  const tw::BlockLayout& layout = given.layout;
  const std::size_t blocks = layout.block != 0 ? kN * kK / layout.block : 0;
  const auto codes = random_bytes(kN * given.row_bytes);
  const auto zeros = random_bytes(layout.has_zero_points ? blocks / (layout.format == nbits4 ? 2 : 1) : 0);
  auto scales = random_bytes(blocks * tw::size_of(layout.scale_type));
  for (std::size_t i = 0; i < blocks && layout.scale_type == tw::ElementType::f32; ++i) {
    const float scale = static_cast<float>(random_numbers() % 2001) / 1000 - 1;
    std::memcpy(&scales[i * sizeof scale], &scale, sizeof scale);
  }
  return tw::pack_blocks<q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k, nbits4, nbits8>(
      {layout, codes.data(), codes.size(), scales.data(), scales.size(), zeros.data(), zeros.size()});
}

/// Returns what is wrong, or null.
const char* fault_of(const Case& given, const std::vector<float>& lhs) {
  const auto rhs = random_weights(given);
  std::vector<float> values(kK * kN);
  if (!rhs.ok() || !tw::unpack_rhs(*rhs, tw::view(values.data(), {kK, kN})).ok())
    return "it cannot be packed";
  std::vector<double> expected(kM * kN), bound(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    for (int k = 0; k < kK; ++k) {
      const double product = static_cast<double>(lhs[i / kN * kK + k]) * values[k * kN + i % kN];
      expected[i] += product;
      bound[i] += 1e-5 * std::abs(product);
    }
  }
  for (const bool keeps_floats : {false, true}) {
    std::vector<float> tallest;
    for (const int m : {kM, 3, 1}) {
      std::vector<float> out(m * kN);
      const tw::Status status = tw::matmul(tw::view(lhs.data(), {m, kK}), *rhs, tw::view(out.data(), {m, kN}),
                                           {.keep_float_lhs = keeps_floats});
      if (!status.ok()) return "the matmul is refused";
      if (m == kM) tallest = out;
      for (int i = 0; i < m * kN; ++i) {
        if (!(std::abs(out[i] - expected[i]) <= bound[i]))
          return keeps_floats ? "a product with floats is wrong" : "a product is wrong";
        if (out[i] != tallest[i]) return "a row depends on how many others there are";
      }
    }
  }
  return nullptr;
}

}  // namespace

int main() {
  // Integers, with a 127 in every group, are quantized without error.
  std::vector<float> lhs(kM * kK);
  for (std::size_t i = 0; i < lhs.size(); ++i)
    lhs[i] = i % 16 == 5 ? 127 : static_cast<float>(random_numbers() % 255) - 127;

  std::vector<Case> cases;
  for (const auto& [format, bytes_of_256] : {std::pair{q4_0, 144},
                                             {q4_1, 160},
                                             {q5_0, 176},
                                             {q5_1, 192},
                                             {q8_0, 272},
                                             {q4_k, 144},
                                             {q5_k, 176},
                                             {q6_k, 210}})
    cases.push_back({{format, kK, kN}, kK / 256 * bytes_of_256});
  for (const auto& [format, bits] : {std::pair{nbits4, 4}, {nbits8, 8}}) {
    for (const int block : {16, 64}) {
      for (const tw::ElementType scales : {tw::ElementType::f16, tw::ElementType::f32}) {
        for (const bool has_zero_points : {false, true})
          cases.push_back({{format, kK, kN, block, scales, has_zero_points}, kK * bits / 8});
      }
    }
  }
  int failures = 0;
  for (const Case& each : cases) {
    const char* fault = fault_of(each, lhs);
    if (fault == nullptr) continue;
    const tw::BlockLayout& layout = each.layout;
    std::printf("error: %s, with block %d, %s scales and %s zero points: %s\n", name_of(layout.format),
                layout.block, name_of(layout.scale_type), layout.has_zero_points ? "its own" : "no", fault);
    ++failures;
  }
  std::printf("%s: %d failures in %zu formats\n", tw::instruction_set(), failures, cases.size());
  return failures == 0 ? 0 : 1;
}
