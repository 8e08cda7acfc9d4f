// NumPy arrays as the runtime's views. The package has turned any other kind of array into one of NumPy's.
#pragma once

#include <span>
#include <string>

#include "numpy_api.h"
#include "tilewright/c_api.h"

namespace tilewright::python {

using std::int64_t;
using Extents = std::span<const int64_t>;

/// The element types, by the names that the runtime's tables and function names have for them.
namespace types {
#define TILEWRIGHT_ROW(name, NAME, ...) inline constexpr tilewright_type name = TILEWRIGHT_##NAME;
TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
}  // namespace types

/// As in "2x3", which is how the runtime's messages spell a shape.
std::string shape_text(Extents shape);

/// Throws TypeError if the runtime has no such type. `what` starts the message, as in "matmul: dtype".
tilewright_type type_of(nb::handle dtype, const std::string& what);
nb::object dtype_of(tilewright_type type);

/// A description of an array's elements. It is a copy, since another thread may reshape the array while a
/// call runs without the GIL.
struct Array {
  /// NumPy's limit, and the two dimensions that a matmul adds to the product of two vectors.
  static constexpr int kMostRank = NPY_MAXDIMS + 2;

  enum Flags : unsigned {
    kWritten = 1,
    /// Takes booleans and all unsigned integers too, as the runtime's integers of the same width.
    kAsBits = 2,
  };

  /// Throws TypeError or ValueError, with the names of the operation and the argument.
  Array(const char* operation, const char* name, nb::handle array, unsigned flags = 0);

  Extents extents() const { return {shape, shape + rank}; }
  tilewright_view view() const { return {data, type, rank, shape, strides}; }

  /// The new dimension has one element, and the number `d`.
  void insert_dimension(int d);
  void erase_dimension(int d);
  /// Repeats the array by NumPy's rules, until its first dimensions are `front` and `kept` more follow.
  /// Returns false, and changes nothing, if the rules do not allow it.
  bool broadcast(Extents front, int kept = 0);

  const char* name;
  char* data;
  tilewright_type type;
  int element_bytes;
  int rank;
  // Only the first `rank` of each are set.
  int64_t shape[kMostRank];
  int64_t strides[kMostRank];  // in elements, and 0 where the extent is 1
};

/// The memory of an array whose elements are dense and in order, whatever their type.
std::span<char> bytes_of(const char* operation, const char* name, nb::handle array, unsigned flags = 0);

/// A dense array whose elements are not yet set.
nb::object new_array(nb::handle dtype, Extents shape);
/// The same for a vector of bytes that starts on a cache line.
nb::object new_aligned_bytes(std::size_t count);

/// An array in memory that lives as long as `owner`, which the array keeps alive.
nb::object borrowed_array(nb::handle dtype, const tilewright_view& view, nb::handle owner,
                          bool is_writable = false);

}  // namespace tilewright::python
