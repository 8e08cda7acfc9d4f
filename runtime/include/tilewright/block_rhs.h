// Block-quantized weights as the rhs of a matmul. Each weight is a code of 4 to 8 bits, and a block of
// neighbours along k shares a scale. docs/blocks.md has examples.
//
// A function that makes a BlockRhs takes the formats that it may have as template arguments, as in
// `view_blocks<BlockFormat::q4_0, BlockFormat::q8_0>(...)`. An app links the kernels of just those.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tilewright/block_formats.h"
#include "tilewright/matmul.h"

namespace tilewright {

#define TILEWRIGHT_ROW(name, ...) name,
/// How weights are quantized: as one of GGUF's types, or as ONNX Runtime's MatMulNBits with 4 or 8 bits.
enum class BlockFormat : int { TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW

/// The name of a format as schedules, files and messages spell it, such as "q4_k".
constexpr const char* name_of(BlockFormat format) {
#define TILEWRIGHT_ROW(name, ...) \
  case BlockFormat::name: return #name;
  switch (format) { TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW) }
#undef TILEWRIGHT_ROW
  return "an unknown format";
}

/// Describes a block-quantized k x n matrix. Its packed bytes are the same for every CPU.
struct BlockLayout {
  /// How the weights are quantized.
  BlockFormat format = BlockFormat::q4_0;
  /// The rows of the matrix. For a GGUF format, they must be whole blocks.
  std::int64_t k = 0;
  /// The columns of the matrix.
  std::int64_t n = 0;
  /// The weights in a block of nbits4 or nbits8, which is a power of two from 16. Leave it 0 for the others.
  std::int32_t block = 0;
  /// The type of the scales. It is f16, but nbits4 and nbits8 may also have f32.
  ElementType scale_type = ElementType::f16;
  /// Whether each block of nbits4 or nbits8 has a zero point of its own.
  bool has_zero_points = false;

  /// Whether two layouts are the same.
  bool operator==(const BlockLayout&) const = default;
};

/// The bytes that a block-quantized matrix takes when it is packed. An invalid layout is refused.
Result<std::size_t> packed_block_bytes(const BlockLayout& layout) noexcept;

namespace detail {

/// Every matmul kernel and rule for one format.
struct BlockTable;

template <BlockFormat Format>
const BlockTable* block_table_of() = delete;

#define TILEWRIGHT_ROW(name, ...)                                \
  extern "C" const BlockTable tilewright_table_##name;           \
  template <>                                                    \
  inline const BlockTable* block_table_of<BlockFormat::name>() { \
    return &tilewright_table_##name;                             \
  }
TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW

/// Null unless `format` is one of `Named`.
template <BlockFormat... Named>
const BlockTable* block_table_among(BlockFormat format) {
  static_assert(sizeof...(Named) > 0, "name the formats that the matrix may have, as in <BlockFormat::q4_0>");
  const BlockTable* table = nullptr;
  ((table = format == Named ? block_table_of<Named>() : table), ...);
  return table;
}

struct BlockMatrix {
  BlockLayout layout;
  const void* data = nullptr;
  const BlockTable* table = nullptr;
};

/// Also refuses a null table, as a format that the app did not name.
Status check_blocks(const char* operation, const BlockMatrix& matrix, std::size_t bytes) noexcept;
Status matmul(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out, const MatmulOptions& options,
              std::size_t* workspace_bytes = nullptr) noexcept;
Status nested_matmul(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out,
                     const MatmulOptions& options, std::size_t* workspace_bytes = nullptr) noexcept;
Status read_columns(const BlockMatrix& rhs, const View<const std::int32_t, 1>& columns,
                    const View<float, 2>& out) noexcept;
Status unpack_rhs(const BlockMatrix& rhs, const View<float, 2>& out) noexcept;

template <std::size_t... Ranks>
Status matmul_of_ranks(const AnyView& lhs, const BlockMatrix& rhs, const AnyView& out,
                       const MatmulOptions& options, std::size_t* workspace_bytes = nullptr) noexcept {
  if constexpr (kIsNested<Ranks...>) {
    return nested_matmul(lhs, rhs, out, options, workspace_bytes);
  } else {
    return matmul(lhs, rhs, out, options, workspace_bytes);
  }
}

constexpr bool is_block_operand(ElementType type) {
  return is_one_of(type, ElementType::f32, ElementType::f16, ElementType::bf16);
}

template <class L, class O>
concept BlockMatmulTypes =
    !std::is_const_v<O> && is_block_operand(kElementType<L>) && is_block_operand(kElementType<O>);

}  // namespace detail

/// A packed, block-quantized matrix, which matmul takes as its rhs. Get one from pack_blocks, view_blocks or
/// a weights file. It never changes, so threads may share it. It can be moved but not copied.
class BlockRhs {
 public:
  /// Makes one that holds no matrix. A matmul refuses it.
  BlockRhs() = default;
  /// For the library's use: see pack_blocks and view_blocks.
  BlockRhs(const detail::BlockMatrix& matrix, bool owned)
      : matrix_(matrix), owned_(owned ? matrix.data : nullptr) {}
  /// Takes over the matrix of `other`, and leaves that empty.
  BlockRhs(BlockRhs&& other) noexcept
      : matrix_(std::exchange(other.matrix_, {})), owned_(std::move(other.owned_)) {}
  /// Frees any memory that this owns, and takes over the matrix of `other`.
  BlockRhs& operator=(BlockRhs&& other) noexcept {
    matrix_ = std::exchange(other.matrix_, {});
    owned_ = std::move(other.owned_);
    return *this;
  }

