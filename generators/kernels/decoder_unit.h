// The unit behind tilewright/decoder.h. Attention's products are the matmul units'.
#pragma once

#include "kernels/unit.h"

namespace tilewright::gen {

Unit decoder_unit();

}  // namespace tilewright::gen
