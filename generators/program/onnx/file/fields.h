// Protobuf's fields, by their number and their encoding. As in every protobuf library, a field with another
// encoding than its own counts as unknown, and a list of numbers may be packed or not.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace tilewright::gen::onnx {

constexpr std::uint32_t varint_field(int number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t float_field(int number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr std::uint32_t double_field(int number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}
// Text, a message or a packed list.
constexpr std::uint32_t bytes_field(int number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

class Fields : public protozero::pbf_reader {
 public:
  explicit Fields(std::string_view message) : pbf_reader(message.data(), message.size()) {}

  std::string_view bytes() {
    const protozero::data_view view = get_view();
    return {view.data(), view.size()};
  }
};

}  // namespace tilewright::gen::onnx
