#include "kernels/decoder_unit.h"

int main(int argc, char** argv) {
  return tilewright::gen::generator_main(argc, argv, {tilewright::gen::decoder_unit()});
}
