// NumPy's .npy files, versions 1 to 3.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright::gen {

struct NpyArray {
  char kind = 'f';  // NumPy's: b, i, u, f, or V for raw bytes, which is how bfloat16 is saved
  int element_bytes = 4;
  std::vector<std::int64_t> shape;
  bool is_fortran_order = false;
  std::string data;  // little-endian

  /// In elements.
  std::vector<std::int64_t> strides() const;
  /// As NumPy names it, such as "float32".
  std::string type_name() const;
};

/// Takes the bytes of the file `path`. Throws InputError.
NpyArray parse_npy(std::string bytes, const std::string& path);

/// All that comes before the data.
std::string npy_header(const NpyArray& array);

}  // namespace tilewright::gen
