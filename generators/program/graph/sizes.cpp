#include "program/graph/sizes.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace tilewright::gen {
namespace {

// Anything larger is left as it was written, so that each operation takes constant time.
constexpr std::size_t kMostTerms = 8;
constexpr std::size_t kMostFactors = 16;
constexpr int kMostPartsRead = 96;
// How many minima and maxima a comparison looks into.
constexpr int kMostNestedExtremes = 2;

struct SizeTerm {
  std::int64_t coefficient = 1;
  std::vector<Scalar> factors = {};  // by serial number; none is a constant
};
using SizeSum = std::vector<SizeTerm>;  // by their factors, which differ; no coefficient is 0

bool made_before(Scalar a, Scalar b) { return a->serial < b->serial; }

std::int64_t wrapping(detail::IntegerOp op, std::int64_t a, std::int64_t b) {
  return detail::evaluate(op, 64, a, b);
}

SizeTerm times(SizeTerm a, const SizeTerm& b) {
  a.coefficient = wrapping(detail::IntegerOp::mul, a.coefficient, b.coefficient);
  a.factors.insert(a.factors.end(), b.factors.begin(), b.factors.end());
  std::ranges::sort(a.factors, made_before);
  return a;
}

void add_term(SizeSum& sum, SizeTerm term) {
  const auto precedes = [](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a, b, made_before);
  };
  auto place = std::ranges::lower_bound(sum, term.factors, precedes, &SizeTerm::factors);
  if (place != sum.end() && place->factors == term.factors) {
    place->coefficient = wrapping(detail::IntegerOp::add, place->coefficient, term.coefficient);
  } else {
    place = sum.insert(place, std::move(term));
  }
  if (place->coefficient == 0) sum.erase(place);
}

// Both readers count the parts that they visit off `budget`, and are of no use once that is negative.
SizeTerm read_term(Scalar size, int& budget) {
  if (size->is_constant()) return {size->value};
  if (--budget < 0 || size->op != ScalarOp::muli) return {1, {size}};
  SizeTerm first = read_term(size->operands[0], budget);
  return times(std::move(first), read_term(size->operands[1], budget));
}

void read_sum(Scalar size, std::int64_t sign, SizeSum& sum, int& budget) {
  if ((size->op != ScalarOp::addi && size->op != ScalarOp::subi) || --budget < 0) {
    add_term(sum, times(read_term(size, budget), {sign}));
    return;
  }
  read_sum(size->operands[0], sign, sum, budget);
  read_sum(size->operands[1], size->op == ScalarOp::addi ? sign : -sign, sum, budget);
}

SizeSum sum_of(Scalar size) {
  SizeSum sum;
  int budget = kMostPartsRead;
  read_sum(size, 1, sum, budget);
  return budget < 0 ? SizeSum{{1, {size}}} : sum;
}

std::optional<SizeTerm> divided(const SizeTerm& a, const SizeTerm& b) {
  if (b.coefficient == 0 || wrapping(detail::IntegerOp::rem, a.coefficient, b.coefficient) != 0 ||
      !std::ranges::includes(a.factors, b.factors, made_before))
    return std::nullopt;
  SizeTerm quotient{wrapping(detail::IntegerOp::div, a.coefficient, b.coefficient)};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), made_before);
  return quotient;
}

bool is_moderate(Scalar size) { return size->bounds.is_moderate(); }
bool is_non_negative(Scalar size) { return size->bounds.least >= 0; }

// The signed operation that does the same to operands that are not negative.
ScalarOp on_non_negatives(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case divui:
    case floordivsi: return divsi;
    case ceildivui: return ceildivsi;
    case remui: return remsi;
    case minui: return minsi;
    case maxui: return maxsi;
    default: return op;
  }
}

}  // namespace

class SizeFolder {
 public:
  explicit SizeFolder(ScalarPool& scalars) : s_(scalars) {}

  Scalar fold(const ScalarNode& node) {
    const Signature signature = info_of(node.op).signature;
    if (signature == Signature::cast) return cast(node);
    if (!std::ranges::all_of(node.operands, &ScalarNode::is_size)) return nullptr;
    const Scalar b = node.operands.back();
    if (b->type == Element::i64) return in_index(node);
    if (b->type != Element::index) return nullptr;
    const Scalar a = node.operands[node.operands.size() - 2];
    if (signature == Signature::select) return choice(node.operands[0], a, b);
    if (signature == Signature::comparison) return comparison(static_cast<IntPredicate>(node.value), a, b);
    return arithmetic(node.op, a, b);
  }

