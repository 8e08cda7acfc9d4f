// ONNX's element types, and the graph's for each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rules/element.h"

namespace tilewright::gen::onnx {

struct DataType {
  Element element;
  bool is_unsigned = false;  // never set for a bool

  bool operator==(const DataType&) const = default;
};

// `number` is a TensorProto.DataType. Nothing if it is not supported.
std::optional<DataType> data_type(std::int64_t number);
// For int4 and uint4, which have no DataType, the type of the bytes that each hold two. Otherwise nothing.
std::optional<DataType> nibble_pairs_type(std::int64_t number);
// In ONNX's words, such as "uint8".
std::string type_name(std::int64_t number);
std::string type_name(DataType type);

}  // namespace tilewright::gen::onnx
