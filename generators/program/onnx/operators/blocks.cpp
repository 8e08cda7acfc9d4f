#include "program/onnx/operators/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "contract/basics.h"
#include "program/graph/constant_data.h"
#include "program/graph/patterns.h"
#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/products.h"

namespace tilewright::gen::onnx {
namespace {

// The one value of 'accuracy_level' that lets a product round its lhs to 8 bits.
constexpr std::int64_t kByteAccuracy = 4;

// Integer number `which` of those with `bits` bits in a byte, counting from its lowest bits, as an i32.
Expr field_of(Expr byte, int bits, Expr which) {
  const Expr at_top = byte.to(Element::i32).apply(ScalarOp::shli, 32 - bits * (which.to(Element::i32) + 1));
  return at_top.apply(byte.is_unsigned() ? ScalarOp::shrui : ScalarOp::shrsi, at_top.like(32 - bits));
}

// The first `count` integers of `bits` bits along the last axis of `bytes`, each in a byte of its own.
Operand split_bytes(Call& c, const Operand& bytes, int bits, Scalar count) {
  const Shape& shape = bytes.tensor->shape;
  const int last = static_cast<int>(shape.size()) - 1;
  const Formula field = [&](const Exprs& in) {
    return field_of(in[0], bits, c.index(last + 1)).to(Element::i8);
  };
  Tensor all = bytes.tensor;
  if (bits < 8) {
    all = c.map(concatenate({shape, {c.size(8 / bits)}}),
                {{all, identity_dims(shape.size()), bytes.is_unsigned}}, field);
    all = c.reshape(all, replaced(shape, last, {c.expr(shape[last]) * (8 / bits)}));
  }
  return {sliced(c, all, last, c.size(0), count), bytes.is_unsigned};
}

Integers extents_of_elements(const Operand& operand) {
  return operand.nibbles.value_or(static_extents(operand.tensor->shape));
}

void require_block_size(Call& c, std::int64_t block) {
  if (block < 16 || block > INT32_MAX || !std::has_single_bit<std::uint64_t>(block))
    c.fail(fmt::format("'block_size' is {}, but must be a power of two from 16", block));
}

// The attributes and the inputs of a MatMulNBits, whose weights are n rows of k.
class NBitsProduct {
 public:
  explicit NBitsProduct(Call& c)
      : c_(c),
        k_(extent("K")),
        n_(extent("N")),
        block_(extent("block_size")),
        bits_(static_cast<int>(c.integer("bits", 4))) {
    require_block_size(c, block_);
    blocks_ = detail::ceil_div(k_, block_);
    const Scalar depth = c.input(kLhs, 1)->shape.back();
    c.require(equal(c.expr(depth), k_), "input 0 has rows of {}, but 'K' is {}", {depth, c.size(k_)});
    if (c.input(kLhs)->type == Element::f64) c.fail("it cannot multiply doubles");
    const auto is_bytes = [&](int i) { return c.operand(i).type() == DataType{Element::i8, true}; };
    if (!is_bytes(kCodes)) c.fail("the weights in input 1 must be uint8");
    if (c.has(kZeros) && !is_bytes(kZeros) && c.input(kZeros)->type != c.input(kLhs)->type)
      c.fail("the zero points in input 3 must be uint8, or have the type of input 0");
    require_elements(kCodes, n_ * blocks_ * block_ / 8 * bits_, "bytes of weights");
    require_elements(kScales, n_ * blocks_, "scales");
    if (c.has(kZeros))
      require_elements(kZeros, n_ * zeros_in_row(),
                       is_bytes(kZeros) ? "bytes of zero points" : "zero points");
    if (c.has(kBias)) require_elements(kBias, n_, "elements of bias");
    if (c.has(kGroups)) {
      const Expr count = c.product(c.input(kGroups)->shape);
      c.require(count >= k_, "'g_idx' has {} elements, but 'K' is {}", {count, c.size(k_)});
    }
  }

