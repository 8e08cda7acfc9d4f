#include "kernels/pack_unit.h"

int main(int argc, char** argv) {
  return tilewright::gen::generator_main(argc, argv, tilewright::gen::pack_units());
}
