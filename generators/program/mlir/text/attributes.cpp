#include "program/mlir/text/attributes.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/limits.h"

namespace tilewright::gen::mlir {
namespace {

Element read_element(const Outline& file, Scanner& in) {
  Scanner type = file.resolve(in.here());
  const std::string_view name = type.peek() == '!' ? type.name_after('!') : type.peek_word();
  if (name.empty()) in.fail_expecting("a type");
  const std::optional<Element> element = element_named(name);
  if (!element) in.fail(fmt::format("the type '{}' is not supported", name));
  in.peek() == '!' ? in.name_after('!') : in.word();
  return *element;
}

// Recursive descent over sums, products and factors.
class AffineReader {
 public:
  AffineReader(Scanner& in, const std::vector<std::string_view>& names) : in_(in), names_(names) {}

  std::vector<AffineTerm> read() {
    sum(0);
    return std::move(terms_);
  }

 private:
  using Kind = AffineTerm::Kind;

  void sum(int depth) {
    product(depth);
    while (in_.peek() == '+' || in_.peek() == '-') {
      const bool adds = in_.accept("+");
      if (!adds) in_.expect("-");
      product(depth);
      terms_.push_back({adds ? Kind::add : Kind::sub});
    }
  }

  std::optional<Kind> accept_multiplication() {
    if (in_.accept("*")) return Kind::mul;
    if (in_.accept_word("floordiv")) return Kind::floordiv;
    if (in_.accept_word("ceildiv")) return Kind::ceildiv;
    if (in_.accept_word("mod")) return Kind::mod;
    return std::nullopt;
  }

  void product(int depth) {
    factor(depth);
    while (const std::optional<Kind> kind = accept_multiplication()) {
      factor(depth);
      terms_.push_back({*kind});
    }
  }

  void factor(int depth) {
    if (depth == kMaxNesting)
      in_.fail(fmt::format("an expression may be nested at most {} deep", kMaxNesting));
    if (terms_.size() > kMaxBodyOperations) in_.fail("this expression is too long");
    if (in_.accept("(")) {
      sum(depth + 1);
      in_.expect(")");
    } else if (in_.accept("-")) {
      terms_.push_back({Kind::constant, 0});
      factor(depth + 1);
      terms_.push_back({Kind::sub});
    } else if (in_.peek_word().empty()) {
      terms_.push_back({Kind::constant, in_.integer()});
    } else {
      const auto found = std::ranges::find(names_, in_.peek_word());
      if (found == names_.end()) in_.fail(fmt::format("this map has no '{}'", in_.peek_word()));
      in_.word();
      terms_.push_back({Kind::operand, found - names_.begin()});
    }
  }

  Scanner& in_;
  const std::vector<std::string_view>& names_;
  std::vector<AffineTerm> terms_;
};

}  // namespace

StaticType read_type(const Outline& file, Scanner& in) {
  if (Scanner aliased = file.resolve(in.here()); aliased.here() != in.here()) {
    in.name_after(in.peek());
    return read_type(file, aliased);
  }
  const Offset at = in.here();
  if (!in.accept_word("tensor")) return {read_element(file, in), false, {}};
  in.expect("<");
  if (in.peek() == '*') in.fail("unranked tensors are not supported");
  StaticType type{.is_tensor = true, .extents = {}};
  while (in.peek() == '?' || (in.peek() >= '0' && in.peek() <= '9')) {
    type.extents.push_back(in.accept("?") ? StaticType::kDynamic : in.extent());
    if (const std::string fault = type.fault(); !fault.empty()) file.source().fail(at, fault);
    in.expect("x");
  }
  type.element = read_element(file, in);
  if (in.peek() == ',') in.fail("tensors with an encoding are not supported");
  in.expect(">");
  return type;
}

std::vector<StaticType> read_result_types(const Outline& file, Scanner& in) {
  if (in.peek() != '(') return {read_type(file, in)};
  std::vector<StaticType> types;
  in.list("(", ")", [&] {
    types.push_back(read_type(file, in));
    if (in.peek() == '{') in.skip_brackets();
  });
  return types;
}

std::vector<std::int64_t> read_integers(const Outline& file, Offset at) {
  Scanner in = file.resolve(at);
  std::vector<std::int64_t> values;
  const auto read_one = [&] {
    values.push_back(in.integer());
    if (in.accept(":")) in.word();
  };
  if (in.accept_word("array")) {
    in.expect("<");
    in.word();
    if (!in.accept(">")) in.list(":", ">", read_one);
    return values;
  }
  const bool is_dense = in.accept_word("dense");
  if (is_dense) in.expect("<");
  is_dense&& in.peek() != '[' ? read_one() : in.list("[", "]", read_one);
  return values;
}

std::vector<Offset> read_array(const Outline& file, Offset at) {
  Scanner in = file.resolve(at);
  std::vector<Offset> entries;
  in.list("[", "]", [&] {
    entries.push_back(in.here());
    in.skip_term();
  });
  return entries;
}

std::string_view read_enumerator(const Outline& file, Offset at) {
  Scanner in = file.resolve(at);
  if (in.peek() == '#') in.name_after('#');
  in.accept("<");
  return in.key();
}

AffineMap read_affine_map(const Outline& file, Offset at) {
  Scanner in = file.resolve(at);
  in.expect_word("affine_map");
  in.expect("<");
  std::vector<std::string_view> names;
  const auto read_name = [&] {
    if (names.size() == kMaxBodyOperations) in.fail("this map has too many operands");
    if (std::ranges::count(names, in.peek_word()) != 0) in.fail("this map has that name already");
    names.push_back(in.word());
  };
  AffineMap map;
  in.list("(", ")", read_name);
  map.dimensions = names.size();
  if (in.peek() == '[') in.list("[", "]", read_name);
  map.symbols = names.size() - map.dimensions;
  in.expect("->");
  in.list("(", ")", [&] { map.results.push_back(AffineReader(in, names).read()); });
  in.expect(">");
  return map;
}

std::optional<LinearForm> linear_form(std::span<const AffineTerm> terms, std::size_t operands) {
  using Kind = AffineTerm::Kind;
  const LinearForm zero = {0, std::vector<std::int64_t>(operands)};
  bool overflows = false;
  const auto plus_multiple = [&](LinearForm sum, const LinearForm& form, std::int64_t times) {
    const auto add = [&](std::int64_t& to, std::int64_t value) {
      overflows |= __builtin_mul_overflow(value, times, &value) || __builtin_add_overflow(to, value, &to);
    };
    add(sum.constant, form.constant);
    for (std::size_t i = 0; i < operands; ++i) add(sum.factors[i], form.factors[i]);
    return sum;
  };
  std::vector<LinearForm> stack;
  for (const auto& [kind, value] : terms) {
    if (kind == Kind::constant || kind == Kind::operand) {
      stack.push_back(zero);
      kind == Kind::constant ? stack.back().constant = value : stack.back().factors[value] = 1;
      continue;
    }
    LinearForm right = std::move(stack.back());
    stack.pop_back();
    LinearForm& left = stack.back();
    if (kind == Kind::add || kind == Kind::sub) {
      left = plus_multiple(left, right, kind == Kind::add ? 1 : -1);
      continue;
    }
    if (right.factors != zero.factors) std::swap(left, right);
    if (kind != Kind::mul || right.factors != zero.factors) return std::nullopt;
    left = plus_multiple(zero, left, right.constant);
  }
  return overflows ? std::nullopt : std::optional(stack[0]);
}

}  // namespace tilewright::gen::mlir
