// Packing and quantizing, for parts in an array of any type. So the C interface need not copy its own.
#pragma once

#include <cstddef>
#include <span>

#include "tilewright/pack_blocks.h"

namespace tilewright::detail {

template <class Part>
PartList<Part> list_of(std::span<const Part> parts) {
  return {parts.data(), parts.size(),
          [](const void* array, std::size_t index) { return static_cast<const Part*>(array)[index]; }};
}

/// Refuses a list that is empty or null.
Status check_parts(const char* operation, const void* array, std::size_t size);

Result<BlockMatrix> pack_parts(const BlockPacker* packer, const PartList<RawBlocks>& parts,
                               const BlockMemory* memory, const Context& context);
Result<BlockMatrix> quantize_parts(const BlockPacker* packer, const PartList<AnyView>& parts,
                                   const BlockLayout& layout, const BlockMemory* memory,
                                   const Context& context);

}  // namespace tilewright::detail
