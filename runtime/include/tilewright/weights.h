// Reads safetensors files, and the packed matrices that `tilewright pack` puts in them. Link
// tilewright::weights. docs/weights.md has the format.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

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

}  // namespace detail

/// Whatever it returns borrows from it. It can be moved but not copied, and may be shared between threads.
class Weights {
 public:
  /// Holds no tensors.
  Weights() = default;

  /// Maps the file, which must not change while it is open. WebAssembly cannot map, and reads it.
  static Result<Weights> open(const char* path) noexcept;
  /// Borrows the bytes. They start at a multiple of 8, and are read fastest from a multiple of 64.
  static Result<Weights> from_bytes(const void* data, std::size_t bytes) noexcept;

  std::size_t tensor_count() const noexcept;
  /// Sorted, and followed by a null character. Empty if there is no such tensor.
  std::string_view tensor_name(std::size_t index) const noexcept;
  /// Whether rhs(), rather than tensor(), reads it.
  bool is_packed(std::string_view name) const noexcept;
  /// Followed by a null character.
  std::optional<std::string_view> metadata(std::string_view key) const noexcept;

  /// A tensor that is not packed.
  template <class T, std::size_t Rank>
  Result<View<const T, Rank>> tensor(std::string_view name) const noexcept {
    View<const T, Rank> result;
    const Result<const void*> data = detail::find_tensor(file_.get(), name, kElementType<T>, Rank,
                                                         result.shape.data(), result.strides.data());
    if (!data.ok()) return data.status();
    result.data = static_cast<const T*>(*data);
    return result;
  }

  /// A packed matrix. If this CPU wants another layout, the first call repacks it and keeps the copy.
  template <class T>
  Result<PackedRhs<T>> rhs(std::string_view name, const Context& context = {}) const noexcept {
    const Result<detail::PackedMatrix> matrix =
        detail::find_rhs(file_.get(), detail::table_for<T>(), name, context);
    if (!matrix.ok()) return matrix.status();
    return PackedRhs<T>(*matrix, false);
  }

  /// The size of those copies so far; 0 if the file was packed for this CPU.
  std::size_t repacked_bytes() const noexcept;

  /// For the library's use.
  const detail::WeightsFile* file() const noexcept { return file_.get(); }

 private:
  std::unique_ptr<detail::WeightsFile, detail::CloseWeights> file_;
};

}  // namespace tilewright
