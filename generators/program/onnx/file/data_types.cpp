#include "program/onnx/file/data_types.h"

#include <algorithm>

namespace tilewright::gen::onnx {
namespace {

struct DataTypeRow {
  std::string_view name;
  std::optional<DataType> type = {};
  std::optional<DataType> pairs_type = {};
};

// A row's place is its number.
constexpr DataTypeRow kDataTypes[] = {
    {"undefined"},
    {"float", DataType{Element::f32}},
    {"uint8", DataType{Element::i8, true}},
    {"int8", DataType{Element::i8}},
    {"uint16", DataType{Element::i16, true}},
    {"int16", DataType{Element::i16}},
    {"int32", DataType{Element::i32}},
    {"int64", DataType{Element::i64}},
    {"string"},
    {"bool", DataType{Element::i1}},
    {"float16", DataType{Element::f16}},
    {"double", DataType{Element::f64}},
    {"uint32", DataType{Element::i32, true}},
    {"uint64", DataType{Element::i64, true}},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType{Element::bf16}},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", {}, DataType{Element::i8, true}},
    {"int4", {}, DataType{Element::i8}},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
};

bool has_row(std::int64_t number) { return number >= 0 && number < std::ssize(kDataTypes); }

}  // namespace

std::optional<DataType> data_type(std::int64_t number) {
  return has_row(number) ? kDataTypes[number].type : std::nullopt;
}

std::optional<DataType> nibble_pairs_type(std::int64_t number) {
  return has_row(number) ? kDataTypes[number].pairs_type : std::nullopt;
}

std::string type_name(std::int64_t number) {
  return has_row(number) ? std::string(kDataTypes[number].name) : "number " + std::to_string(number);
}

std::string type_name(DataType type) {
  return type_name(std::ranges::find(kDataTypes, std::optional(type), &DataTypeRow::type) - kDataTypes);
}

}  // namespace tilewright::gen::onnx
