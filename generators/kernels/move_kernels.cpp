#include "kernels/move_kernels.h"

#include <fmt/format.h>

#include <cstddef>

#include "algorithms/move.h"
#include "halide/kernel_builder.h"
#include "scheduling/move_shuffles.h"

namespace tilewright::gen {
namespace {

using detail::MoveArguments;
using detail::OddTile;
using detail::StreamArguments;

/// A kernel under construction: the dimensions of its tile, innermost first, and then its run-time loops.
class MoveBuilder : public KernelBuilder {
 public:
  explicit MoveBuilder(int element_bytes) : type_(Halide::UInt(8 * element_bytes)) {}

  Halide::Var add_dim(const Halide::Expr& extent, const Halide::Expr& from, const Halide::Expr& to) {
    from_.push_back({from});
    to_.push_back({to, extent});
    return index_.emplace_back();
  }

  Halide::Func copy() { return store(define_copy(source(type_), index_)); }

  Halide::Func convert(ElementType from, ElementType to) {
    return store(define_conversion(source(halide_type(from)), halide_type(to), index_));
  }

  Halide::Expr row_from(int bit) { return stride("row_from", offsetof(MoveArguments, row_from), bit); }
  Halide::Expr column_to(int bit) { return stride("column_to", offsetof(MoveArguments, column_to), bit); }

  Halide::Expr bits() {
    return Halide::cast(type_, scalar("bits", Halide::UInt(64), offsetof(MoveArguments, bits)));
  }

  Halide::Func fill() {
    add_loops();
    return store(define_fill(bits(), index_));
  }

 private:
  Halide::Expr stride(std::string_view name, std::size_t offset, int bit) {
    return integer(fmt::format("{}{}", name, bit), offset + bit * sizeof(std::int32_t));
  }

  Halide::ImageParam source(Halide::Type type) {
    add_loops();
    return input("from", type, offsetof(MoveArguments, from), from_);
  }

  void add_loops() {
    using Loop = MoveArguments::Loop;
    for (int i = 0; i < detail::kMoveLoops; ++i) {
      const std::size_t loop = offsetof(MoveArguments, loops) + i * sizeof(Loop);
      const Halide::Expr count = integer(fmt::format("count{}", i), loop + offsetof(Loop, count));
      const Halide::Expr from = integer(fmt::format("from{}", i), loop + offsetof(Loop, from));
      const Halide::Expr to = integer(fmt::format("to{}", i), loop + offsetof(Loop, to));
      add_dim(count, from, to);
    }
  }

  Halide::Func store(const Halide::Func& func) {
    output(func, offsetof(MoveArguments, to), to_);
    return func;
  }

