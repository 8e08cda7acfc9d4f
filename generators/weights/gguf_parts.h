// Finds the files of a GGUF model, which may be split, and checks that they belong together.
#pragma once

#include <filesystem>
#include <vector>

#include "files/gguf.h"

namespace tilewright::gen {

struct GgufPart {
  std::filesystem::path path;
  std::vector<GgufTensor> tensors;
};

struct GgufModel {
  std::vector<GgufPart> parts;
  /// Of all the parts, without the keys that say how the model was split.
  std::map<std::string, GgufValue> metadata;
};

/// Whether the file starts as a GGUF file does, or is named as one.
bool is_gguf(const std::filesystem::path& path);

/// `path` is the only file, or any one of the parts. Throws InputError.
GgufModel read_gguf_model(const std::filesystem::path& path);

}  // namespace tilewright::gen
