// One node of a model, as the function that builds its operator sees it: inputs, attributes and outputs, and
// the builder calls that nearly every operator makes.
#pragma once

#include <filesystem>
#include <map>

#include "program/graph/builder.h"
#include "program/onnx/file/model.h"
#include "program/onnx/operators/expr.h"
#include "program/read_options.h"

namespace tilewright::gen::onnx {

// Thrown for something that is valid ONNX, but that we cannot compile. The reader notes it and goes on.
struct Unsupported {
  std::string what;
};

struct BlockedMatrix;
struct Quantized;

// A value of the model.
struct Operand {
  Tensor tensor = nullptr;  // null for an input that is left out
  bool is_unsigned = false;
  // It is a MatMul's result, perhaps after elementwise operators. broadcast.h says why that matters.
  bool is_product = false;
  std::shared_ptr<const Quantized> dequantizes = {};  // set on a DequantizeLinear's result
  std::shared_ptr<const BlockedMatrix> blocks = {};   // likewise, if the block kernels may take its weights
  // The shape of an int4 or uint4 constant. Its `tensor` is then a list of bytes that each hold two elements.
  std::optional<Integers> nibbles = {};

  DataType type() const { return {tensor->type, is_unsigned}; }
  // Throws Unsupported if it has 4 bits. `use` follows the type's name, as in "as an output".
  void refuse_nibbles(std::string_view use) const;
};

// An input of a map.
struct Read {
  Tensor tensor;
  IndexingMap map;
  bool is_unsigned = false;
};

using Attributes = std::map<std::string_view, const AttributeProto*>;
using Exprs = std::vector<Expr>;
// Takes an element of each input of a map.
using Formula = std::function<Scalar(const Exprs&)>;
using UnaryFormula = std::function<Expr(Expr)>;
using BinaryFormula = std::function<Expr(Expr, Expr)>;

// A constant node with the elements of `tensor`, which is in the file `model`.
Operand constant_of(GraphBuilder& builder, const Site& site, const TensorProto& tensor,
                    const std::filesystem::path& model);
// Throws Unsupported unless the graph has a type for this TensorProto.DataType.
DataType supported_type(std::int64_t number);

class Call {
 public:
  Call(GraphBuilder& builder, const ReadOptions& user, const Site& where, std::int64_t version,
       std::vector<Operand> inputs, Attributes attributes, const Names& output_names)
      : b(builder),
        options(user),
        site(where),
        opset(version),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)),
        output_names_(output_names) {}

  GraphBuilder& b;
  const ReadOptions& options;
  const Site site;
  const std::int64_t opset;

  [[noreturn]] void fail(std::string_view message) const { b.verifier().fail(site, message); }
  // `what` follows the operator's name, as in "with antialias".
  [[noreturn]] void unsupported(std::string_view what) const;
  // Fails now if it can, and otherwise at run time. Each "{}" in `message` stands for the next of `sizes`.
  void require(Scalar condition, std::string_view message, const Shape& shown = {});

  // Inputs. Their number and their types are as the operator's row says.

  const std::vector<Operand>& operands() const { return inputs_; }
  bool has(std::size_t i) const { return i < inputs_.size() && inputs_[i].tensor; }
  const Operand& operand(std::size_t i) const;
  void replace_operand(std::size_t i, Operand value) { inputs_[i] = std::move(value); }
  Tensor input(std::size_t i) const { return operand(i).tensor; }
  // The same, once it is required to have a rank from `least` to `most`.
  Tensor input(std::size_t i, std::size_t least, std::size_t most = SIZE_MAX) const;
  // Its one element, which may be known only at run time.
  Expr scalar(std::size_t i);
  // The elements of an input that decides a shape. Messages call it `what`.
  Shape sizes(std::size_t i, std::string_view what);
  Expr one_size(std::size_t i, std::string_view what);
  Integers constants(std::size_t i, std::string_view what);
  std::vector<double> real_constants(std::size_t i, std::string_view what);
  // A list that older opsets have as an attribute, and newer ones as input i.
  std::optional<Integers> list(std::string_view name, std::size_t i);

  // Attributes. One with no default is required.

  bool has(std::string_view name) const { return attributes_.contains(name); }
  const AttributeProto& attribute(std::string_view name, AttributeProto::Type type) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, double otherwise) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> otherwise = {}) const;
  Integers integers(std::string_view name, std::optional<Integers> otherwise = {}) const;
  Operand tensor(std::string_view name);

  // A negative axis counts from the end. No axis may be listed twice.
  int axis(std::int64_t value, std::size_t rank) const;
  Dims axes(const Integers& values, std::size_t rank) const;

  // Outputs, which are given in order.

  std::size_t output_count() const { return output_names_.size(); }
  bool wants(std::size_t i) const { return i < output_count() && !output_names_[i].empty(); }
  void give(Operand output) { outputs_.push_back(std::move(output)); }
  // It is unsigned if the first input is, and has the same type.
  void give(Tensor output);
  std::vector<Operand> take_outputs() { return std::move(outputs_); }

  // Building.

  Expr expr(Scalar value, bool is_unsigned = false) { return {b.scalars(), value, is_unsigned}; }
  Expr size(std::int64_t value) { return expr(b.size(value)); }
  Shape sizes(const Integers& values);
  Expr index(int dimension) { return expr(b.scalars().index(dimension)); }
  Expr extent(Tensor of, int dimension) { return expr(of->shape[dimension]); }
  Expr product(const Shape& factors) { return expr(b.scalars().product(factors)); }
  Expr zero(DataType type) { return expr(b.scalars().constant(type.element, 0), type.is_unsigned); }

  // `formula` sees a constant in place of an input whose elements are all the same.
  Tensor map(const Shape& shape, const std::vector<Read>& reads, const Formula& formula);
  Tensor map(const Operand& source, const UnaryFormula& formula);
  // These three give back their source if there is nothing to do.
  Tensor convert(const Operand& source, DataType type);
  Tensor widened(Tensor source) { return convert({source}, {working_type(source->type)}); }
  Tensor reshape(Tensor source, const Shape& shape);
  Tensor transpose(Tensor source, const Dims& permutation);

 private:
  std::vector<Scalar> known_elements(std::size_t i, std::string_view what);

  std::vector<Operand> inputs_;
  Attributes attributes_;
  const Names& output_names_;
  std::vector<Operand> outputs_;
};

// Elements `first` up to `last` of a list, or up to its end.
template <typename T>
std::vector<T> part(const std::vector<T>& list, std::size_t first, std::size_t last = SIZE_MAX) {
  return {list.begin() + first, list.begin() + std::min(last, list.size())};
}

// The dimensions from `first` up to `last`.
inline Dims dims_between(std::size_t first, std::size_t last) { return part(identity_dims(last), first); }
// Those of `rank` dimensions that are not listed.
Dims other_dims(const Dims& listed, std::size_t rank);

}  // namespace tilewright::gen::onnx
