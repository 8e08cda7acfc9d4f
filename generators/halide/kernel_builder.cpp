#include "halide/kernel_builder.h"

#include <fmt/format.h>

#include <stdexcept>

#include "contract/types.h"
#include "halide/ir.h"
#include "halide/module.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// Past this, Halide takes an allocation from its runtime's heap.
constexpr int kMaxStackBytes = 16 * 1024;

/// Throws if the kernel would call halide_malloc.
class AllocationCheck : public IRVisitor {
 public:
  explicit AllocationCheck(std::string symbol) : symbol_(std::move(symbol)) {}

 private:
  using IRVisitor::visit;

  void visit(const Allocate* allocation) override {
    const int64_t bytes = int64_t{allocation->constant_allocation_size()} * allocation->type.bytes();
    if (bytes == 0 || bytes > kMaxStackBytes) {
      throw std::runtime_error(
          fmt::format("buffer {} of kernel {} must have a constant size of at most {} bytes",
                      allocation->name, symbol_, kMaxStackBytes));
    }
    IRVisitor::visit(allocation);
  }

  std::string symbol_;
};

void constrain(OutputImageParam buffer, const std::vector<BufferDim>& dims) {
  for (int d = 0; d < static_cast<int>(dims.size()); ++d) {
    buffer.dim(d).set_min(0).set_stride(dims[d].stride);
    if (dims[d].extent.defined()) buffer.dim(d).set_extent(dims[d].extent);
  }
}

}  // namespace

Type halide_type(ElementType type) {
  const detail::TypeRow& row = detail::row_of(type);
  switch (row.encoding) {
    case detail::Encoding::ieee_float: return Float(row.bits);
    case detail::Encoding::brain_float: return BFloat(row.bits);
    case detail::Encoding::unsigned_int: return UInt(row.bits);
    default: return Int(row.bits);
  }
}

Expr KernelBuilder::scalar(const std::string& name, Type type, std::size_t offset) {
  const Param<> parameter(type, name);
  fields_.push_back({parameter.name(), type, offset});
  arguments_.push_back(parameter);
  return parameter;
}

ImageParam KernelBuilder::input(const std::string& name, Type type, std::size_t offset,
                                const std::vector<BufferDim>& dims) {
  ImageParam image(type, static_cast<int>(dims.size()), name);
  constrain(image, dims);
  fields_.push_back({address_variable(image.name()), Handle(), offset});
  arguments_.push_back(image);
  return image;
}

void KernelBuilder::output(const Func& func, std::size_t offset, const std::vector<BufferDim>& dims) {
  constrain(func.output_buffer(), dims);
  fields_.push_back({address_variable(func.output_buffer().name()), Handle(), offset});
  outputs_.push_back(func);
}

LoweredKernel KernelBuilder::lower(const std::string& symbol, const Machine& machine) const {
  const Module module =
      Pipeline(outputs_).compile_to_module(arguments_, symbol, halide_target(machine), LinkageType::External);
  if (module.functions().size() != 1 || !module.buffers().empty()) {
    throw std::runtime_error(fmt::format("kernel {} may not be parallel or hold a Halide buffer", symbol));
  }
  const Stmt body = module.functions().front().body;
  AllocationCheck check(symbol);
  body.accept(&check);
  LoweredKernel kernel(symbol, {kKernelArguments}, ir::Access::wrap(body), fields_);
  // Only the address is ever read, because every min and stride is fixed, and every extent that matters.
  drop_buffer_structs(kernel);
  return kernel;
}

}  // namespace tilewright::gen
