// The field numbers are those of onnx.proto.
#include "program/onnx/file/model.h"

#include <fmt/core.h>

#include "files/input_error.h"
#include "program/limits.h"
#include "program/onnx/file/fields.h"

namespace tilewright::gen::onnx {
namespace {

std::string_view short_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void append_integers(Fields& in, Integers& list) {
  if (in.wire_type() == protozero::pbf_wire_type::varint) return list.push_back(in.get_int64());
  for (const std::int64_t value : in.get_packed_int64()) list.push_back(value);
}

// Of a message that has no other field of interest.
std::string_view field_of(std::string_view message, int number) {
  std::string_view found;
  for (Fields in(message); in.next(number, protozero::pbf_wire_type::length_delimited);) found = in.bytes();
  return found;
}

void read_opset(std::string_view message, std::optional<std::int64_t>& opset) {
  if (!short_domain(field_of(message, 1)).empty()) return;
  for (Fields in(message); in.next(2, protozero::pbf_wire_type::varint);) opset = in.get_int64();
}

class ModelParser {
 public:
  explicit ModelParser(const std::string& path) : path_(path) {}

  [[noreturn]] void fail(std::string_view message) const {
    throw InputError(fmt::format("{}: error: {}", path_, message));
  }

  ModelProto model(std::string_view message) {
    ModelProto result;
    bool has_graph = false;
    for (Fields in(message); in.next();) {
      switch (in.tag_and_type()) {
        case bytes_field(7):
          read_graph(in.bytes(), result.graph, 0);
          has_graph = true;
          break;
        case bytes_field(8): read_opset(in.bytes(), result.opset); break;
        case bytes_field(25): result.functions.push_back(function(in.bytes())); break;
        default: in.skip();
      }
    }
    if (!has_graph) fail("this is not an ONNX model, or it is truncated: it has no graph");
    return result;
  }

 private:
  // Two bytes of the file can ask for a struct of hundreds, so they are counted.
  Fields enter(std::string_view message) {
    if (++parts_ > kMaxModelParts)
      fail(fmt::format("a model may have at most {} nodes, attributes, tensors and dimensions",
                       kMaxModelParts));
    return Fields(message);
  }

  TensorProto tensor(std::string_view message) {
    TensorProto result;
    result.message = message;
    for (Fields in = enter(message); in.next();) {
      switch (in.tag_and_type()) {
        case varint_field(1):
        case bytes_field(1): append_integers(in, result.dims); break;
        case varint_field(2): result.data_type = in.get_int64(); break;
        case bytes_field(8): result.name = in.bytes(); break;
        default: in.skip();
      }
    }
    return result;
  }

  AttributeProto attribute(std::string_view message, int depth) {
    AttributeProto result;
    for (Fields in = enter(message); in.next();) {
      switch (in.tag_and_type()) {
        case bytes_field(1): result.name = in.bytes(); break;
        case float_field(2): result.real = in.get_float(); break;
        case varint_field(3): result.integer = in.get_int64(); break;
        case bytes_field(4): result.text = in.bytes(); break;
        case bytes_field(5): result.tensor = tensor(in.bytes()); break;
        case bytes_field(6):
          result.graph = std::make_unique<GraphProto>();
          read_graph(in.bytes(), *result.graph, depth + 1);
          break;
        case float_field(7): result.reals.push_back(in.get_float()); break;
        case bytes_field(7):
          for (const float value : in.get_packed_float()) result.reals.push_back(value);
          break;
        case varint_field(8):
        case bytes_field(8): append_integers(in, result.integers); break;
        case varint_field(20): result.type = static_cast<AttributeProto::Type>(in.get_int64()); break;
        case bytes_field(21): result.reference = in.bytes(); break;
        default: in.skip();
      }
    }
    return result;
  }

  NodeProto node(std::string_view message, int depth) {
    NodeProto result;
    for (Fields in = enter(message); in.next();) {
      switch (in.tag_and_type()) {
        case bytes_field(1): result.inputs.push_back(in.bytes()); break;
        case bytes_field(2): result.outputs.push_back(in.bytes()); break;
        case bytes_field(3): result.name = in.bytes(); break;
        case bytes_field(4): result.op_type = in.bytes(); break;
        case bytes_field(5): result.attributes.push_back(attribute(in.bytes(), depth)); break;
        case bytes_field(7): result.domain = short_domain(in.bytes()); break;
        case bytes_field(8): result.overload = in.bytes(); break;
        default: in.skip();
      }
    }
    return result;
  }

