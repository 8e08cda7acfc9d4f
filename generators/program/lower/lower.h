// Turns a simplified graph into steps for one machine.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "program/lower/steps.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {

// The constants of a program, each on a cache line and held once, whichever machines use it.
class ConstantPool {
 public:
  // Returns the offset.
  std::int64_t add(std::string_view data);
  const std::string& bytes() const { return bytes_; }

  // What each constant became when it was packed for a contraction, by tiles and tiling. Most machines agree,
  // and each copy would stay in the graph.
  std::map<std::tuple<Tensor, Shape, Dims, Dims>, Tensor> packed;

 private:
  std::string bytes_;
  std::unordered_multimap<std::size_t, std::int64_t> offsets_;  // by hash
};

// Adds nodes to the graph, but leaves its results and checks as they were. Where the kernels can read it, a
// constant is packed as `widest` would have it, so that a library holds one copy for all instruction sets.
// Throws InputError and ScheduleError.
LoweredProgram lower(Graph& graph, Rules& rules, Rules& widest, ConstantPool& constants);

}  // namespace tilewright::gen
