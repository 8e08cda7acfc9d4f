#include "algorithms/blocks.h"

#include <bit>
#include <limits>

#include "contract/types.h"

namespace tilewright::gen {
namespace {

using detail::BlockCoding;
using detail::kPanelColumns;
using detail::kQuad;
using detail::Shift;
using Halide::cast;
using Halide::Expr;

constexpr int kHalfCodeBits = 4;

/// How many products of a code of `bits` with one of the lhs an i16 can hold.
constexpr int narrow_room(int bits) { return INT16_MAX / (((1 << bits) - 1) * detail::kLargestLhsCode); }

/// The same for 8-bit codes as signed numbers.
constexpr int kCentredRoom = INT16_MAX / (-INT8_MIN * detail::kLargestLhsCode);

/// A quad shares its line with one from the other half of its group, so kernels take the halves in turn.
Expr quad_of_turn(const BlockCoding& coding, const Expr& turn) {
  return turn % 2 * (coding.quads() / 2) + turn / 2;
}

/// A code as `way` multiplies it.
Expr as_factor(const Expr& code, const BlockCoding& coding, ByteSums way) {
  if (!way.is_signed) return code;
  return Halide::reinterpret<std::int8_t>(way.centres(coding) && !coding.is_expanded ? code ^ 0x80 : code);
}

/// Halide wants bounds for every index, and finds none for a mask or a shift that only the call knows.
Expr bounded(const Expr& count) { return Halide::unsafe_promise_clamped(count, 0, detail::kMostBlockDepth); }

}  // namespace

BlockWeights::BlockWeights(const BlockCoding& coding, Memory memory, Expr groups, Expr panel_bytes)
    : coding_(coding),
      memory_(std::move(memory)),
      groups_(std::move(groups)),
      panel_bytes_(std::move(panel_bytes)) {}

Expr BlockWeights::offset_of(std::int64_t (BlockCoding::*place)(std::int64_t) const) const {
  const auto at = [&](int groups) { return static_cast<int>((coding_.*place)(groups)); };
  return at(0) + (at(1) - at(0)) * groups_;
}

Expr BlockWeights::place_in_block(const Expr& g) const { return bounded(g & (groups_ - 1)); }

Expr BlockWeights::load(Halide::Type type, const Expr& at, const Expr& index, const Expr& g,
                        const Expr& panel) const {
  const Expr block = bounded(g >> cast<unsigned>(Halide::count_trailing_zeros(groups_)));
  const int bytes = type.bytes();
  return memory_(type, panel * (panel_bytes_ / 4) * (4 / bytes) +
                           block * (offset_of(&BlockCoding::block_bytes) / bytes) + at / bytes + index);
}

Expr BlockWeights::field(ElementType type, const Expr& at, const Expr& g, const Expr& n) const {
  const detail::TypeRow& row = detail::row_of(type);
  const Halide::Type stored = row.is_float()            ? Halide::Float(row.bits)
                              : type == ElementType::i8 ? Halide::Int(8)
                                                        : Halide::UInt(8);
  const Expr value = load(stored, at, n % kPanelColumns, g, n / kPanelColumns);
  return cast<float>(row.is_float() ? value : cast<int>(value));
}

/// `type` is one byte, or four that are all treated alike.
Expr BlockWeights::joined_planes(Halide::Type type, const Expr& index, const Expr& quad, const Expr& g,
                                 const Expr& panel) const {
  const Expr group = offset_of(&BlockCoding::codes_at) + place_in_block(g) * int(coding_.group_bytes());
  Expr code = cast(type, 0);
  for (int p = 0; p < coding_.planes(); ++p) {
    const detail::Plane plane = coding_.plane(p);
    const Expr line = plane.first_line + quad % plane.lines;
    const Expr stored = load(type, group + line * detail::kCodeLineBytes, index, g, panel);
    if (plane.bits == 8) return stored;
    const unsigned mask = ((1U << plane.bits) - 1) * 0x01010101U >> (32 - type.bits());
    code = code | (stored >> cast(type, quad / plane.lines * plane.bits) & cast(type, Expr(mask)))
                      << plane.low_bit;
  }
  return code;
}

Expr BlockWeights::code(const Expr& byte, const Expr& quad, const Expr& g) const {
  return joined_planes(Halide::UInt(8), byte % detail::kCodeLineBytes, quad, g,
                       byte / detail::kCodeLineBytes);
}

Expr BlockWeights::codes(const Expr& quad, const Expr& g, const Expr& n) const {
  return joined_planes(Halide::UInt(32), n % kPanelColumns, quad, g, n / kPanelColumns);
}

Expr BlockWeights::scale(const Expr& g, const Expr& n) const {
  Expr of_block = field(coding_.scale_type, 0, g, n);
  if (!coding_.has_sub_scales) return of_block;
  const Expr at = int(coding_.sub_scales_at()) + place_in_block(g) * kPanelColumns;
  return times(of_block, field(ElementType::i8, at, g, n));
}

Expr BlockWeights::shift(const Expr& g, const Expr& n) const {
  Expr of_block = field(coding_.shift_type(), int(coding_.shifts_at()), g, n);
  if (!coding_.has_sub_scales) return of_block;
  const Expr at = offset_of(&BlockCoding::sub_offsets_at) + place_in_block(g) * kPanelColumns;
  return times(of_block, field(ElementType::i8, at, g, n));
}

Expr BlockWeights::value(const Expr& j, const Expr& quad, const Expr& g, const Expr& n) const {
  const Expr q = cast<int>(codes(quad, g, n) >> cast<unsigned>(8 * j) & 0xff);
  switch (coding_.shift) {
    case Shift::none: return times(cast<float>(q - coding_.middle()), scale(g, n));
    case Shift::zero: return times(minus(cast<float>(q), shift(g, n)), scale(g, n));
    // The product is exact, so it does not matter whether the two are fused. The sum must stay apart from
    // whatever it is multiplied with and added to.
    default: return plus(times(cast<float>(q), scale(g, n)), shift(g, n));
  }
}

int ByteSums::digits(const BlockCoding& coding) const {
  return neighbours != 0 && !is_signed && narrow_room(coding.bits) < 2 ? 2 : 1;
}

bool ByteSums::starts_narrowly(const BlockCoding& coding) const {
  const int products = neighbours * coding.quads();
  const bool is_wanted = coding.shift == Shift::none || products > narrow_room(coding.bits);
  return neighbours == 2 && is_wanted && coding.middle() * detail::kLargestLhsCode * products <= INT16_MAX;
}

BlockMatmulAlgorithm::BlockMatmulAlgorithm(const QuantizedRows& lhs, const BlockWeights& rhs,
                                           const MatmulAlgorithm::Start& start, const Expr& groups,
                                           ByteSums way)
    : step(0, groups, "step") {
  const BlockCoding& coding = rhs.coding();
  // Either the codes or the start may take the middle of their range off.
  const bool has_centre = way.centres(coding) || way.starts_narrowly(coding);
  dot(n, m, g) =
      coding.shift == Shift::none && !has_centre ? lhs.field(detail::kLhsStart, Halide::Int(32), g, m) : 0;
  lhs_codes(byte, m, g) = lhs.code(byte, g, m);
  if (way.neighbours != 0) {
    add_narrowly(lhs, rhs, way);
  } else {
    const int run = way.run_of(coding);
    const int lines = run / kQuad;
    const int width = detail::kCodeLineBytes;
    terms = Halide::RDom(0, run, 0, coding.group / run, "terms");
    const auto place = [&](const Expr& turn) {
      return coding.stored_bits() < 8 ? quad_of_turn(coding, turn) : turn;
    };
    const Expr line = place(quad) * lines + byte / width % lines;
    codes(byte, quad, g) =
        as_factor(rhs.code(byte / (lines * width) * width + byte % width, line, g), coding, way);
    dot(n, m, g) += cast<int>(codes(run * n + terms.x, terms.y, g)) *
                    cast<int>(lhs_codes(run * place(terms.y) + terms.x, m, g));
  }

  // LLVM may fuse and reorder what is not written as an exact operation. Each such sum here has two terms, of
  // which one is such a product, so there is one way to fuse it, and every kernel gives the same bits.
  const Expr products = cast<float>(dot(n, m, step));
  const Expr scale = rhs.scale(step, n);
  Expr of_group = times(products, scale);
  if (coding.shift != Shift::none) {
    const Expr sum = lhs.field(detail::kLhsSum, Halide::Float(32), step, m);
    const Expr shift = rhs.shift(step, n);
    const auto middle = static_cast<float>(coding.middle());
    if (coding.shift == Shift::zero) {
      of_group = times(products - (has_centre ? minus(shift, middle) : shift) * sum, scale);
    } else {
      const Expr of_offset = times(has_centre ? shift + middle * scale : shift, sum);
      // For Arm, LLVM fuses exact products too, and takes whichever of these two suits the kernel.
      of_group = way.is_signed ? plus(of_group, of_offset) : products * scale + of_offset;
    }
  }
  sums(n, m) = start(n, m);
  sums(n, m) += of_group * lhs.field(detail::kLhsScale, Halide::Float(32), step, m);
}

void BlockMatmulAlgorithm::add_narrowly(const QuantizedRows& lhs, const BlockWeights& rhs, ByteSums way) {
  const BlockCoding& coding = rhs.coding();
  const int neighbours = way.neighbours;
  const int halves = way.digits(coding);
  const int room =
      way.centres(coding) ? kCentredRoom : narrow_room(halves == 2 ? kHalfCodeBits : coding.bits);
  const int quads = way.starts_narrowly(coding)
                        ? coding.quads()
                        : std::min<int>(std::bit_floor<unsigned>(room / neighbours), coding.quads());
  auto& [length, part, chain, adjacent, in_chain, products, narrow_sums] = narrow.emplace();
  length = quads;

  adjacent = Halide::RDom(0, neighbours, "adjacent");
  const Expr j = part * neighbours + adjacent;
  const Expr in_group = quad_of_turn(coding, chain / halves * quads + quad);
  const auto low_bit = [&](const Expr& of_chain) { return of_chain % halves * kHalfCodeBits; };
  const Expr code = as_factor(rhs.code(byte, in_group, g), coding, way);
  codes(byte, quad, chain, g) = halves == 2 ? code >> cast<std::uint8_t>(low_bit(chain)) & 0xf : code;
  products(part, n, m, quad, chain, g) = cast<std::int16_t>(0);
  products(part, n, m, quad, chain, g) += cast<std::int16_t>(codes(kQuad * n + j, quad, chain, g)) *
                                          cast<std::int16_t>(lhs_codes(kQuad * in_group + j, m, g));

  in_chain = Halide::RDom(0, quads, "in_chain");
  narrow_sums(part, n, m, chain, g) = way.starts_narrowly(coding)
                                          ? lhs.field(detail::kLhsStart, Halide::Int(16), g, m, part)
                                          : cast<std::int16_t>(0);
  const Expr of_quad = products(part, n, m, in_chain, chain, g);
  const Expr so_far = narrow_sums(part, n, m, chain, g);
  narrow_sums(part, n, m, chain, g) = way.alternates() ? of_quad - so_far : so_far + of_quad;

  terms = Halide::RDom(0, kQuad / neighbours, 0, coding.quads() / quads * halves, "terms");
  dot(n, m, g) += cast<int>(narrow_sums(terms.x, n, m, terms.y, g)) * (1 << low_bit(terms.y));
}

Expr expanded_codes(const BlockWeights& rhs, ByteSums way, const Expr& line, const Expr& g, const Expr& n) {
  const int lines = way.expanded_run / kQuad;
  const Expr column = line % lines * (kPanelColumns / lines) + n / lines;
  Expr codes = rhs.codes(line / lines * lines, g, column);
  for (int i = 1; i < lines; ++i)
    codes = Halide::select(n % lines == i, rhs.codes(line / lines * lines + i, g, column), codes);
  return way.centres(rhs.coding()) ? codes ^ Expr(0x80808080U) : codes;
}

QuantizeGroups::QuantizeGroups(const Input& x, const BlockCoding& coding, ByteSums way)
    : in_group(0, coding.group, "in_group"), quads(0, coding.quads(), "quads") {
  // As integers, magnitudes keep their order, and a NaN is the largest.
  largest(g) = 0;
  largest(g) = Halide::max(largest(g), Halide::reinterpret<int>(x(in_group, g)) & INT32_MAX);
  scale(g) = over(Halide::reinterpret<float>(largest(g)), detail::kLargestLhsCode);
  // The inverse of a subnormal scale could overflow. Such a group gets smaller codes than it asks for.
  const Expr normal = Halide::max(bits_of(scale(g)), bits_of(std::numeric_limits<float>::min()));
  // It is -1 where a code is stored negated, and otherwise 1.
  const auto sign = [&](const Expr& place) {
    return way.alternates() ? (place & (coding.group / 2)) / (coding.group / 4) - 1 : 1;
  };
  const Expr inverse = times(over(1.0F, Halide::reinterpret<float>(normal)), sign(k));
  // Only a group that is not finite can leave the range, and no code of it matters.
  code(k, g) = cast<std::int8_t>(bits_of(Rounded(times(x(k, g), inverse)).shifted));
  total(j, g) = 0;
  total(j, g) += cast<int>(code(kQuad * quads + j, g)) * sign(kQuad * quads);
  const Expr pairs[] = {total(0, g) + total(1, g), total(2, g) + total(3, g)};
  const auto centre = [&](const Expr& codes) { return bits_of(codes * -coding.middle()); };
  start(g) = way.starts_narrowly(coding) ? (centre(pairs[0]) & 0xffff) | centre(pairs[1]) << 16
                                         : centre(pairs[0] + pairs[1]);
  const Expr whole = Halide::reinterpret<int>(start(g));
  sum(g) = cast<float>(
      (way.starts_narrowly(coding) ? (whole >> 16) + cast<int>(cast<std::int16_t>(whole)) : whole) /
      -coding.middle());
}

}  // namespace tilewright::gen
