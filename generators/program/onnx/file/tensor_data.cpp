#include "program/onnx/file/tensor_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>

#include "program/onnx/file/data_types.h"
#include "program/onnx/file/fields.h"

namespace tilewright::gen::onnx {
namespace {

namespace fs = std::filesystem;

// What a TensorProto says about its elements.
struct Storage {
  std::string bytes;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

// A list of integers holds each element's bits, whatever its type.
Storage read_storage(std::string_view message, Element element) {
  Storage storage;
  const auto append = [&](auto value, std::size_t size) {
    storage.bytes.append(reinterpret_cast<const char*>(&value), size);
  };
  for (Fields in(message); in.next();) {
    switch (in.tag_and_type()) {
      case float_field(4): append(in.get_fixed32(), 4); break;
      case double_field(10): append(in.get_fixed64(), 8); break;
      case bytes_field(4):
      case bytes_field(10): storage.bytes += in.bytes(); break;
      case bytes_field(9): storage.bytes = in.bytes(); break;
      case varint_field(5):
      case varint_field(7):
      case varint_field(11): append(in.get_uint64(), bytes_of(element)); break;
      case bytes_field(5):
      case bytes_field(7):
      case bytes_field(11):
        for (const std::uint64_t value : in.get_packed_uint64()) append(value, bytes_of(element));
        break;
      case bytes_field(13): {
        std::string_view key;
        std::string_view value;
        for (Fields entry(in.bytes()); entry.next();) {
          switch (entry.tag_and_type()) {
            case bytes_field(1): key = entry.bytes(); break;
            case bytes_field(2): value = entry.bytes(); break;
            default: entry.skip();
          }
        }
        storage.external[key] = value;
        break;
      }
      case varint_field(14): storage.is_external = in.get_uint64() == 1; break;
      default: in.skip();
    }
  }
  return storage;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model may be a stranger's, so it must not be able to copy the user's other files into a library.
fs::path external_file(std::string_view location, const fs::path& model) {
  const auto refuse = [&](std::string_view why) {
    throw DataError(fmt::format("its external data {} {}", quoted_name(location), why));
  };
  if (location.empty() || location.find('\0') != std::string_view::npos) refuse("is not a file's name");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") refuse("is outside the model's folder");
  try {
    const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
    fs::path file = fs::canonical(folder / relative);
    // In Hugging Face's cache, the model and its data are both links into one other folder.
    if (!is_inside(file, folder) && file.parent_path() != fs::canonical(model).parent_path())
      refuse("is a link to a file outside the model's folder");
    if (!fs::is_regular_file(file)) refuse("is not a regular file");
    return file;
  } catch (const fs::filesystem_error& error) {
    refuse("cannot be read: " + error.code().message());
    throw;
  }
}

std::string read_external(Storage& storage, std::uint64_t needed, const fs::path& model) {
  const auto number = [&](std::string_view key, std::uint64_t value) {
    if (!storage.external.contains(key)) return value;
    const std::string_view text = storage.external[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      throw DataError(fmt::format("the {} of its external data is {}, not a number", key, quoted_name(text)));
    return value;
  };
  const std::uint64_t offset = number("offset", 0);
  if (const std::uint64_t length = number("length", needed); length != needed)
    throw DataError(fmt::format("its external data has {} bytes, but its shape needs {}", length, needed));
  const std::string name = quoted_name(storage.external["location"]);
  std::ifstream stream(external_file(storage.external["location"], model), std::ios::binary | std::ios::ate);
  if (!stream) throw DataError(fmt::format("its external data {} cannot be opened", name));
  const auto size = static_cast<std::uint64_t>(stream.tellg());
  if (offset > size || needed > size - offset) {
    throw DataError(
        fmt::format("its external data {} is truncated: it has {} bytes, but {} are needed from offset {}",
                    name, size, needed, offset));
  }
  std::string bytes(needed, '\0');
  if (!stream.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes)))
    throw DataError(fmt::format("its external data {} cannot be read", name));
  return bytes;
}

}  // namespace

TensorData read_tensor(const TensorProto& tensor, Element element, const fs::path& model) {
  if (std::ranges::any_of(tensor.dims, [](std::int64_t extent) { return extent < 0; }))
    throw DataError("it has a negative extent");
  StaticType type = {element, true, tensor.dims};
  if (const std::string fault = type.fault(); !fault.empty()) throw DataError(fault);
  const std::size_t size = bytes_of(element);
  std::uint64_t needed = size;
  for (const std::int64_t extent : tensor.dims) needed *= extent;
  if (nibble_pairs_type(tensor.data_type)) {
    needed = (needed + 1) / 2;
    type.extents = {static_cast<std::int64_t>(needed)};
  }

  Storage storage;
  try {
    storage = read_storage(tensor.message, element);
  } catch (const protozero::exception& error) {
    throw DataError(fmt::format("its data is damaged: {}", error.what()));
  }
  std::string bytes = storage.is_external ? read_external(storage, needed, model) : std::move(storage.bytes);
  if (bytes.size() != needed) {
    throw DataError(fmt::format("it has {} bytes of data, but its shape, {}, needs {}", bytes.size(),
                                extents_text(tensor.dims), needed));
  }
  const std::string_view all = bytes;
  const std::string file =
      storage.is_external ? fs::path(storage.external["location"]).lexically_normal().string() : "";
  if (needed > 0 && all.substr(size) == all.substr(0, needed - size))
    return {type, bytes.substr(0, size), true, file};
  return {type, std::move(bytes), false, file};
}

}  // namespace tilewright::gen::onnx
