# The kernels that pack block-quantized weights. They read no schedule, and no other kernel's change rebuilds them.
add_library(tilewright_pack_kernels STATIC kernels/pack_unit.cpp)
tilewright_add_generator(pack)
