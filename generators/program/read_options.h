// What the user says about a program's file.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tilewright::gen {

struct ReadOptions {
  // Which of an MLIR file's, if not the only public one; or what to call a model's, if not "run".
  std::string function = {};
  std::map<std::string, std::int64_t> dimensions = {};  // a model's named dimensions that are to be static
  // Products with block-quantized weights round their lhs to 8 bits, even if the model does not allow it.
  bool quantizes_activations = false;
  // If not, such weights are dequantized by ordinary operations, which MLIR can spell.
  bool packs_blocks = true;
};

}  // namespace tilewright::gen
