// A rhs that is packed once and multiplied many times, such as a layer's weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <type_traits>

#include "tilewright/matmul_options.h"
#include "tilewright/status.h"

namespace tilewright {

/// How a k x n matrix is packed. Its tiles come first, padded with zeros. For i8, the sum of each column
/// follows as an i32, starting at the next multiple of 64 bytes.
struct PackedLayout {
  /// The type of the elements.
  ElementType type = ElementType::f32;
  /// The rows of the matrix.
  std::int64_t k = 0;
  /// The columns of the matrix.
  std::int64_t n = 0;
  /// The rows of a tile.
  std::int32_t tile_k = 1;
  /// The columns of a tile.
  std::int32_t tile_n = 1;
  /// The four packed dimensions, outermost first: "NKnk", "NKkn", "KNnk" or "KNkn". A capital says which tile
  /// an element is in, and a lower-case letter says where it is in that tile.
  char order[5] = "NKnk";

  /// Whether two layouts are the same.
  bool operator==(const PackedLayout&) const = default;
};

/// The bytes that a matrix takes when it is packed in `layout`. An invalid layout is refused.
Result<std::size_t> packed_bytes(const PackedLayout& layout) noexcept;

namespace detail {

/// Every matmul kernel and rule for one rhs type. An app links only the tables that it names.
struct MatmulTable;

template <ElementType Rhs>
const MatmulTable& table_of() = delete;

#define TILEWRIGHT_ROW(rhs, ...)                           \
  extern "C" const MatmulTable tilewright_table_##rhs;     \
  template <>                                              \
  inline const MatmulTable& table_of<ElementType::rhs>() { \
    return tilewright_table_##rhs;                         \
  }
TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW

template <class T>
const MatmulTable& table_for() {
  return table_of<kElementType<T>>();
}

struct PackedMatrix {
  PackedLayout layout;
  const void* data = nullptr;
};

/// Matrices that stand side by side, in a list of any form.
template <class Part>
struct PartList {
  const void* list;
  std::size_t count;
  Part (*at)(const void* list, std::size_t index);

  Part operator[](std::size_t index) const { return at(list, index); }
};
using RhsParts = PartList<AnyView>;

template <class T>
RhsParts parts_of(std::span<const View<T, 2>> parts) {
  return {parts.data(), parts.size(), [](const void* list, std::size_t index) {
            return AnyView(static_cast<const View<T, 2>*>(list)[index]);
          }};
}

Result<PackedLayout> preferred_layout(const MatmulTable& table, std::int64_t k, std::int64_t n) noexcept;
Status check_packed(const char* operation, ElementType type, const PackedLayout& layout, const void* data,
                    std::size_t bytes) noexcept;
Status pack_rhs(const MatmulTable& table, const AnyView& rhs, const PackedLayout& layout, void* memory,
                std::size_t bytes, const Context& context) noexcept;
/// Packs in the preferred layout, into memory that the caller frees with Free.
Result<PackedMatrix> pack_rhs(const MatmulTable& table, const AnyView& rhs, const Context& context) noexcept;
Status pack_rhs(const MatmulTable& table, const RhsParts& parts, const PackedLayout& layout, void* memory,
                std::size_t bytes, const Context& context) noexcept;
Result<PackedMatrix> pack_rhs(const MatmulTable& table, const RhsParts& parts,
                              const Context& context) noexcept;
Status unpack_rhs(const MatmulTable& table, const PackedMatrix& packed, const AnyView& out) noexcept;
Status read_columns(const MatmulTable& table, const PackedMatrix& packed,
                    const View<const std::int32_t, 1>& columns, const AnyView& out) noexcept;

struct Free {
  void operator()(const void* memory) const noexcept;
};

}  // namespace detail

/// A packed matrix, which matmul takes as its rhs. Get one from pack_rhs, view_packed or a weights file. It
/// never changes, so threads may share it. It can be moved but not copied.
template <class T>
class PackedRhs {
 public:
  /// Makes an empty matrix.
  PackedRhs() = default;
  /// For the library's use: see pack_rhs and view_packed.
  PackedRhs(const detail::PackedMatrix& matrix, bool owned)
      : matrix_(matrix), owned_(owned ? matrix.data : nullptr) {}
  /// Takes over the matrix of `other`, and leaves that empty.
  PackedRhs(PackedRhs&& other) noexcept
      : matrix_(std::exchange(other.matrix_, kEmpty)), owned_(std::move(other.owned_)) {}
  /// Frees any memory that this owns, and takes over the matrix of `other`.
  PackedRhs& operator=(PackedRhs&& other) noexcept {
    matrix_ = std::exchange(other.matrix_, kEmpty);
    owned_ = std::move(other.owned_);
    return *this;
  }

