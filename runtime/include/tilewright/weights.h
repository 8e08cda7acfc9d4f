// Reads safetensors files, and the packed matrices that `tilewright pack` puts in them. Link
// tilewright::weights. docs/weights.md has the format.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "tilewright/block_rhs.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/status.h"
#include "tilewright/view.h"

namespace tilewright {
namespace detail {

/// An open file. A null one holds no tensors.
struct WeightsFile;

struct CloseWeights {
  void operator()(WeightsFile* file) const noexcept;
};

/// Writes `rank` extents and strides.
Result<const void*> find_tensor(const WeightsFile* file, std::string_view name, ElementType type,
                                std::size_t rank, std::int64_t* shape, std::int64_t* strides) noexcept;
Result<PackedMatrix> find_rhs(const WeightsFile* file, const MatmulTable& table, std::string_view name,
                              const Context& context) noexcept;
/// `table_of` gives null for a format that the app did not name.
Result<BlockMatrix> find_blocks(const WeightsFile* file, std::string_view name,
                                const BlockTable* (*table_of)(BlockFormat)) noexcept;

}  // namespace detail

/// An open weights file. The views and strings that it returns point into it, so it must outlive them. It can
/// be moved but not copied, and threads may share it.
class Weights {
 public:
  /// Makes one that holds no tensors.
  Weights() = default;

  /// Maps a file into memory. The file must not change while it is open. WebAssembly cannot map files, so
  /// there it is read instead. On Windows, `path` is UTF-8.
  static Result<Weights> open(const char* path) noexcept;
  /// Reads a file that is already in memory, without copying it. The bytes must stay valid, and start at a
  /// multiple of 8. They are read fastest if they start at a multiple of 64.
  static Result<Weights> from_bytes(const void* data, std::size_t bytes) noexcept;

  /// The number of tensors in the file.
  std::size_t tensor_count() const noexcept;
  /// The name at `index`, in sorted order, or an empty string if there is none. A null character follows the
  /// name.
  std::string_view tensor_name(std::size_t index) const noexcept;
  /// Whether the file has a tensor of this name.
  bool contains(std::string_view name) const noexcept;
  /// Whether the tensor is a packed matrix that you read with rhs(). It is false for a block-quantized one.
  bool is_packed(std::string_view name) const noexcept;
  /// The format and the size of a block-quantized matrix, which you read with block_rhs(). It is empty for
  /// any other name.
  std::optional<BlockLayout> block_layout(std::string_view name) const noexcept;
  /// The value of a key in the file's metadata, if it is there. A null character follows the value.
  std::optional<std::string_view> metadata(std::string_view key) const noexcept;

  /// A view of a tensor that is not packed. The call is refused if the tensor has another type or rank.
  template <class T, std::size_t Rank>
  Result<View<const T, Rank>> tensor(std::string_view name) const noexcept {
    View<const T, Rank> result;
    const Result<const void*> data = detail::find_tensor(file_.get(), name, kElementType<T>, Rank,
                                                         result.shape.data(), result.strides.data());
    if (!data.ok()) return data.status();
    result.data = static_cast<const T*>(*data);
    return result;
  }

  /// A packed matrix, ready for matmul. If this CPU needs another layout, the first call repacks the matrix
  /// and keeps the copy.
  template <class T>
  Result<PackedRhs<T>> rhs(std::string_view name, const Context& context = {}) const noexcept {
    const Result<detail::PackedMatrix> matrix =
        detail::find_rhs(file_.get(), detail::table_for<T>(), name, context);
    if (!matrix.ok()) return matrix.status();
    return PackedRhs<T>(*matrix, false);
  }

  /// A block-quantized matrix, ready for matmul. It is used where it lies, on any CPU. Name the formats that
  /// it may have, as in `block_rhs<BlockFormat::q4_0, BlockFormat::q6_k>(name)`: the app links the kernels of
  /// just those, and any other is refused.
  template <BlockFormat... Named>
  Result<BlockRhs> block_rhs(std::string_view name) const noexcept {
    const Result<detail::BlockMatrix> matrix =
        detail::find_blocks(file_.get(), name, detail::block_table_among<Named...>);
    if (!matrix.ok()) return matrix.status();
    return BlockRhs(*matrix, false);
  }

  /// The total size of the copies that rhs() has made so far. It stays 0 if the file was packed for this CPU.
  std::size_t repacked_bytes() const noexcept;

  /// For the library's use.
  const detail::WeightsFile* file() const noexcept { return file_.get(); }

 private:
  std::unique_ptr<detail::WeightsFile, detail::CloseWeights> file_;
};

}  // namespace tilewright
