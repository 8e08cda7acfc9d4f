// Reads a piece of a model's matrix, however that is stored.
#pragma once

#include <array>
#include <vector>

#include "contract/operand.h"
#include "weights/entry.h"

namespace tilewright::gen::packing {

/// Null for a type that is no rhs, or that this build leaves out.
const detail::MatmulTable* table_of(ElementType type);

/// Some k x n values in memory.
struct Piece {
  /// Dense, with each column's values together, as a file keeps weights.
  static Piece by_columns(void* data, ElementType type, std::int64_t k, std::int64_t n) {
    return {static_cast<char*>(data), type, {k, n}, {1, k}};
  }

  Piece columns(detail::Span n) const {
    return {data + n.first * strides[1] * size_of(type), type, {shape[0], n.size}, strides};
  }
  AnyView view() const {
    AnyView result = View<const float, 2>{reinterpret_cast<const float*>(data), shape, strides};
    result.type = type;
    return result;
  }

  char* data;
  ElementType type;
  std::array<std::int64_t, 2> shape;
  std::array<std::int64_t, 2> strides;
};

/// A piece lasts until the next is read. Each function throws InputError.
class MatrixReader {
 public:
  explicit MatrixReader(Model& model) : model_(model) {}

  /// The part is plain, or packed in tiles.
  Piece read(const Part& part, detail::Span k, detail::Span n);

 private:
  Piece read_packed(const Model::Tensor& tensor, detail::Span k, detail::Span n);
  void read_cells(const Model::Tensor& tensor, detail::Span rows, detail::Span columns, std::int64_t width,
                  std::int64_t cell_bytes, char* to);

  Model& model_;
  std::vector<char> plain_;
  std::vector<char> tiles_;
};

}  // namespace tilewright::gen::packing
