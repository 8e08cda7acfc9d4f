// Turns a scheduled Halide pipeline into a function of the runtime's calling convention (contract/kernel.h).
//
// Such a kernel takes the address of one struct, whose fields are its scalars and the addresses of its
// buffers. It needs nothing from Halide's runtime: it has no threads, no heap and no halide_buffer_t.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "halide/lowered_kernel.h"
#include "rules/targets.h"
#include "tilewright/element.h"

namespace tilewright::gen {

/// The name of a kernel's parameter, which points to its struct.
inline constexpr const char* kKernelArguments = "arguments";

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

  /// Call after scheduling. Throws std::runtime_error if the result would need Halide's runtime.
  LoweredKernel lower(const std::string& symbol, const Machine& machine) const;

 private:
  std::vector<LoweredKernel::Field> fields_;
  std::vector<Halide::Argument> arguments_;
  std::vector<Halide::Func> outputs_;
};

}  // namespace tilewright::gen
