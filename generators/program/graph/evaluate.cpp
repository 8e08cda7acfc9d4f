#include "program/graph/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewright::gen {
namespace {

using Runs = std::span<const std::int64_t* const>;
using Results = std::span<std::int64_t>;

// Reads and writes the floats of one type.
class FloatCodec {
 public:
  explicit FloatCodec(Element type) : type_(type), halves_(type == Element::f16 ? all_halves() : nullptr) {}

  double read(std::int64_t bits) const {
    if (type_ == Element::f64) return std::bit_cast<double>(bits);
    if (halves_) return halves_[static_cast<std::uint16_t>(bits)];
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << (type_ == Element::bf16 ? 16 : 0));
  }

  std::int64_t write(double value) const {
    if (type_ == Element::f64) return std::bit_cast<std::int64_t>(value);
    if (type_ == Element::f32) return std::bit_cast<std::int32_t>(static_cast<float>(value));
    return static_cast<std::int16_t>(encode_float(value, type_));
  }

 private:
  static const float* all_halves() {
    static const std::vector<float> table = [] {
      std::vector<float> values(1 << 16);
      for (std::size_t bits = 0; bits < values.size(); ++bits)
        values[bits] = static_cast<float>(decode_float(bits, Element::f16));
      return values;
    }();
    return table.data();
  }

  Element type_;
  const float* halves_;
};

template <typename Function>
bool fill_results(Results results, const Function& at) {
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = at(i);
  return true;
}

template <typename T>
using FloatFunction = T (*)(T, T);

// The zeros are ordered.
template <typename T, bool kIsMax, bool kKeepsNan>
T float_extreme(T a, T b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == kKeepsNan ? a : b;
  return (a == b ? std::signbit(a) : a < b) == kIsMax ? b : a;
}

// A function of one operand ignores the second.
template <typename T>
FloatFunction<T> exact_function(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case addf: return [](T a, T b) { return a + b; };
    case subf: return [](T a, T b) { return a - b; };
    case mulf: return [](T a, T b) { return a * b; };
    case divf: return [](T a, T b) { return a / b; };
    case remf: return [](T a, T b) { return std::fmod(a, b); };
    case sqrt: return [](T a, T) { return std::sqrt(a); };
    case rsqrt: return [](T a, T) { return 1 / std::sqrt(a); };
    case floor: return [](T a, T) { return std::floor(a); };
    case ceil: return [](T a, T) { return std::ceil(a); };
    case round: return [](T a, T) { return std::round(a); };
    case roundeven: return [](T a, T) { return std::nearbyint(a); };
    case minimumf: return float_extreme<T, false, true>;
    case maximumf: return float_extreme<T, true, true>;
    case minnumf: return float_extreme<T, false, false>;
    case maxnumf: return float_extreme<T, true, false>;
    default: return nullptr;
  }
}

FloatFunction<double> library_function(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case powf: return [](double a, double b) { return std::pow(a, b); };
    case exp: return [](double a, double) { return std::exp(a); };
    case log: return [](double a, double) { return std::log(a); };
    case tanh: return [](double a, double) { return std::tanh(a); };
    case erf: return [](double a, double) { return std::erf(a); };
    case sin: return [](double a, double) { return std::sin(a); };
    case cos: return [](double a, double) { return std::cos(a); };
    default: return nullptr;
  }
}

template <typename T>
bool apply_function(FloatFunction<T> function, Element type, Runs x, Results results) {
  const FloatCodec codec(type);
  const std::int64_t* const a = x.front();
  const std::int64_t* const b = x.back();
  return function && fill_results(results, [&](std::size_t i) {
           return codec.write(function(static_cast<T>(codec.read(a[i])), static_cast<T>(codec.read(b[i]))));
         });
}

bool evaluate_floats(const ScalarNode& node, Runs x, Results results, Fidelity fidelity) {
  const std::int64_t sign =
      detail::sign_extend(std::uint64_t{1} << (bits_of(node.type) - 1), bits_of(node.type));
  if (node.op == ScalarOp::negf) return fill_results(results, [&](std::size_t i) { return x[0][i] ^ sign; });
  if (node.op == ScalarOp::absf) return fill_results(results, [&](std::size_t i) { return x[0][i] & ~sign; });
  if (node.op == ScalarOp::copysign)
    return fill_results(results, [&](std::size_t i) { return (x[0][i] & ~sign) | (x[1][i] & sign); });
  // As in the kernels, 16-bit floats are computed in f32.
  if (node.type == Element::f64 ? apply_function(exact_function<double>(node.op), node.type, x, results)
                                : apply_function(exact_function<float>(node.op), node.type, x, results))
    return true;
  return fidelity == Fidelity::close && apply_function(library_function(node.op), node.type, x, results);
}

