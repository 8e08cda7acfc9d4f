// The fields of contract/map_arguments.h, as a kernel's inputs. Each is declared when it is first asked for.
#pragma once

#include <map>

#include "halide/kernel_builder.h"
#include "program/graph/scalar.h"

namespace tilewright::gen {

// The stride that a kernel is compiled for: 0, 1, or kAnyStride.
inline constexpr int kAnyStride = 2;
int stride_class(Scalar stride);

class MapOperands {
 public:
  // `strides` has the class of each operand's columns. `rows` may have constant strides for their rows.
  MapOperands(Halide::Var column, Halide::Var row, std::vector<int> strides, std::vector<Scalar> rows = {})
      : x_(std::move(column)), y_(std::move(row)), strides_(std::move(strides)), rows_(std::move(rows)) {
    rows_.resize(strides_.size());
  }

  // An input's further dimensions, and its position in them.
  struct Inner {
    std::vector<BufferDim> dims;
    std::vector<Halide::Expr> at;
  };

  // The value at (x, y) of a leaf of a MapBody, as element_expr asks for it.
  Halide::Expr leaf(Scalar node, const Halide::Expr& position, const Inner& inner = {});
  // A constant or an argument, as an Int(32).
  Halide::Expr integer(Scalar size);
  Halide::Expr zero();
  Halide::Expr columns();
  void output(const Halide::Func& out, const std::vector<BufferDim>& inner = {});

  bool has_tables() const { return has_tables_; }
  KernelBuilder builder;

 private:
  Halide::Expr field(const std::string& name, Halide::Type type, std::size_t offset);
  std::vector<BufferDim> dims_of(std::int64_t operand, const std::vector<BufferDim>& inner);

  Halide::Var x_;
  Halide::Var y_;
  std::vector<int> strides_;
  std::vector<Scalar> rows_;
  std::map<std::string, Halide::Expr> fields_;
  std::map<std::int64_t, Halide::ImageParam> buffers_;  // by operand
  bool has_tables_ = false;
};

}  // namespace tilewright::gen
