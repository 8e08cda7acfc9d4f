// Walks the operations of a function in order, and hands each to the graph builder. What is left here is
// MLIR's own: value names, calls, regions, attributes, and the types that the text gives.
//
// importer.cpp has names, calls and regions; survey.cpp looks over the functions beforehand; scalar_ops.cpp,
// tensor_ops.cpp and linalg_ops.cpp have the operations of each dialect, but for the convolutions and
// poolings in windowed_ops.cpp.
#pragma once

#include <map>
#include <unordered_map>

#include "program/graph/builder.h"
#include "program/mlir/text/attributes.h"
#include "program/mlir/text/operations.h"
#include "program/mlir/text/windowed.h"

namespace tilewright::gen::mlir {

inline constexpr std::string_view kConstantAttribute = "tilewright.constant";
inline constexpr std::string_view kNameAttribute = "tilewright.name";

class Importer {
 public:
  Importer(const Outline& file, GraphBuilder& builder)
      : file_(file), builder_(builder), scalars_(builder.scalars()) {}

  void import_entry_point(const FunctionEntry& entry);

 private:
  // A value with the type that the text gave it, which may be less static than what is known.
  struct Typed {
    Value value;
    StaticType type;
  };
  using Values = std::vector<Value>;

  // The state of one inlined call.
  struct Frame {
    const FunctionEntry* function;
    std::unordered_map<std::string_view, std::vector<Typed>> names = {};
    const Operation* enclosing = nullptr;  // the operation whose region is being imported
    std::size_t loops = 0;                 // of that operation
  };

  // A linalg operation's operands as written, which unlike a LoopNest's include scalars.
  struct Description {
    std::vector<Scalar> elements;
    std::vector<Access> accesses;
    std::size_t loops = 0;
  };

  // What a function comes to once its calls are inlined.
  struct Inlined {
    std::size_t operations = 0;
    std::size_t depth = 1;  // of calls, itself included
  };

  // Parses the last of `callers` and all that it calls, and refuses them if they pass a limit. It goes
  // through each function once, where inlining goes through it once for each call.
  Inlined survey(std::vector<const FunctionEntry*>& callers);
  void survey_block(const Block& block, std::vector<const FunctionEntry*>& callers, Inlined& sum);
  // Warns of each attribute in our namespace but `known`.
  void check_attributes(const Attributes& attributes, std::string_view known);
  const FunctionEntry& callee_of(const Operation& call, const FunctionEntry& caller);

  Values import_function(const FunctionEntry& entry, const Values& arguments);
  std::vector<Typed> import_block(const Block& block, const Values& arguments, Offset at,
                                  std::string_view terminator);
  // The scalars that `op`'s region yields when its arguments are `arguments`.
  std::vector<Scalar> import_region(const Operation& op, const std::vector<Scalar>& arguments,
                                    std::size_t loops);
  void import_operation(const Operation& op);
  Values dispatch(const Operation& op);
  void define(const Definition& definition, std::vector<Typed> values);
  Values call(const Operation& op);

  Value constant(const Operation& op);
  Value scalar_operation(const Operation& op);
  Scalar scalar_body(const Operation& op, const std::vector<Scalar>& operands, Element type);
  Scalar affine(const Operation& op);
  Scalar loop_index(const Operation& op);
  void assertion(const Operation& op);

  Scalar dim(const Operation& op);
  Scalar extract(const Operation& op);
  // For tensor.empty, generate and splat, which have an operand for each `?` in their type after `others`.
  Shape declared_shape(const Operation& op, std::size_t others = 0);
  GraphBuilder::Body indexed_value(const Operation& op, Element type);
  Tensor declared(const Operation& op);
  // Returns `result`, having noted whether its shape is more static than its written type.
  Tensor note_if_sharpened(const Operation& op, Tensor result);
  Tensor pad(const Operation& op);
  Tensor pack(const Operation& op);
  Tensor slice(const Operation& op);
  Tensor reshape(const Operation& op);
  Tensor to_shape(const Operation& op);
  Tensor concat(const Operation& op);
  Tensor from_elements(const Operation& op);
  Tensor splat(const Operation& op);
  Tensor insert(const Operation& op);

  Values structured(const Operation& op);
  void describe(const Operation& op, Description& description, LoopNest& nest);
  // Null unless the builder has a layer that does what `nest` describes.
  Tensor as_layer(const Operation& op, const Description& description, const LoopNest& nest);
  void read_maps(const Operation& op, Description& description);
  void describe_generic(const Operation& op, const Description& description, LoopNest& nest);
  void describe_reduce(const Operation& op, Description& description, LoopNest& nest);
  void describe_contraction(const Operation& op, Description& description, LoopNest& nest);
  void describe_elementwise(const Operation& op, Description& description, LoopNest& nest);
  Scalar elementwise_body(const Operation& op, const std::vector<Scalar>& inputs, Element type);
  // Applies the ElementwiseKind called `name`.
  Scalar apply_kind(const Operation& op, std::string_view name, const std::vector<Scalar>& operands,
                    Element type);
  // The elements are those of the two factors, of their zero points if they have them, and of the sum.
  Scalar multiply_add(const Operation& op, const std::vector<Scalar>& elements);
  bool casts_unsigned(const Operation& op);

  void describe_windowed(const Operation& op, const Windowed& kind, Description& description, LoopNest& nest);
  Tensor convolution_layer(const Operation& op, const Windowed& kind, const Description& description,
                           const LoopNest& nest);
  Tensor pooling_layer(const Operation& op, const Windowed& kind, const LoopNest& nest);
  Scalar pooled(const Operation& op, const Windowed& kind, Scalar so_far, Scalar element);
  GraphBuilder::Sliding sliding_of(const Operation& op, const Windowed& kind);
  std::vector<std::int64_t> window_steps(const Operation& op, std::string_view key, std::size_t count);

  const Typed& look_up(const Use& use);
  Tensor tensor(const Use& use);
  Scalar scalar(const Use& use);
  std::vector<Scalar> indices(std::span<const Use> uses);
  // An index that is the same in every iteration of any enclosing loop.
  Scalar size(const Use& use);
  Shape sizes(const std::vector<Use>& uses);
  const std::vector<Use>& operands(const Operation& op, std::size_t count);
  const StaticType& result_type(const Operation& op);
  Offset attribute(const Operation& op, std::string_view key);
  Dims read_dims(Offset at);
  int read_axis(const Operation& op, std::string_view key, std::size_t rank);
  // With the name by which a schedule picks the operation out.
  Site site(const Operation& op);
  static Site unnamed_site(const Operation& op) { return {{Location{op.at}}, op.name}; }
  [[noreturn]] void fail(Offset at, std::string_view message) const { file_.source().fail(at, message); }

  const Outline& file_;
  GraphBuilder& builder_;
  ScalarPool& scalars_;
  std::vector<Frame> frames_;
  std::map<const FunctionEntry*, Function> functions_;
  std::map<const FunctionEntry*, Inlined> surveyed_;
  std::unordered_map<Offset, std::pair<Value, StaticType>> constants_;  // read once, however often inlined
  std::vector<Check> assertions_;                                       // those of the region being imported
};

}  // namespace tilewright::gen::mlir