  std::vector<Dimension> shape(std::string_view message) {
    std::vector<Dimension> result;
    for (Fields list(message); list.next(1, protozero::pbf_wire_type::length_delimited);) {
      Dimension& dimension = result.emplace_back();
      for (Fields in = enter(list.bytes()); in.next();) {
        switch (in.tag_and_type()) {
          case varint_field(1): dimension = {in.get_int64(), {}}; break;
          case bytes_field(2): dimension = {-1, in.bytes()}; break;
          default: in.skip();
        }
      }
    }
    return result;
  }

  ValueInfoProto value_info(std::string_view message) {
    ValueInfoProto result;
    result.name = field_of(message, 1);
    const std::string_view type = field_of(message, 2);
    for (const int container : {4, 5, 8, 9}) result.is_container |= Fields(type).next(container);
    for (Fields in = enter(field_of(type, 1)); in.next();) {
      switch (in.tag_and_type()) {
        case varint_field(1): result.data_type = in.get_int64(); break;
        case bytes_field(2): result.shape = shape(in.bytes()); break;
        default: in.skip();
      }
    }
    return result;
  }

  ValueInfoProto untyped(std::string_view name) {
    ValueInfoProto result = value_info({});
    result.name = name;
    return result;
  }

  void read_graph(std::string_view message, GraphProto& graph, int depth) {
    if (depth > kMaxNesting) fail(fmt::format("graphs may be nested at most {} deep", kMaxNesting));
    for (Fields in = enter(message); in.next();) {
      switch (in.tag_and_type()) {
        case bytes_field(1): graph.nodes.push_back(node(in.bytes(), depth)); break;
        case bytes_field(2): graph.name = in.bytes(); break;
        case bytes_field(5): graph.initializers.push_back(tensor(in.bytes())); break;
        case bytes_field(11): graph.inputs.push_back(value_info(in.bytes())); break;
        case bytes_field(12): graph.outputs.push_back(value_info(in.bytes())); break;
        case bytes_field(15):
          graph.sparse_initializers.push_back(tensor(field_of(in.bytes(), 1)).name);
          break;
        default: in.skip();
      }
    }
  }

  FunctionProto function(std::string_view message) {
    FunctionProto result;
    for (Fields in = enter(message); in.next();) {
      switch (in.tag_and_type()) {
        case bytes_field(1): result.body.name = in.bytes(); break;
        case bytes_field(4): result.body.inputs.push_back(untyped(in.bytes())); break;
        case bytes_field(5): result.body.outputs.push_back(untyped(in.bytes())); break;
        case bytes_field(7): result.body.nodes.push_back(node(in.bytes(), 0)); break;
        case bytes_field(9): read_opset(in.bytes(), result.opset); break;
        case bytes_field(10): result.domain = short_domain(in.bytes()); break;
        case bytes_field(11): result.defaults.push_back(attribute(in.bytes(), 0)); break;
        case bytes_field(13): result.overload = in.bytes(); break;
        default: in.skip();
      }
    }
    return result;
  }

  const std::string& path_;
  std::size_t parts_ = 0;
};

}  // namespace

ModelProto parse_model(const std::string& path, std::string_view bytes) {
  ModelParser parser(path);
  if (bytes.empty()) parser.fail("the file is empty; export or download the model again");
  if (bytes.starts_with("version https://git-lfs"))
    parser.fail("this is a Git LFS pointer, not the model itself; `git lfs pull` downloads that");
  try {
    return parser.model(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    parser.fail("the file is truncated, or is not an ONNX model: it ends in the middle of a field");
  } catch (const protozero::exception& error) {
    parser.fail(fmt::format("the file is damaged, or is not an ONNX model: {}", error.what()));
  }
}

std::string quoted_name(std::string_view name) {
  constexpr std::size_t kLongestShown = 200;
  std::string result = "'";
  for (const char c : name.substr(0, kLongestShown)) {
    // In the message of a check, "{}" would stand for a size.
    const bool is_plain =
        c >= ' ' && c <= '~' && c != '\'' && c != '\\' && !(c == '}' && result.back() == '{');
    result += is_plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<unsigned char>(c));
  }
  return result + (name.size() > kLongestShown ? "'..." : "'");
}

}  // namespace tilewright::gen::onnx
