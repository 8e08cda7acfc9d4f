// Turns a scheduled Halide pipeline into a function of the runtime's calling convention (contract/kernel.h).
#pragma once

#include <Halide.h>

#include <functional>
#include <string>
#include <vector>

#include "rules/targets.h"
#include "tilewright/element.h"

namespace tilewright::gen {

/// With no Halide runtime, assertions or bounds queries: the C++ runtime has made every check.
Halide::Target halide_target(const Machine& machine);

Halide::Type halide_type(ElementType type);

/// One dimension of a buffer that starts at 0. An input needs no extent.
struct BufferDim {
  Halide::Expr stride;
  Halide::Expr extent = {};
};

/// Says where in its argument struct a kernel finds each input, and then lowers the kernel. Offsets are in
/// bytes, from offsetof. Dimensions are listed innermost first, as in Halide.
class KernelBuilder {
 public:
  /// A scalar field. Strides and extents are Int(32).
  Halide::Expr scalar(const std::string& name, Halide::Type type, std::size_t offset);
  Halide::Expr integer(const std::string& name, std::size_t offset) {
    return scalar(name, Halide::Int(32), offset);
  }

  /// The buffer whose Address is at `offset`.
  Halide::ImageParam input(const std::string& name, Halide::Type type, std::size_t offset,
                           const std::vector<BufferDim>& dims);

  /// Stores `func` to the Address at `offset`. That may also be an input's, if each element is read only to
  /// compute itself and the schedule computes none twice.
  void output(const Halide::Func& func, std::size_t offset, const std::vector<BufferDim>& dims);

  /// A step that Halide has no directive for. What it adds may use the fields.
  using Pass = std::function<Halide::Internal::Stmt(const Halide::Internal::Stmt&)>;

  /// Call after scheduling. Throws std::runtime_error if the result would need Halide's runtime.
  Halide::Internal::LoweredFunc lower(const std::string& symbol, const Machine& machine,
                                      const Pass& pass = {}) const;

 private:
  struct Field {
    std::string name;  // as the lowered statement spells it
    Halide::Type type;
    std::size_t offset;
  };

  std::vector<Field> fields_;
  std::vector<Halide::Argument> arguments_;
  std::vector<Halide::Func> outputs_;
};

/// One module for an object file, for the JIT or for reading. Each kernel gets its own section.
Halide::Module make_module(const std::string& name, const Machine& machine,
                           const std::vector<Halide::Internal::LoweredFunc>& kernels);

}  // namespace tilewright::gen
