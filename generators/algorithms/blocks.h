// What a matmul with block-quantized weights computes. contract/block_coding.h describes the weights, and
// contract/block_table.h the quantized lhs. Halide lists dimensions innermost first.
#pragma once

#include <Halide.h>

#include <optional>

#include "algorithms/matmul.h"
#include "contract/block_table.h"

namespace tilewright::gen {

/// One stretch of memory, read as any type. An index counts values of that type.
using Memory = std::function<Halide::Expr(Halide::Type type, const Halide::Expr& index)>;

/// The parts of a packed matrix, by group g and column n. All else follows from the coding.
class BlockWeights {
 public:
  /// A block has `groups` groups, which is a power of two.
  BlockWeights(const detail::BlockCoding& coding, Memory memory, Halide::Expr groups,
               Halide::Expr panel_bytes);

  const detail::BlockCoding& coding() const { return coding_; }

  /// A u8 code of a quad. That of weight j of column n is byte 4 * n + j.
  Halide::Expr code(const Halide::Expr& byte, const Halide::Expr& quad, const Halide::Expr& g) const;
  /// The four codes of a quad, as the bytes of a u32.
  Halide::Expr codes(const Halide::Expr& quad, const Halide::Expr& g, const Halide::Expr& n) const;

  // These are f32, and exact.
  Halide::Expr scale(const Halide::Expr& g, const Halide::Expr& n) const;
  /// The offset or the zero, for a coding that has one.
  Halide::Expr shift(const Halide::Expr& g, const Halide::Expr& n) const;

  /// The weight itself, rounded once.
  Halide::Expr value(const Halide::Expr& j, const Halide::Expr& quad, const Halide::Expr& g,
                     const Halide::Expr& n) const;

 private:
  /// `at` counts bytes from the start of g's block, and `index` counts values from there.
  Halide::Expr load(Halide::Type type, const Halide::Expr& at, const Halide::Expr& index,
                    const Halide::Expr& g, const Halide::Expr& panel) const;
  Halide::Expr field(ElementType type, const Halide::Expr& at, const Halide::Expr& g,
                     const Halide::Expr& n) const;
  Halide::Expr joined_planes(Halide::Type type, const Halide::Expr& index, const Halide::Expr& quad,
                             const Halide::Expr& g, const Halide::Expr& panel) const;
  Halide::Expr place_in_block(const Halide::Expr& g) const;
  /// One of BlockCoding's offsets, for blocks of this size.
  Halide::Expr offset_of(std::int64_t (detail::BlockCoding::*place)(std::int64_t) const) const;

  detail::BlockCoding coding_;
  Memory memory_;
  Halide::Expr groups_;
  Halide::Expr panel_bytes_;
};

/// A row of the lhs as quantized groups. The memory holds row m.
struct QuantizedRows {
  detail::BlockCoding coding;
  std::function<Memory(const Halide::Expr& m)> row;

  Halide::Expr code(const Halide::Expr& k, const Halide::Expr& g, const Halide::Expr& m) const {
    return row(m)(Halide::Int(8), g * lhs_group_bytes(coding) + k);
  }
  /// `index` counts values of that type within the field.
  Halide::Expr field(detail::LhsField which, Halide::Type type, const Halide::Expr& g, const Halide::Expr& m,
                     const Halide::Expr& index = 0) const {
    return row(m)(type, g * (lhs_group_bytes(coding) / type.bytes()) +
                            lhs_field_at(coding, which) / type.bytes() + index);
  }
};

/// How the products of codes are added up. The sums are exact, so every way gives the same.
struct ByteSums {
  /// 8-bit codes are multiplied as signed numbers, less 128. Narrower ones are the same either way. The
  /// expanded form holds them so.
  bool is_signed = false;
  /// If not 0, products are first added in 16 bits: this many neighbours along k, from each of as many quads
  /// as cannot overflow. Where even one quad could, each half of a code is multiplied on its own.
  int neighbours = 0;
  /// How many codes of a column are adjacent in the expanded form. Two quads share their two lines.
  int expanded_run = detail::kQuad;

  bool centres(const detail::BlockCoding& coding) const { return is_signed && coding.bits == 8; }
  int run_of(const detail::BlockCoding& coding) const {
    return coding.is_expanded ? expanded_run : detail::kQuad;
  }

