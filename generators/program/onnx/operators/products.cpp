// Operators that are contractions.
#include "program/onnx/operators/products.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ranges>

#include "program/limits.h"
#include "program/onnx/operators/blocks.h"
#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/quantized.h"
#include "program/onnx/operators/reductions.h"

namespace tilewright::gen::onnx {
namespace {

Tensor contracted(Call& c, const Read& lhs, const Read& rhs, const IndexingMap& out) {
  return c.b.contraction(c.site,
                         {{lhs.tensor, lhs.map}, {rhs.tensor, rhs.map}, out, working_type(lhs.tensor->type)});
}

void build_matmul(Call& c) {
  const Tensor lhs = c.input(0, 1);
  const Tensor rhs = c.input(1, 1);
  const Scalar terms = lhs->shape.back();
  const Quantized* a = bytes_behind(c.operand(0), Quantized::kWhole, terms);
  const Quantized* b = bytes_behind(
      c.operand(1), rhs->rank() > 1 ? static_cast<int>(rhs->rank()) - 1 : Quantized::kWhole, terms);
  const Tensor blocks = a && b ? nullptr : blocks_behind(c, c.operand(1), 0);
  const Tensor sums = a && b
                          ? rescaled(c, matmul(c, centred(c, *a), centred(c, *b)), a->scale, b->scale).tensor
                          : matmul(c, lhs, blocks ? blocks : rhs);
  c.give({c.convert({sums}, c.operand(0).type()), c.operand(0).is_unsigned, true});
}

void build_matmul_integer(Call& c) {
  const Tensor lhs = centred(c, quantized_input(c, 0, -1, 2, -2));
  c.give({matmul(c, lhs, centred(c, quantized_input(c, 1, -1, 3, -1))), false, true});
}

void build_qlinear_matmul(Call& c) {
  const Quantized a = quantized_input(c, 0, 1, 2, -2);
  const Quantized b = quantized_input(c, 3, 4, 5, -1);
  const Tensor lhs = centred(c, a);
  c.give(requantized(c, matmul(c, lhs, centred(c, b)), a.scale, b.scale));
}

// The loops are the rows, which opset 29 allows to have any rank, and then n and k.
Tensor gemm_sums(Call& c) {
  const int k = static_cast<int>(c.input(0, 1)->rank());
  const int n = k - 1;
  IndexingMap lhs = other_dims({n}, k + 1);
  if (c.flag("transA") && n > 0) std::swap(lhs[n - 1], lhs[n]);
  const IndexingMap rhs = c.flag("transB") ? Dims{n, k} : Dims{k, n};
  const Scalar terms = c.input(0)->shape[position_of(lhs, k)];
  const Scalar columns = c.input(1, 2, 2)->shape[position_of(rhs, n)];
  const Quantized* a = bytes_behind(c.operand(0), Quantized::kWhole, terms);
  const Quantized* b = bytes_behind(c.operand(1), position_of(rhs, n), terms);
  if (!a || !b) {
    const Tensor blocks = blocks_behind(c, c.operand(1), position_of(rhs, k));
    return contracted(c, {c.input(0), lhs}, blocks ? Read{blocks, {k, n}} : Read{c.input(1), rhs},
                      identity_dims(k));
  }
  const Tensor sums = contracted(c, {centred(c, *a), lhs}, {centred(c, *b), rhs}, identity_dims(k));
  const Tensor scale = b->scale.tensor;
  return rescaled(c, sums, a->scale, {scale->rank() == 0 ? scale : c.reshape(scale, {columns})}).tensor;
}

void build_gemm(Call& c) {
  const DataType type = c.operand(0).type();
  const double alpha = c.real("alpha", 1);
  const double beta = c.has(2) ? c.real("beta", 1) : 0;
  const auto times = [&](Expr x, double factor) {
    if (!is_float(type.element) && (factor != std::floor(factor) || std::abs(factor) > INT32_MAX))
      c.unsupported("of integers, with an 'alpha' or a 'beta' that is not one");
    return factor == 1 ? x : x * factor;
  };
  std::vector<Operand> terms = {{gemm_sums(c)}};
  if (beta != 0) terms.push_back(c.operand(2));
  if (alpha == 1 && beta == 0) return c.give(c.convert(terms[0], type));
  c.give(elementwise_onto(c, terms, [&](const Exprs& x) {
    const Expr product = times(x[0], alpha);
    return (beta == 0 ? product : product + times(x[1].to(product->type), beta)).to(type);
  }));
}

// In an equation, a letter's label is its code. The dimensions of an ellipsis count down from here, last
// first.
constexpr int kLastEllipsisLabel = kMaxTensorRank - 1;
constexpr int kLabelCount = 'z' + 1;

// The labels of one term. Its ellipsis, if it has one, stands for spare(the number of letters) dimensions.
Dims einsum_labels(Call& c, std::string_view term, const std::function<std::int64_t(std::int64_t)>& spare) {
  const std::size_t dots = term.find("...");
  std::string letters(term);
  if (dots != std::string_view::npos) letters.erase(dots, 3);
  const auto is_letter = [](char each) {
    return (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
  };
  if (!std::ranges::all_of(letters, is_letter))
    c.fail(fmt::format("the equation has the term {}", quoted_name(term)));
  Dims labels(letters.begin(), letters.end());
  const std::int64_t count = dots == std::string_view::npos ? 0 : spare(std::ssize(letters));
  for (int i = 0; i < count; ++i)
    labels.insert(labels.begin() + static_cast<std::ptrdiff_t>(dots), kLastEllipsisLabel - i);
  return labels;
}

struct Equation {
  std::vector<Dims> inputs;
  Dims output;
};

Equation parse_equation(Call& c) {
  std::string text(c.text("equation"));
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  // The comma keeps an empty text from having no term.
  const std::string left = text.substr(0, arrow) + ",";
  if (std::ranges::count(left, ',') != std::ssize(c.operands()))
    c.fail(fmt::format("the equation must have a term for each of the {} inputs", c.operands().size()));
  Equation equation;
  std::vector<int> uses(kLabelCount);
  for (const auto term : std::views::split(left, ',') | std::views::take(c.operands().size())) {
    const std::size_t i = equation.inputs.size();
    const std::int64_t rank = std::ssize(c.input(i)->shape);
    const Dims labels =
        einsum_labels(c, {term.begin(), term.end()}, [&](std::int64_t letters) { return rank - letters; });
    if (std::ssize(labels) != rank)
      c.fail(fmt::format("input {} has rank {}, but its term has {} letters", i, rank, labels.size()));
    for (const int label : labels) ++uses[label];
    equation.inputs.push_back(labels);
  }
  for (const int label : identity_dims(kLabelCount)) {
    if (label <= kLastEllipsisLabel ? uses[label] > 0 : uses[label] == 1 && arrow == std::string::npos)
      equation.output.push_back(label);
  }
  if (arrow == std::string::npos) return equation;
  equation.output =
      einsum_labels(c, text.substr(arrow + 2), [&](std::int64_t) { return std::ssize(equation.output); });
  for (const int label : equation.output) {
    if (uses[label] == 0 || std::ranges::count(equation.output, label) > 1)
      c.fail("each letter of the output must be in an input, and appear only once");
  }
  return equation;
}

// `labels`, and then those of `more` that are new.
Dims with_labels(Dims labels, const Dims& more) {
  for (const int label : more) {
    if (position_of(labels, label) < 0) labels.push_back(label);
  }
  return labels;
}

Read renumbered(Read read, const Dims& loops) {
  for (int& label : read.map) label = position_of(loops, label);
  return read;
}

// The operand with only the `kept` labels, in that order. It is summed along its others.
Read einsum_alone(Call& c, const Read& read, const Dims& kept, const Shape& extents) {
  if (read.map == kept) return read;
  const Dims loops = with_labels(kept, read.map);
  const Tensor terms =
      c.map(pick(extents, loops), {renumbered(read, loops)}, [](const Exprs& x) { return x[0]; });
  return {loops == kept ? terms : sum_of(c, terms, dims_between(kept.size(), loops.size())), kept};
}

// The operands are multiplied from the left, and each label is summed as soon as no later term has it.
void build_einsum(Call& c) {
  if (c.operands().size() > kMaxMapInputs)
    c.fail(fmt::format("it may have at most {} inputs", kMaxMapInputs));
  const auto [inputs, output] = parse_equation(c);
  Shape extents(kLabelCount, c.size(1));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t d = 0; d < inputs[i].size(); ++d)
      extents[inputs[i][d]] = common_extent(c, extents[inputs[i][d]], c.input(i)->shape[d]);
  }
  std::vector<Read> reads;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    reads.push_back(stretch(c, {c.widened(c.input(i))}, inputs[i], extents));
  // Those of `labels` that the output, a term from `next` on, or `other` has.
  const auto needed = [&](Dims labels, std::size_t next, const Dims& other) {
    Dims later = with_labels(output, other);
    for (const Read& read : part(reads, next)) later = with_labels(later, read.map);
    std::erase_if(labels, [&](int label) { return position_of(later, label) < 0; });
    return with_labels({}, labels);
  };
  const auto trimmed = [&](const Read& read, std::size_t next, const Dims& other) {
    return einsum_alone(c, read, needed(read.map, next, other), extents);
  };
  Read result = reads[0];
  for (std::size_t i = 1; i < reads.size(); ++i) {
    const Read lhs = trimmed(result, i, {});
    const Read rhs = trimmed(reads[i], i + 1, lhs.map);
    const Dims both = with_labels(lhs.map, rhs.map);
    const Dims kept = i + 1 == reads.size() ? output : needed(both, i + 1, {});
    const Dims loops = with_labels(kept, both);
    result = {contracted(c, renumbered(lhs, loops), renumbered(rhs, loops), identity_dims(kept.size())),
              kept};
  }
  const Tensor sums = einsum_alone(c, result, output, extents).tensor;
  c.give({c.convert({sums}, c.operand(0).type()), c.operand(0).is_unsigned, reads.size() > 1});
}

constexpr Operator kProductOperators[] = {
    {"MatMul", "NN", "", build_matmul},
    {"Gemm", "NN?N", "alpha beta transA transB", build_gemm},
    {"Einsum", "N+", "equation", build_einsum},
    {"MatMulInteger", "qq?qq", "", build_matmul_integer, 10},
    {"QLinearMatMul", "qfqqfqfq", "", build_qlinear_matmul, 10},
};

}  // namespace