  /// The size and the format of the matrix.
  const BlockLayout& layout() const { return matrix_.layout; }
  /// The packed bytes. There are `packed_block_bytes(layout())` of them.
  const void* data() const { return matrix_.data; }

  /// For the library's use.
  operator const detail::BlockMatrix&() const { return matrix_; }

 private:
  detail::BlockMatrix matrix_;
  std::unique_ptr<const void, detail::Free> owned_;
};

/// Uses bytes that were packed earlier, without copying them, so they must outlive the result. They must be
/// aligned to 4 bytes, and are read fastest if they start at a multiple of 64.
template <BlockFormat... Named>
Result<BlockRhs> view_blocks(const BlockLayout& layout, const void* data, std::size_t bytes) noexcept {
  const detail::BlockMatrix matrix = {layout, data, detail::block_table_among<Named...>(layout.format)};
  const Status status = detail::check_blocks("view_blocks", matrix, bytes);
  if (!status.ok()) return status;
  return BlockRhs(matrix, false);
}

/// A matmul with a block-quantized rhs. The lhs, `out` and the bias are each f32, f16 or bf16. A row of `out`
/// has the same bits however many other rows and threads the call has.
template <class L, class O, std::size_t LhsRank, std::size_t Rank>
  requires detail::BlockMatmulTypes<L, O>
Status matmul(const View<L, LhsRank>& lhs, const BlockRhs& rhs, const View<O, Rank>& out,
              const MatmulOptions& options = detail::kDefaultOptions<float>) noexcept {
  return detail::matmul_of_ranks<LhsRank, Rank>(lhs, rhs, out, options);
}

/// The size of the workspace that such a matmul needs. The views may have null data.
template <class L, class O, std::size_t LhsRank, std::size_t Rank>
  requires detail::BlockMatmulTypes<L, O>
Result<std::size_t> matmul_workspace_bytes(const View<L, LhsRank>& lhs, const BlockRhs& rhs,
                                           const View<O, Rank>& out,
                                           const MatmulOptions& options = {}) noexcept {
  std::size_t bytes = 0;
  return detail::size_if_ok(detail::matmul_of_ranks<LhsRank, Rank>(lhs, rhs, out, options, &bytes), bytes);
}

/// Stores column `columns[i]` of the k x n matrix in row i of `out`, as floats. A file keeps weights as n x
/// k, so these are its rows. That lets one packed matrix serve as a model's embeddings and as its output
/// layer.
inline Status read_columns(const BlockRhs& rhs, const View<const std::int32_t, 1>& columns,
                           const View<float, 2>& out) noexcept {
  return detail::read_columns(rhs, columns, out);
}

/// Stores the values that the codes stand for in a plain k x n matrix.
inline Status unpack_rhs(const BlockRhs& packed, const View<float, 2>& out) noexcept {
  return detail::unpack_rhs(packed, out);
}

}  // namespace tilewright