  /// A chain then takes quads from each half of a group in turn, as they share their lines. It subtracts its
  /// sum so far from each quad's products, and so the first half of a group of the lhs is stored negated.
  /// LLVM would turn plain additions into a tree, for which there are too few registers.
  bool alternates() const { return neighbours > 1; }

  /// Into how many parts of four bits a code is cut, or 1.
  int digits(const detail::BlockCoding& coding) const;
  /// Whether the middle of the codes' range is taken off in 16 bits, which keeps the sums small enough for
  /// one chain to take a whole group.
  bool starts_narrowly(const detail::BlockCoding& coding) const;
};

/// sums[m, n] = start[m, n] + the sum over groups g of
///
///   lhs_scale[m, g] * (scale[g, n] * (dot[m, g, n] - zero[g, n] * sum[m, g]) + offset[g, n] * sum[m, g])
///
/// where dot is the sum of the products of the group's codes, and sum is that of the codes of the lhs.
struct BlockMatmulAlgorithm {
  BlockMatmulAlgorithm(const QuantizedRows& lhs, const BlockWeights& rhs, const MatmulAlgorithm::Start& start,
                       const Halide::Expr& groups, ByteSums way);

  Halide::Var n{"n"};
  Halide::Var m{"m"};
  Halide::Var g{"g"};
  Halide::Var byte{"byte"};
  Halide::Var quad{"quad"};
  Halide::RDom step;  // over the groups
  /// The x counts within a run and the y counts runs. With narrow sums, they count those of one column, and
  /// chains.
  Halide::RDom terms;
  Halide::Func codes{"codes"};  // of the rhs, as they are multiplied
  Halide::Func lhs_codes{"lhs_codes"};
  Halide::Func dot{"dot"};
  Halide::Func sums{"sums"};

  /// A chain is the quads whose products one 16-bit sum takes.
  struct Narrow {
    int length = 0;  // the quads in one
    Halide::Var part{"part"};
    Halide::Var chain{"chain"};
    Halide::RDom neighbours;
    Halide::RDom quads;                 // of a chain
    Halide::Func products{"products"};  // of one quad
    Halide::Func sums{"narrow"};
  };
  std::optional<Narrow> narrow;

 private:
  void add_narrowly(const QuantizedRows& lhs, const BlockWeights& rhs, ByteSums way);
};

/// Word n of a line of the codes of group g, as the expanded form has it.
Halide::Expr expanded_codes(const BlockWeights& rhs, ByteSums way, const Halide::Expr& line,
                            const Halide::Expr& g, const Halide::Expr& n);

/// out[m, n] = start[m, n] + the sum over k of lhs[m, k] * rhs[k, n], for a lhs of floats. It is
/// MatmulAlgorithm with a group as its tile of k, and this as its rhs.
inline MatmulAlgorithm::Input values_of(const BlockWeights& rhs) {
  return [=](const Halide::Expr& k, const Halide::Expr& g, const Halide::Expr& n) {
    return rhs.value(k % detail::kQuad, k / detail::kQuad, g, n);
  };
}

/// Quantizes groups of floats to i8, so that the largest magnitude in each becomes 127. A NaN or an infinity
/// makes its group's scale one too.
struct QuantizeGroups {
  using Input = std::function<Halide::Expr(const Halide::Expr& k, const Halide::Expr& g)>;
  QuantizeGroups(const Input& x, const detail::BlockCoding& coding, ByteSums way);

  Halide::Var k{"k"};
  Halide::Var g{"g"};
  Halide::Var j{"j"};
  Halide::RDom in_group;
  Halide::RDom quads;
  Halide::Func largest{"largest"};  // as the bits of an f32
  Halide::Func total{"total"};      // of weight j of every quad
  // The parts of a quantized group.
  Halide::Func scale{"scale"};
  Halide::Func code{"code"};
  /// What a dot product starts from so as to take the middle of the range off every code of the rhs: an i32,
  /// or two narrow sums.
  Halide::Func start{"start"};
  Halide::Func sum{"sum"};  // of the codes, as an f32
};

}  // namespace tilewright::gen