// The loops are the batch, m and n if the operands have them, and k.
Tensor matmul(Call& c, Tensor lhs, Tensor rhs) {
  if (lhs->rank() == 0 || rhs->rank() == 0) c.fail("it cannot multiply a scalar");
  const auto batch_of = [](Tensor x) { return part(x->shape, 0, std::max<std::size_t>(x->rank(), 2) - 2); };
  Shape loops = common_shape(c, batch_of(lhs), batch_of(rhs));
  const std::size_t batch = loops.size();
  const auto new_loop = [&](Scalar extent) {
    loops.push_back(extent);
    return static_cast<int>(loops.size()) - 1;
  };
  IndexingMap lhs_map = dims_between(batch - batch_of(lhs).size(), batch);
  IndexingMap rhs_map = dims_between(batch - batch_of(rhs).size(), batch);
  const std::size_t rhs_k = rhs_map.size();
  if (lhs->rank() > 1) lhs_map.push_back(new_loop(lhs->shape[lhs->rank() - 2]));
  if (rhs->rank() > 1) rhs_map.push_back(new_loop(rhs->shape.back()));
  const int k = new_loop(lhs->shape.back());
  lhs_map.push_back(k);
  rhs_map.insert(rhs_map.begin() + static_cast<std::ptrdiff_t>(rhs_k), k);
  const Read left = stretch(c, {lhs}, lhs_map, loops);
  // k does not broadcast. The contraction requires the two to agree.
  loops[k] = rhs->shape[rhs_k];
  return contracted(c, left, stretch(c, {rhs}, rhs_map, loops), identity_dims(k));
}

std::span<const Operator> product_operators() { return kProductOperators; }

}  // namespace tilewright::gen::onnx