  /// The size of the matrix, and how it is packed.
  const PackedLayout& layout() const { return matrix_.layout; }
  /// The packed bytes. There are `packed_bytes(layout())` of them.
  const void* data() const { return matrix_.data; }

  /// For the library's use.
  operator const detail::PackedMatrix&() const { return matrix_; }

 private:
  static constexpr detail::PackedMatrix kEmpty = {{.type = kElementType<T>}};

  detail::PackedMatrix matrix_ = kEmpty;
  std::unique_ptr<const void, detail::Free> owned_;
};

/// The layout that pack_rhs would choose on this CPU, for a k x n rhs of type T.
template <class T>
Result<PackedLayout> preferred_layout(std::int64_t k, std::int64_t n) noexcept {
  return detail::preferred_layout(detail::table_for<T>(), k, n);
}

/// Packs a k x n matrix for this CPU, into memory that the result owns. If your weights are stored n x k,
/// pass `rhs.transposed()`.
template <class T>
Result<PackedRhs<std::remove_const_t<T>>> pack_rhs(const View<T, 2>& rhs,
                                                   const Context& context = {}) noexcept {
  const Result<detail::PackedMatrix> packed = detail::pack_rhs(detail::table_for<T>(), rhs, context);
  if (!packed.ok()) return packed.status();
  return PackedRhs<std::remove_const_t<T>>(*packed, true);
}

/// Uses bytes that were packed earlier, without copying them, so they must outlive the result. They must be
/// aligned to the size of an element, or to 4 bytes for i8. They are read fastest if they start at a multiple
/// of 64.
template <class T>
Result<PackedRhs<T>> view_packed(const PackedLayout& layout, const void* data, std::size_t bytes) noexcept {
  const Status status = detail::check_packed("view_packed", kElementType<T>, layout, data, bytes);
  if (!status.ok()) return status;
  return PackedRhs<T>({layout, data}, false);
}

/// Packs a matrix in the given layout, into your own memory, and allocates nothing. The memory must have
/// `packed_bytes(layout)` bytes, be aligned as for view_packed, and outlive the result.
template <class T>
Result<PackedRhs<std::remove_const_t<T>>> pack_rhs(const View<T, 2>& rhs, const PackedLayout& layout,
                                                   void* memory, std::size_t bytes,
                                                   const Context& context = {}) noexcept {
  const Status status = detail::pack_rhs(detail::table_for<T>(), rhs, layout, memory, bytes, context);
  if (!status.ok()) return status;
  return PackedRhs<std::remove_const_t<T>>({layout, memory}, false);
}

/// Packs matrices that have the same k as one, side by side, so that one matmul gives all their products.
/// Each may have any n. Use it for layers that share an input, such as Q, K and V: `pack_rhs<float>({{q, k,
/// v}})`.
template <class T>
Result<PackedRhs<T>> pack_rhs(std::span<const View<const std::type_identity_t<T>, 2>> parts,
                              const Context& context = {}) noexcept {
  const Result<detail::PackedMatrix> packed =
      detail::pack_rhs(detail::table_for<T>(), detail::parts_of(parts), context);
  if (!packed.ok()) return packed.status();
  return PackedRhs<T>(*packed, true);
}

/// Packs matrices side by side in the given layout, into your own memory. The layout's n is the sum of
/// theirs.
template <class T>
Result<PackedRhs<T>> pack_rhs(std::span<const View<const std::type_identity_t<T>, 2>> parts,
                              const PackedLayout& layout, void* memory, std::size_t bytes,
                              const Context& context = {}) noexcept {
  const Status status =
      detail::pack_rhs(detail::table_for<T>(), detail::parts_of(parts), layout, memory, bytes, context);
  if (!status.ok()) return status;
  return PackedRhs<T>({layout, memory}, false);
}

/// Copies column `columns[i]` of the k x n matrix to row i of `out`. A file keeps weights as n x k, so these
/// are its rows. That lets one packed matrix serve as a model's embeddings and as its output layer.
template <class T>
Status read_columns(const PackedRhs<T>& packed, const View<const std::int32_t, 1>& columns,
                    const View<T, 2>& out) noexcept {
  return detail::read_columns(detail::table_for<T>(), packed, columns, out);
}

/// Copies a packed matrix, of any layout, back into a plain k x n matrix.
template <class T>
Status unpack_rhs(const PackedRhs<T>& packed, const View<T, 2>& out) noexcept {
  return detail::unpack_rhs(detail::table_for<T>(), packed, out);
}

}  // namespace tilewright
