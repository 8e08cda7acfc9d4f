// How the executor gets a plan and its kernels out of a compiled library.
//
// The library is written by Halide alone, which can emit code and bytes but no table of addresses. So it
// exports one function, which stores the addresses that it is asked for.
#pragma once

#include <cstdint>

#include "contract/isa.h"
#include "contract/kernel.h"
#include "contract/plan.h"
#include "tilewright/version.h"

namespace tilewright::detail {

/// The parts of the runtime that a library names, so that an app links only those.
enum Part : int { kMove1, kMove2, kMove4, kMove8, kMatmul, kBlockMatmul, kPartCount };

/// What a library calls for each.
inline constexpr const char* kPartSymbols[kPartCount] = {
    "tilewright_part_move_1", "tilewright_part_move_2", "tilewright_part_move_4",
    "tilewright_part_move_8", "tilewright_part_matmul", "tilewright_part_block_matmul"};
extern "C" Address tilewright_part_move_1();
extern "C" Address tilewright_part_move_2();
extern "C" Address tilewright_part_move_4();
extern "C" Address tilewright_part_move_8();
extern "C" Address tilewright_part_matmul();
extern "C" Address tilewright_part_block_matmul();

/// The version 1.2.3 with plan format 4 is 0x01020304.
consteval std::uint32_t link_version() {
  std::uint32_t version = 0;
  std::uint32_t number = 0;
  for (const char c : TILEWRIGHT_VERSION) {
    const bool is_digit = c >= '0' && c <= '9';
    if (!is_digit) version = (version | number) << 8;
    number = is_digit ? number * 10 + (c - '0') : 0;
  }
  return version | kPlanFormat;
}

inline constexpr int32_t kAskForPlan = -1;

struct Link {
  // Every version starts with these two. The library stores its own, and goes on only if they are equal.
  std::uint32_t runtime_version = link_version();
  std::uint32_t library_version = 0;

  IsaSet isas = 0;              // the library answers for the best of these that it has, if any
  int32_t group = kAskForPlan;  // or the group of kernels to store
  int32_t cpu = 0;              // a Cpu, for a library that holds tuned plans
  int32_t unused = 0;
  Address kernels = 0;  // an array of Kernel

  Address plan = 0;
  Address constants = 0;
  Address parts[kPartCount] = {};
};

}  // namespace tilewright::detail
