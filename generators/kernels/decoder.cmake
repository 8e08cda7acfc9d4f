# The decoder's kernels have a generator of their own, so that a change to them rebuilds no others.
add_library(tilewright_decoder_kernels STATIC kernels/decoder_unit.cpp)
tilewright_add_generator(decoder)