  Halide::Type type_;
  std::vector<Halide::Var> index_;
  std::vector<BufferDim> from_;
  std::vector<BufferDim> to_;
};

template <class Define>
LoweredKernel lower_run(const MoveKernel& kernel, int run, const Define& define) {
  MoveBuilder builder(kernel.element_bytes);
  const Halide::Var element = builder.add_dim(run, 1, 1);
  Halide::Func to = define(builder);
  if (run > 1) to.vectorize(element);
  LoweredKernel lowered = builder.lower(kernel.symbol, kernel.machine);
  if (kernel.streams) stream_stores(lowered, detail::kStreamedPieceBytes);
  return lowered;
}

template <class Rule>
LoweredKernel lower_transpose(const MoveKernel& kernel, const Rule& rule, MoveBuilder& builder,
                              const std::vector<Halide::Var>& dims) {
  mark_tile(builder.copy(), dims);
  const Halide::Expr zero = kernel.streams ? builder.bits() : Halide::Expr();
  LoweredKernel lowered = builder.lower(kernel.symbol, kernel.machine);
  transpose_in_registers(lowered, rule.tile, kernel.element_bytes,
                         rule.vector_bytes > 0 ? rule.vector_bytes : kernel.machine.vector_bytes);
  if (kernel.streams) stream_stores(lowered, detail::kStreamedPieceBytes, zero);
  return lowered;
}

}  // namespace

LoweredKernel MoveKernel::copy(int run) const {
  return lower_run(*this, run, std::mem_fn(&MoveBuilder::copy));
}

LoweredKernel MoveKernel::fill(int run) const {
  return lower_run(*this, run, std::mem_fn(&MoveBuilder::fill));
}

LoweredKernel MoveKernel::convert(int run, ElementType from, ElementType to) const {
  return lower_run(*this, run, [&](MoveBuilder& builder) { return builder.convert(from, to); });
}

LoweredKernel MoveKernel::transpose(const TransposeRule& rule) const {
  const detail::TransposeTile& tile = rule.tile;
  MoveBuilder builder(element_bytes);
  const int cell = 1 << tile.cell;
  std::vector<Halide::Var> dims = {builder.add_dim(cell, 1, 1)};
  for (int bit = 0; bit < tile.rows; ++bit) {
    const Halide::Expr from = bit < tile.adjacent_rows ? cell << tile.columns << bit : builder.row_from(bit);
    dims.push_back(builder.add_dim(2, from, cell << bit));
  }
  for (int bit = 0; bit < tile.columns; ++bit) {
    const Halide::Expr to = bit < tile.adjacent_columns ? cell << tile.rows << bit : builder.column_to(bit);
    dims.push_back(builder.add_dim(2, cell << bit, to));
  }
  return lower_transpose(*this, rule, builder, dims);
}

LoweredKernel MoveKernel::transpose(const OddRule& rule) const {
  const auto& [cell, rows, columns, dense] = rule.tile;
  MoveBuilder builder(element_bytes);
  const Halide::Expr row_from = dense == OddTile::Dense::from ? columns * cell : builder.row_from(0);
  const Halide::Expr column_to = dense == OddTile::Dense::to ? rows * cell : builder.column_to(0);
  return lower_transpose(*this, rule, builder,
                         {builder.add_dim(cell, 1, 1), builder.add_dim(rows, row_from, cell),
                          builder.add_dim(columns, cell, column_to)});
}

LoweredKernel MoveKernel::stream() const {
  KernelBuilder builder;
  const int line = detail::kCacheLine / element_bytes;
  const std::vector<BufferDim> dims = {{1, line},
                                       {line, builder.integer("lines", offsetof(StreamArguments, lines))}};
  const Prefetch prefetch = {
      .address = builder.scalar("prefetch", Halide::UInt(64), offsetof(StreamArguments, prefetch)),
      .stride = builder.integer("prefetch_step", offsetof(StreamArguments, prefetch_step)),
      .steps = 1,
      .lines = 1,
      .cache = 2};
  const std::vector<Halide::Var> index = {Halide::Var("element"), Halide::Var("line")};
  Halide::Func to = define_copy(
      builder.input("from", Halide::UInt(8 * element_bytes), offsetof(StreamArguments, from), dims), index);
  builder.output(to, offsetof(StreamArguments, to), dims);
  // Arm streams only pairs of vectors.
  const int piece_bytes = std::max(machine.vector_bytes, 32);
  to.vectorize(index[0], piece_bytes / element_bytes).unroll(index[0]);
  LoweredKernel kernel = builder.lower(symbol, machine);
  stream_stores(kernel, piece_bytes);
  insert_prefetch(kernel, "line", prefetch);
  return kernel;
}

std::string name_of(const OddTile& tile) {
  constexpr const char* kDenseSides[] = {"", "_from", "_to"};
  return fmt::format("{}x{}x{}{}", tile.rows, tile.columns, tile.cell,
                     kDenseSides[static_cast<int>(tile.dense)]);
}

std::string name_of(const detail::TransposeTile& tile) {
  std::string name = fmt::format("{}x{}x{}", 1 << tile.rows, 1 << tile.columns, 1 << tile.cell);
  if (tile.adjacent_rows > 0) name += fmt::format("_from{}", 1 << tile.adjacent_rows);
  if (tile.adjacent_columns > 0) name += fmt::format("_to{}", 1 << tile.adjacent_columns);
  return name;
}

}  // namespace tilewright::gen