bool evaluate_float_comparison(const ScalarNode& node, Runs x, Results results) {
  enum : std::uint8_t { less = 1, same = 2, more = 4, nan = 8 };
  // The outcomes that each FloatPredicate accepts.
  constexpr int kAccepted[] = {0,
                               same,
                               more,
                               more | same,
                               less,
                               less | same,
                               less | more,
                               less | same | more,
                               nan | same,
                               nan | more,
                               nan | more | same,
                               nan | less,
                               nan | less | same,
                               nan | less | more,
                               nan,
                               nan | less | same | more};
  const FloatCodec codec(node.operands[0]->type);
  return fill_results(results, [&](std::size_t i) {
    const double a = codec.read(x[0][i]);
    const double b = codec.read(x[1][i]);
    return (kAccepted[node.value] & (a < b ? less : a > b ? more : a == b ? same : nan)) != 0 ? -1 : 0;
  });
}

bool evaluate_float_cast(const ScalarNode& node, const std::int64_t* x, Results results) {
  using enum ScalarOp;
  const Element from = node.operands[0]->type;
  const int from_bits = bits_of(from);
  const int to_bits = bits_of(node.type);
  const FloatCodec source(from);
  const FloatCodec target(node.type);
  bool is_exact = true;
  switch (node.op) {
    case bitcast: return fill_results(results, [&](std::size_t i) { return x[i]; });
    case extf:
    case truncf: return fill_results(results, [&](std::size_t i) { return target.write(source.read(x[i])); });
    case sitofp:
    case uitofp:
      fill_results(results, [&](std::size_t i) {
        const double value = node.op == sitofp ? static_cast<double>(x[i])
                                               : static_cast<double>(detail::zero_extend(x[i], from_bits));
        // A larger integer would be rounded twice.
        is_exact &= std::abs(value) < 0x1p53 || node.type == Element::f64 || x[i] == INT64_MIN;
        return target.write(value);
      });
      return is_exact;
    case fptosi:
    case fptoui: {
      const double end = std::ldexp(1, node.op == fptosi ? to_bits - 1 : to_bits);
      for (std::size_t i = 0; i < results.size(); ++i) {
        const double whole = std::trunc(source.read(x[i]));
        if (!(whole >= (node.op == fptosi ? -end : 0) && whole < end)) return false;
        results[i] = whole < 0 ? static_cast<std::int64_t>(whole)
                               : detail::sign_extend(static_cast<std::uint64_t>(whole), to_bits);
      }
      return true;
    }
    default: return false;
  }
}

bool evaluate_integers(const ScalarNode& node, const SizeOperation& operation, Runs x, Results results) {
  if (is_division(node.op) && std::count(x[1], x[1] + results.size(), 0) != 0) return false;
  const std::int64_t* const a = operation.swaps ? x.back() : x.front();
  const std::int64_t* const b = operation.swaps ? x.front() : x.back();
  return fill_results(results, [&](std::size_t i) {
    const std::int64_t result = detail::evaluate(operation.op, operation.bits, a[i], b[i]);
    return operation.inverts ? ~result : result;
  });
}

}  // namespace

bool evaluate_run(const ScalarNode& node, Runs x, Results results, Fidelity fidelity) {
  if (const auto operation = size_operation(node)) return evaluate_integers(node, *operation, x, results);
  if (node.op == ScalarOp::absi) {
    const int bits = bits_of(node.type);
    return fill_results(results, [&](std::size_t i) {
      return x[0][i] < 0 ? detail::evaluate(detail::IntegerOp::sub, bits, 0, x[0][i]) : x[0][i];
    });
  }
  switch (info_of(node.op).signature) {
    case Signature::select:
      return fill_results(results, [&](std::size_t i) { return x[0][i] != 0 ? x[1][i] : x[2][i]; });
    case Signature::comparison: return evaluate_float_comparison(node, x, results);
    case Signature::cast: return evaluate_float_cast(node, x[0], results);
    case Signature::floats: return evaluate_floats(node, x, results, fidelity);
    default: return false;
  }
}

Scalar evaluate_constant(ScalarPool& scalars, const ScalarNode& node, Fidelity fidelity) {
  std::vector<const std::int64_t*> operands;
  operands.reserve(node.operands.size());
  for (const Scalar operand : node.operands) operands.push_back(&operand->value);
  std::int64_t result = 0;
  return evaluate_run(node, operands, {&result, 1}, fidelity) ? scalars.constant(node.type, result) : nullptr;
}

}  // namespace tilewright::gen
