// Makes room for a model's constants in an object file. LLVM would copy them many times over, so it compiles
// a short placeholder, which is all the data that the object has.
#pragma once

#include <string>

#include "rules/targets.h"

namespace tilewright::gen {

std::string constants_placeholder();

// The object file is these two with the constants between them.
struct Splice {
  std::string before;
  std::string after = {};
};

// Except in WebAssembly, the linker will put the constants on a cache line.
Splice splice_constants(ObjectFormat format, std::string object, std::size_t constant_bytes);

}  // namespace tilewright::gen