  void build() {
    const Tensor blocks = packed();
    const Tensor sums = matmul(c_, c_.input(kLhs), blocks ? blocks : c_.transpose(dequantized(), {1, 0}));
    const DataType type = c_.operand(kLhs).type();
    if (!c_.has(kBias)) return c_.give({c_.convert({sums}, type), false, true});
    c_.give(elementwise_onto(c_, {{sums, false, true}, {c_.reshape(c_.input(kBias), {c_.size(n_)})}},
                             [&](const Exprs& x) { return (x[0] + x[1].widened()).to(type); }));
  }

 private:
  enum : int { kLhs, kCodes, kScales, kZeros, kGroups, kBias };

  std::int64_t extent(std::string_view name) const {
    const std::int64_t value = c_.integer(name);
    if (value < 0 || value > INT32_MAX) c_.fail(fmt::format("'{}' cannot be {}", name, value));
    return value;
  }

  // Exporters disagree on the shapes of these inputs, and often flatten them.
  void require_elements(int input, std::int64_t needed, std::string_view what) {
    const Expr count = c_.product(c_.input(input)->shape);
    c_.require(equal(count, needed), fmt::format("input {} has {{}} {}, but must have {{}}", input, what),
               {count, c_.size(needed)});
  }

  bool has_packed_zeros() const { return c_.has(kZeros) && c_.input(kZeros)->type == Element::i8; }
  // Of the input's own elements. Each row of packed ones starts on a byte.
  std::int64_t zeros_in_row() const {
    return has_packed_zeros() ? detail::ceil_div(blocks_ * bits_, 8) : blocks_;
  }
  int middle() const { return 1 << (bits_ - 1); }

  // Whether 'g_idx', which gives the block of each position along k, says only what goes without saying.
  bool has_blocks_in_order() {
    if (!c_.has(kGroups)) return true;
    const Tensor groups = c_.input(kGroups);
    if (!groups->as<node::Constant>()) return false;
    for (std::int64_t i = 0; i < k_; ++i) {
      if (!constant_element(c_.b.scalars(), groups, i)->is(i / block_)) return false;
    }
    return true;
  }

  Tensor packed() {
    if (!c_.options.packs_blocks || k_ == 0 || n_ == 0) return nullptr;
    StoredBlocks source = {k_,
                           n_,
                           block_,
                           {c_.input(kCodes), bits_, false, 1, blocks_ * block_},
                           {c_.input(kScales), 0, false, 1, blocks_},
                           {},
                           middle()};
    if (c_.has(kZeros)) {
      source.zeros = has_packed_zeros()
                         ? StoredBlocks::Matrix{c_.input(kZeros), bits_, false, 1, zeros_in_row() * 8 / bits_}
                         : StoredBlocks::Matrix{c_.input(kZeros), 0, false, 1, blocks_};
    }
    const bool quantizes_lhs =
        c_.options.quantizes_activations || c_.integer("accuracy_level", 0) == kByteAccuracy;
    const Tensor blocks =
        has_blocks_in_order() ? c_.b.blocks({c_.input(kCodes)->origin}, source, quantizes_lhs) : nullptr;
    constexpr std::string_view kSlow =
        "this MatMulNBits, and any like it, dequantizes all of its weights in each call, which is slow; the "
        "block kernels need constant weights, whole zero points, and blocks that 'g_idx' does not reorder";
    const auto is_this = [&](const std::string& warning) { return warning.ends_with(kSlow); };
    if (!blocks && std::ranges::none_of(c_.b.graph().warnings, is_this)) c_.b.warn(c_.site.origin.at, kSlow);
    return blocks;
  }

  Operand rows_of(int input, std::int64_t length) {
    return {c_.reshape(c_.input(input), c_.sizes({n_, length})), c_.operand(input).is_unsigned};
  }

  // From a value for each block, one for each weight.
  Operand for_each_weight(const Operand& values) {
    const Shape shape = c_.sizes({n_, k_});
    if (!c_.has(kGroups))
      return {sliced(c_, repeated(c_, values.tensor, 1, c_.size(block_), true), 1, c_.size(0), shape[1]),
              values.is_unsigned};
    const Tensor listed = c_.reshape(c_.input(kGroups), {c_.product(c_.input(kGroups)->shape)});
    const Formula gather = [&](const Exprs& group) {
      return c_.b.extract(c_.site, values.tensor, {c_.index(0), group[0].to(Element::index)});
    };
    return {c_.map(shape, {{sliced(c_, listed, 0, c_.size(0), shape[1]), {1}}}, gather), values.is_unsigned};
  }

