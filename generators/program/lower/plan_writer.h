// Writes steps out as the bytes of a plan, and gives each buffer its place in memory.
#pragma once

#include <bitset>
#include <map>

#include "contract/link.h"
#include "program/lower/steps.h"

namespace tilewright::gen {

// Where a buffer starts: a Base, and an offset in bytes if that is a constant.
struct BufferPlace {
  int base;
  std::optional<std::int64_t> offset;
};
using BufferPlaces = std::map<const Buffer*, BufferPlace>;

struct WrittenPlan {
  std::string bytes;
  std::bitset<detail::kPartCount> parts;  // of the runtime, that it needs
  BufferPlaces places;
};

// The steps must have their groups of kernels, unless only the places are wanted. Throws InputError.
WrittenPlan write_plan(const LoweredProgram& program);

}  // namespace tilewright::gen
