// What the fuzzers try on a GGUF file. It needs nothing of the compiler.
#pragma once

#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <string>

#include "files/gguf.h"
#include "files/input_error.h"

namespace tilewright::fuzz {

/// Whether the file is accepted. Its tensors must then lie apart within it, and its texts must suit JSON.
inline bool read_gguf(const std::string& bytes) {
  std::istringstream stream(bytes);
  gen::GgufHeader header;
  try {
    header = gen::read_gguf(stream, std::ssize(bytes), "fuzz.gguf", 64);
  } catch (const gen::InputError&) {
    return false;
  }
  nlohmann::json texts;
  std::int64_t end = 0;
  for (const gen::GgufTensor& tensor : header.tensors) {
    if (tensor.begin < end || tensor.bytes < 0 || tensor.begin + tensor.bytes > std::ssize(bytes))
      throw std::logic_error("a tensor is out of place");
    end = tensor.begin + tensor.bytes;
    texts.push_back(tensor.name);
  }
  for (const auto& [key, value] : header.metadata) {
    if (value.type.ends_with("[]") && !nlohmann::json::accept(value.text))
      throw std::logic_error("an array is not JSON");
    texts.push_back(key);
    texts.push_back(value.text);
  }
  return !texts.dump().empty();  // which throws for what is not UTF-8
}

}  // namespace tilewright::fuzz
