// The part of the printer that names values, writes lines and writes scalar expressions.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "program/graph/graph.h"

namespace tilewright::gen::mlir {

class ValueWriter {
 public:
  explicit ValueWriter(const Graph& graph);

  std::string take_text() { return std::move(text_); }
  void line(std::string_view text);
  // Writes `%name = operation`, and returns the name of its first result. The preferred name may be any text.
  std::string define(std::string_view operation, std::string_view preferred_name = {},
                     std::size_t results = 1);
  // Defines a tensor.empty.
  std::string empty(Element type, const Shape& shape);

  void bind(Tensor tensor, std::string name) { tensors_[tensor] = std::move(name); }
  const std::string& name(Tensor tensor) const { return tensors_.at(tensor); }
  const std::string& name(const Parameter& parameter) const;
  // Each of these first writes whatever the value needs that has not been written yet.
  std::string name(Scalar scalar);
  // `[4, %n]`
  std::string mixed_list(const Shape& sizes);
  // `%m, %n`: those of the sizes that are not constants.
  std::string dynamic_sizes(const Shape& shape);

  // A region's text, from its opening brace to its closing one. It computes `bodies`, whose list of names
  // goes into `ending_format` to make the last line. The arguments stand for the inputs, or else for the
  // indices.
  std::string region(const std::vector<Scalar>& arguments, const std::vector<Scalar>& bodies,
                     std::string_view ending_format);

 private:
  std::string fresh_name(std::string_view preferred);
  std::string operation_text(Scalar scalar);

  const Graph& graph_;
  std::string text_;
  int indent_ = 1;
  std::size_t next_number_ = 0;
  std::unordered_set<std::string> taken_;
  std::unordered_map<Tensor, std::string> tensors_;
  std::unordered_map<Scalar, std::string> scalars_;
};

}  // namespace tilewright::gen::mlir
