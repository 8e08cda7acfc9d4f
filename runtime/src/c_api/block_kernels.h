// What the C interface's handle of a block format holds. It includes little, since each handle is compiled
// alone.
#pragma once

#include "tilewright/c_blocks.h"

namespace tilewright::detail {
struct BlockTable;
struct BlockPacker;
}  // namespace tilewright::detail

struct tilewright_block_kernels {
  tilewright_block_format format;
  const tilewright::detail::BlockTable* table;
  const tilewright::detail::BlockPacker* packer;  // may be null
};
