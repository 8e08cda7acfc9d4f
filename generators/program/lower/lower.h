// Turns a simplified graph into steps for one machine.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "program/lower/steps.h"
#include "program/schedule/convolutions.h"

namespace tilewright::gen {

// The constants of a program, each on a cache line and held once, whichever machines use it.
class ConstantPool {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  // Returns the offset. It keeps `data`, and makes no copy.
  std::int64_t add(const Bytes& data);
  std::int64_t size() const { return size_; }
  // One after another, these are the pool: the constants, and the zeros between them.
  const std::vector<std::string_view>& pieces() const { return pieces_; }

  // What each constant or weight became when it was packed for a contraction, by shape, tiles and tiling.
  // Most machines agree, and each copy would stay in the graph.
  std::map<std::tuple<const void*, Shape, Shape, Dims, Dims>, Tensor> packed;
  TransformedWeights transformed;

 private:
  std::int64_t size_ = 0;
  std::vector<std::string_view> pieces_;
  std::vector<Bytes> owners_;
  std::unordered_map<std::string_view, std::int64_t> offsets_;
};

// Adds nodes to the graph, but leaves its results and checks as they were. `machines` has the rules of each
// one in the library, from the baseline up. A constant is packed as the last of them would have it whose
// layout these kernels can read, so that instruction sets share their copies. Throws InputError and
// ScheduleError.
LoweredProgram lower(Graph& graph, Rules& rules, std::span<Rules> machines, ConstantPool& constants);

}  // namespace tilewright::gen
