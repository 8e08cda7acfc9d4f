// Turns the C interface's descriptions of block-quantized matrices into the library's, and back.
#pragma once

#include "c_api/block_kernels.h"
#include "c_api/convert.h"
#include "tilewright/block_rhs.h"

namespace tilewright::c_api {

/// The result may not be valid. Whatever takes a BlockLayout checks that.
BlockLayout layout_of(const tilewright_block_layout& layout);
tilewright_block_layout to_c(const BlockLayout& layout);

/// The handle for `format` in a list that ends in null, or else one that holds no kernels. Of several, it is
/// one that can pack.
const tilewright_block_kernels& find_kernels(const tilewright_block_kernels* const* list, BlockFormat format);

}  // namespace tilewright::c_api
