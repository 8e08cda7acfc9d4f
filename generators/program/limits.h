// The limits of what the compiler reads. docs/programs.md states them; past one, a program is refused.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewright::gen {

inline constexpr std::size_t kMaxProgramBytes = std::size_t{1} << 30;
// Of an ONNX file, without its external data. It is protobuf's own limit.
inline constexpr std::size_t kMaxModelBytes = std::size_t{1} << 31;
// Its nodes, attributes, tensors and dimensions together.
inline constexpr std::size_t kMaxModelParts = 4'000'000;
inline constexpr std::int64_t kOldestOpset = 11;
// Counted after calls are inlined, and including the operations inside regions.
inline constexpr std::size_t kMaxOperations = 1'000'000;
// Of modules, regions, brackets, aliases and calls, each on its own.
inline constexpr int kMaxNesting = 64;
// Of a tensor, packed or not, and of the loops of one operation.
inline constexpr std::size_t kMaxTensorRank = 16;
// Of one tensor, so that its size in bytes fits in 64 bits.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 59;
// Operands of one linalg operation, and tensors and run-time scalars that one kernel reads.
inline constexpr std::size_t kMaxMapInputs = 32;
// Scalar operations that one element of one tensor operation depends on.
inline constexpr std::size_t kMaxBodyOperations = 1000;

}  // namespace tilewright::gen
