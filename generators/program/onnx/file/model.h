// The messages of onnx.proto, with the fields that inference needs. All text and data are views of the
// file's bytes. Nothing here is checked beyond its encoding.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen::onnx {

using Names = std::vector<std::string_view>;
using Integers = std::vector<std::int64_t>;

struct TensorProto {
  std::string_view name;
  std::int64_t data_type = 0;
  Integers dims;
  // The elements stay in here until they are needed: see tensor_data.h.
  std::string_view message;
};

struct GraphProto;

struct AttributeProto {
  // Numbered as AttributeType is. There are more, which no supported operator takes.
  enum class Type : std::int64_t { undefined, real, integer, text, tensor, graph, reals, integers };

  std::string_view name;
  Type type = {};
  std::string_view reference;  // in a function, the caller's attribute that this one stands for
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  TensorProto tensor;
  std::unique_ptr<GraphProto> graph;
  std::vector<float> reals;
  Integers integers;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;  // empty for ONNX's own
  std::string_view op_type;
  std::string_view overload;
  Names inputs;  // an empty name stands for one that is left out
  Names outputs;
  std::vector<AttributeProto> attributes;
};

struct Dimension {
  std::int64_t extent = -1;  // negative if it is not known
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_container = false;  // a sequence, a map, an optional or a sparse tensor
  std::int64_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::string_view name;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  Names sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

// An operator that the model defines by other operators.
struct FunctionProto {
  std::string_view domain;
  std::string_view overload;
  std::optional<std::int64_t> opset;
  GraphProto body;  // it has the function's name, and its inputs and outputs have no types
  std::vector<AttributeProto> defaults;
};

struct ModelProto {
  std::optional<std::int64_t> opset;  // of ONNX's own domain
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

// Throws an InputError that names `path`.
ModelProto parse_model(const std::string& path, std::string_view bytes);

// A name from a model, in single quotes and safe to show on one line of any message.
std::string quoted_name(std::string_view name);

}  // namespace tilewright::gen::onnx
