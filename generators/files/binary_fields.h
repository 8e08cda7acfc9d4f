// The numbers in a binary file's headers. Both the build machine and every target are little-endian.
#pragma once

#include <string>

namespace tilewright::gen {

/// Throws std::out_of_range past the end.
template <class T>
T field_at(const std::string& file, std::size_t offset) {
  T value = 0;
  file.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

template <class T>
std::string field_bytes(std::type_identity_t<T> value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
void set_field(std::string& file, std::size_t offset, std::type_identity_t<T> value) {
  file.replace(offset, sizeof value, field_bytes<T>(value));
}

}  // namespace tilewright::gen