  // The n x k weights, as f32.
  Tensor dequantized() {
    std::vector<Operand> parts = {
        split_bytes(c_, rows_of(kCodes, blocks_ * block_ / 8 * bits_), bits_, c_.size(k_)),
        for_each_weight(rows_of(kScales, blocks_))};
    if (c_.has(kZeros)) {
      const Operand zeros = rows_of(kZeros, zeros_in_row());
      parts.push_back(
          for_each_weight(has_packed_zeros() ? split_bytes(c_, zeros, bits_, c_.size(blocks_)) : zeros));
    }
    return elementwise_onto(c_, parts,
                            [&](const Exprs& x) {
                              const Expr code = x[0].to(Element::f32);
                              return (code - (x.size() > 2 ? x[2].to(Element::f32) : code.like(middle()))) *
                                     x[1].widened();
                            })
        .tensor;
  }

  Call& c_;
  std::int64_t k_;
  std::int64_t n_;
  std::int64_t block_;
  int bits_;
  std::int64_t blocks_ = 0;  // in a row
};

// The data or the zero points of a GatherBlockQuantized. Bytes of uint8 hold several along the last axis.
class CodeTable {
 public:
  CodeTable(Call& c, const Operand& operand, int bits)
      : extents(extents_of_elements(operand)), c_(c), bits_(bits), is_unsigned_(operand.is_unsigned) {
    if (!is_static(operand.tensor->shape)) c.unsupported("of a table with a dynamic shape");
    if (extents.empty()) c.fail("its data and its zero points cannot be scalars");
    if (!operand.nibbles) extents.back() *= 8 / bits;
    bytes_ = c.reshape(operand.tensor, {c.product(operand.tensor->shape)});
  }

  Expr at(const Shape& indices) const {
    Expr position = c_.size(0);
    for (std::size_t d = 0; d < indices.size(); ++d) position = position * extents[d] + indices[d];
    const Scalar byte = c_.b.extract(c_.site, bytes_, {position / (8 / bits_)});
    return field_of(c_.expr(byte, is_unsigned_), bits_, position % (8 / bits_));
  }

  Integers extents;