  Scalar quotient(Scalar a, Scalar b) {
    const SizeTerm divisor = as_term(sum_of(b));
    const SizeSum dividend = sum_of(a);
    if (const auto whole = divided(as_term(dividend), divisor)) return build(spread(*whole));
    SizeSum result;
    for (const SizeTerm& term : dividend) {
      const auto part = divided(term, divisor);
      if (!part) return nullptr;
      for (SizeTerm& each : spread(*part)) add_term(result, std::move(each));
    }
    return build(result);
  }

 private:
  Scalar as_written(ScalarOp op, Scalar a, Scalar b) {
    return s_.intern({op, Element::index, 0, nullptr, {a, b}});
  }

  Scalar build_term(const std::vector<Scalar>& factors, std::int64_t coefficient) {
    Scalar product = nullptr;
    for (const Scalar factor : factors)
      product = product ? as_written(ScalarOp::muli, product, factor) : factor;
    if (!product) return s_.size(coefficient);
    return coefficient == 1 ? product : as_written(ScalarOp::muli, product, s_.size(coefficient));
  }

  // What is added, then what is subtracted, then the constant. Null if the sum is too large.
  Scalar build(const SizeSum& sum) {
    const auto is_long = [](const SizeTerm& term) { return term.factors.size() > kMostFactors; };
    if (sum.size() > kMostTerms || std::ranges::any_of(sum, is_long)) return nullptr;
    std::int64_t constant = 0;
    Scalar result = nullptr;
    for (const auto& [coefficient, factors] : sum) {
      if (factors.empty()) {
        constant = coefficient;
      } else if (coefficient > 0) {
        const Scalar term = build_term(factors, coefficient);
        result = result ? as_written(ScalarOp::addi, result, term) : term;
      }
    }
    if (!result) result = s_.size(std::exchange(constant, 0));
    for (const auto& [coefficient, factors] : sum) {
      if (factors.empty() || coefficient > 0) continue;
      const Scalar term = build_term(factors, wrapping(detail::IntegerOp::sub, 0, coefficient));
      result = as_written(ScalarOp::subi, result, term);
    }
    return constant == 0 ? result : as_written(ScalarOp::addi, result, s_.size(constant));
  }

  // A sum as one product. What its terms have in common comes out, so 2a + 2b has the same factor as a + b.
  SizeTerm as_term(SizeSum sum) {
    if (sum.size() < 2) return sum.empty() ? SizeTerm{0} : sum[0];
    SizeTerm common{0, sum[0].factors};
    for (const auto& [coefficient, factors] : sum) {
      common.coefficient = std::gcd(common.coefficient, coefficient == INT64_MIN ? 1 : coefficient);
      std::vector<Scalar> shared;
      std::ranges::set_intersection(common.factors, factors, std::back_inserter(shared), made_before);
      common.factors = std::move(shared);
    }
    SizeSum rest;
    for (const SizeTerm& term : sum) add_term(rest, *divided(term, common));
    if (rest.back().coefficient < 0) {
      for (SizeTerm& term : rest) term = times(term, {-1});
      common = times(common, {-1});
    }
    const Scalar factor = build(rest);
    // Too many factors make every caller give up.
    return times(common, {1, factor ? std::vector{factor} : std::vector(kMostFactors + 1, s_.size(1))});
  }

  // A product as a sum. A constant goes into a sum that is the only factor.
  static SizeSum spread(const SizeTerm& product) {
    SizeSum sum;
    for (const SizeTerm& term :
         product.factors.size() == 1 ? sum_of(product.factors[0]) : SizeSum{{1, product.factors}})
      add_term(sum, times(term, {product.coefficient}));
    return sum;
  }

  Scalar arithmetic(ScalarOp op, Scalar a, Scalar b) {
    using enum ScalarOp;
    if (op == addi || op == subi) {
      SizeSum sum = sum_of(a);
      for (const SizeTerm& term : sum_of(b)) add_term(sum, times(term, {op == addi ? 1 : -1}));
      return build(sum);
    }
    if (op == muli) {
      SizeTerm first = as_term(sum_of(a));
      return build(spread(times(std::move(first), as_term(sum_of(b)))));
    }
    if (is_non_negative(a) && is_non_negative(b) && on_non_negatives(op) != op)
      return s_.binary(on_non_negatives(op), a, b);
    if (op == minsi || op == maxsi) {
      if (is_at_most(a, b)) return op == minsi ? a : b;
      if (is_at_most(b, a)) return op == minsi ? b : a;
      return a->is_constant() || (!b->is_constant() && made_before(b, a)) ? as_written(op, b, a) : nullptr;
    }
    const bool divides = op == divsi || op == ceildivsi || op == floordivsi || op == remsi;
    const Scalar exact = divides && is_moderate(a) && is_moderate(b) ? quotient(a, b) : nullptr;
    return exact && op == remsi ? s_.size(0) : exact;
  }

