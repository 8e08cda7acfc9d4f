// The elements of a tensor, from wherever a model keeps them: as raw bytes, as a list of numbers, or as
// external data in a file beside the model.
#pragma once

#include <filesystem>
#include <stdexcept>

#include "program/graph/element.h"
#include "program/onnx/file/model.h"

namespace tilewright::gen::onnx {

// Says what is wrong with a tensor, but not where it is.
class DataError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct TensorData {
  StaticType type;
  std::string bytes;          // row-major and little-endian
  bool is_splat;              // all the elements are the same, and `bytes` has just one
  std::string external_file;  // that they came from, if any, relative to the model's folder
};

// `model` is the file that holds `tensor`. Elements of 4 bits come as a list of bytes that each hold two.
// Throws DataError.
TensorData read_tensor(const TensorProto& tensor, Element element, const std::filesystem::path& model);

}  // namespace tilewright::gen::onnx