 private:
  Call& c_;
  Tensor bytes_;
  int bits_;
  bool is_unsigned_;
};

// It dequantizes only what it gathers. An index that is out of range gives zeros.
void build_block_gather(Call& c) {
  const Operand& data = c.operand(0);
  if (!data.nibbles && data.type() != DataType{Element::i8, true})
    c.fail("its data must be int4, uint4 or uint8");
  if (c.has(3) &&
      (c.operand(3).type() != data.type() || c.operand(3).nibbles.has_value() != data.nibbles.has_value()))
    c.fail("the zero points in input 3 must have the type of input 0");
  const int bits = data.nibbles ? 4 : static_cast<int>(c.integer("bits", 4));
  const CodeTable codes(c, data, bits);
  const int axis = c.axis(c.integer("gather_axis", 0), codes.extents.size());
  const int blocked = c.axis(c.integer("quantize_axis", 1), codes.extents.size());
  const std::int64_t block = c.integer("block_size", 128);
  require_block_size(c, block);
  Integers of_blocks = codes.extents;
  of_blocks[blocked] = detail::ceil_div(of_blocks[blocked], block);
  if (static_extents(c.input(2)->shape) != of_blocks)
    c.fail(fmt::format("the scales are {}, but must be {}", extents_text(static_extents(c.input(2)->shape)),
                       extents_text(of_blocks)));
  const auto zeros = c.has(3) ? std::optional(CodeTable(c, c.operand(3), bits)) : std::nullopt;
  if (!data.nibbles) of_blocks.back() = detail::round_up(of_blocks.back(), 8 / bits);
  if (zeros && zeros->extents != of_blocks)
    c.fail(fmt::format("the zero points are {}, but must be {}", extents_text(zeros->extents),
                       extents_text(of_blocks)));

  const Shape shape = replaced(c.sizes(codes.extents), axis, c.input(1)->shape);
  const std::size_t after = axis + c.input(1)->rank();
  const std::int64_t rows = codes.extents[axis];
  c.give(Operand{c.map(shape, {{c.input(1), dims_between(axis, after)}}, [&](const Exprs& index) {
    const Expr given = index[0].to(Element::index);
    const Expr is_inside = (given >= -rows) & (given < rows);
    Shape position;
    for (const int d : other_dims(dims_between(axis, after), shape.size())) position.push_back(c.index(d));
    position.insert(position.begin() + axis, select(is_inside, select(given < 0, given + rows, given), 0));
    const Expr code = codes.at(position);
    position[blocked] = c.expr(position[blocked]) / block;
    const Expr zero = zeros ? zeros->at(position) : code.like(data.nibbles ? 0 : 1 << (bits - 1));
    const Expr scale = c.expr(c.b.extract(c.site, c.input(2), position));
    const Expr value = (code - zero).to(scale.widened()->type) * scale.widened();
    return select(is_inside, value, 0).to(scale->type);
  })});
}

constexpr Operator kBlockOperators[] = {
    {"com.microsoft.GatherBlockQuantized", "cif?c", "gather_axis quantize_axis block_size bits=2|4|8",
     build_block_gather, 0},
    {"com.microsoft.MatMulNBits", "FqF?niF", "K N block_size bits=2|4|8 accuracy_level weight_prepacked=0",
     [](Call& c) { NBitsProduct(c).build(); }, 0},
};

}  // namespace

std::shared_ptr<const BlockedMatrix> blocked_matrix(Call& c) {
  const Operand& codes = c.operand(0);
  const Integers extents = extents_of_elements(codes);
  const std::int64_t block = c.integer("block_size", 0);
  if (!codes.tensor->as<node::Constant>() || codes.tensor->type != Element::i8 || extents.size() != 2)
    return nullptr;
  // Bytes with a scale for each column have kernels of their own. For 4 bits, that is one block along k.
  const bool is_by_column =
      block == 0 && codes.nibbles && c.input(1)->rank() == 1 && count_elements(c.input(1)->shape) > 1;
  if (!is_by_column && (block <= 0 || block > INT32_MAX || c.input(1)->rank() != 2)) return nullptr;
  const int axis = c.axis(c.integer("axis", 1), 2);
  const int k_axis = is_by_column ? 1 - axis : axis;
  const std::int64_t k = extents[k_axis];
  const std::int64_t n = extents[1 - k_axis];
  Integers of_blocks = is_by_column ? Integers{n} : extents;
  if (!is_by_column) of_blocks[k_axis] = detail::ceil_div(k, block);
  if (extents_of_elements(c.operand(1)) != of_blocks ||
      (c.has(2) && extents_of_elements(c.operand(2)) != of_blocks))
    return nullptr;
  const auto matrix = [&](const Operand& of) {
    const Integers own = extents_of_elements(of);
    const Integers strides =
        own.size() == 1 ? Integers{0, 1} : pick(Integers{own[1], 1}, {k_axis, 1 - k_axis});
    const int bits = is_float(of.tensor->type) ? 0 : of.nibbles ? 4 : 8;
    return StoredBlocks::Matrix{of.tensor, bits, !of.is_unsigned, strides[0], strides[1]};
  };
  StoredBlocks source = {k, n, is_by_column ? k : block, matrix(codes), matrix(c.operand(1))};
  if (c.has(2)) source.zeros = matrix(c.operand(2));
  return std::make_shared<BlockedMatrix>(BlockedMatrix{source, k_axis, codes.tensor->origin});
}

Tensor blocks_behind(Call& c, const Operand& operand, int k_axis) {
  const BlockedMatrix* matrix = operand.blocks.get();
  if (!matrix || matrix->k_axis != k_axis || !c.options.packs_blocks) return nullptr;
  return c.b.blocks({matrix->origin}, matrix->source, c.options.quantizes_activations);
}

Operand widened_nibbles(Call& c, const Operand& constant) {
  const Shape shape = c.sizes(*constant.nibbles);
  return {c.reshape(split_bytes(c, constant, 4, c.product(shape)).tensor, shape), constant.is_unsigned};
}

std::span<const Operator> block_operators() { return kBlockOperators; }

}  // namespace tilewright::gen::onnx