  // Whether a + gap <= b is known, where `gap` is 0 or 1.
  bool is_at_most(Scalar a, Scalar b, int gap = 0, int depth = kMostNestedExtremes) {
    if (a == b) return gap == 0;
    if (gap == 0 ? a->bounds.most <= b->bounds.least : a->bounds.most < b->bounds.least) return true;
    if (is_moderate(a) && is_moderate(b) && !a->is_constant() && !b->is_constant() &&
        s_.sub(b, a)->bounds.least >= gap)
      return true;
    if (depth == 0) return false;
    const auto below_b = [&](Scalar part) { return is_at_most(part, b, gap, depth - 1); };
    const auto above_a = [&](Scalar part) { return is_at_most(a, part, gap, depth - 1); };
    return (a->op == ScalarOp::minsi && std::ranges::any_of(a->operands, below_b)) ||
           (b->op == ScalarOp::maxsi && std::ranges::any_of(b->operands, above_a));
  }

  Scalar comparison(IntPredicate predicate, Scalar a, Scalar b) {
    using enum IntPredicate;
    if (predicate == eq || predicate == ne)
      return is_at_most(a, b, 1) || is_at_most(b, a, 1) ? s_.truth(predicate == ne) : nullptr;
    if (predicate >= ult && !(is_non_negative(a) && is_non_negative(b))) return nullptr;
    if (predicate == sgt || predicate == sge || predicate == ugt || predicate == uge) std::swap(a, b);
    const int gap = predicate == slt || predicate == sgt || predicate == ult || predicate == ugt ? 1 : 0;
    if (is_at_most(a, b, gap)) return s_.truth(true);
    return is_at_most(b, a, 1 - gap) ? s_.truth(false) : nullptr;
  }

  // a == b ? a : b is b, which is how a size is broadcast against itself.
  static Scalar choice(Scalar condition, Scalar a, Scalar b) {
    if (condition->op != ScalarOp::cmpi ||
        !std::ranges::is_permutation(condition->operands, std::array{a, b}))
      return nullptr;
    const auto predicate = static_cast<IntPredicate>(condition->value);
    return predicate == IntPredicate::eq ? b : predicate == IntPredicate::ne ? a : nullptr;
  }

  // The index that has the same value as an integer, if the integer is a constant or was cast from one.
  Scalar as_index(Scalar value) {
    if (value->type == Element::index) return value;
    if (value->is_constant()) return s_.size(value->value);
    if (value->op != ScalarOp::index_cast) return nullptr;
    const Scalar source = value->operands[0];
    const auto fits = [&](std::int64_t end) {
      return detail::sign_extend(static_cast<std::uint64_t>(end), bits_of(value->type)) == end;
    };
    return fits(source->bounds.least) && fits(source->bounds.most) ? source : nullptr;
  }

  Scalar cast(const ScalarNode& node) {
    const Scalar value = node.operands[0];
    const bool keeps_bits = bits_of(value->type) == bits_of(node.type);
    if (node.op == ScalarOp::index_castui && keeps_bits) return s_.convert(value, node.type);
    if (value->type == Element::index) {
      const bool returns = keeps_bits && value->op == node.op && value->operands[0]->type == node.type;
      return returns ? value->operands[0] : nullptr;
    }
    const Scalar source = as_index(value);
    const bool adds_zeros = node.op == ScalarOp::extui || node.op == ScalarOp::index_castui;
    return source && (!adds_zeros || is_non_negative(source)) ? s_.convert(source, node.type) : nullptr;
  }

  // Importers compute sizes in i64, and the rules above are for index.
  Scalar in_index(ScalarNode node) {
    for (Scalar& operand : node.operands) {
      if (operand->type == Element::i64) operand = as_index(operand);
      if (!operand) return nullptr;
    }
    const Element type = node.type;
    if (type == Element::i64) node.type = Element::index;
    return s_.convert(s_.make(std::move(node)), type);
  }

  ScalarPool& s_;
};

Scalar fold_size(ScalarPool& scalars, const ScalarNode& node) { return SizeFolder(scalars).fold(node); }

Scalar ScalarPool::exact_quotient(Scalar a, Scalar b) { return SizeFolder(*this).quotient(a, b); }

}  // namespace tilewright::gen
