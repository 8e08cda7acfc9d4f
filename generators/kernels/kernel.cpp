#include "kernels/kernel.h"

#include <fmt/format.h>

#include <set>
#include <stdexcept>

#include "contract/types.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

constexpr const char* kArguments = "arguments";

/// Past this, Halide takes an allocation from its runtime's heap.
constexpr int kMaxStackBytes = 16 * 1024;

Expr load_field(Type type, std::size_t offset) {
  const Type stored = type.is_handle() ? UInt(64) : type;
  const Expr value = Load::make(stored, kArguments, static_cast<int>(offset / stored.bytes()), Buffer<>(),
                                Parameter(), const_true(), ModulusRemainder());
  return type.is_handle() ? reinterpret(type, value) : value;
}

/// Replaces the halide_buffer_t of each buffer by its bare address. The other fields of such a struct are
/// never read, because the builder has fixed every min and stride, and every extent that matters.
class DropBufferStructs : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    const Variable* buffer = call->args.empty() ? nullptr : call->args[0].as<Variable>();
    if (buffer == nullptr || !starts_with(call->name, "_halide_buffer_")) return IRMutator::visit(call);
    if (call->name != Call::buffer_get_host) {
      throw std::runtime_error(fmt::format("a kernel needs {} of {}", call->name, buffer->name));
    }
    return Variable::make(Handle(), buffer->name + ".address");
  }

  Stmt visit(const Allocate* allocation) override {
    const int64_t bytes = int64_t{allocation->constant_allocation_size()} * allocation->type.bytes();
    if (bytes == 0 || bytes > kMaxStackBytes) {
      throw std::runtime_error(
          fmt::format("a kernel's buffer {} must have a constant size of at most {} bytes", allocation->name,
                      kMaxStackBytes));
    }
    return IRMutator::visit(allocation);
  }
};

/// A predicated tail masks every access under it, but only vectors in memory need that. Masking a register
/// or a broadcast costs an instruction in the inner loop, and protects nothing: kernels are never called with
/// an empty extent, so the first lane is always in bounds.
class DropNeedlessMasks : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const Allocate* allocation) override {
    if (allocation->memory_type == MemoryType::Register) registers_.insert(allocation->name);
    return IRMutator::visit(allocation);
  }

  Expr visit(const Load* load) override {
    if (!registers_.contains(load->name)) return IRMutator::visit(load);
    return Load::make(load->type, load->name, mutate(load->index), load->image, load->param,
                      const_true(load->type.lanes()), load->alignment);
  }

  Expr visit(const Call* call) override {
    const bool masked_broadcast = call->is_intrinsic(Call::if_then_else) && call->args.size() == 2 &&
                                  call->args[0].type().is_vector() &&
                                  call->args[1].as<Broadcast>() != nullptr;
    return masked_broadcast ? mutate(call->args[1]) : IRMutator::visit(call);
  }

  std::set<std::string> registers_;
};

/// Halide warns of every f16 conversion that a target has no instruction for, which no user can act on.
struct QuietReporter : CompileTimeErrorReporter {
  void warning(const char* /*message*/) override {}
  [[noreturn]] void error(const char* message) override { throw std::runtime_error(message); }
};

void constrain(OutputImageParam buffer, const std::vector<BufferDim>& dims) {
  for (int d = 0; d < static_cast<int>(dims.size()); ++d) {
    buffer.dim(d).set_min(0).set_stride(dims[d].stride);
    if (dims[d].extent.defined()) buffer.dim(d).set_extent(dims[d].extent);
  }
}

}  // namespace

Target halide_target(const Machine& machine) {
  const std::string features = machine.halide_features.empty() ? "" : "-" + machine.halide_features;
  return Target(machine.halide_base + features + "-no_runtime-no_asserts-no_bounds_query");
}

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
  fields_.push_back({image.name() + ".buffer.address", Handle(), offset});
  arguments_.push_back(image);
  return image;
}

void KernelBuilder::output(const Func& func, std::size_t offset, const std::vector<BufferDim>& dims) {
  constrain(func.output_buffer(), dims);
  fields_.push_back({func.output_buffer().name() + ".buffer.address", Handle(), offset});
  outputs_.push_back(func);
}

LoweredFunc KernelBuilder::lower(const std::string& symbol, const Machine& machine, const Pass& pass) const {
  const Module module =
      Pipeline(outputs_).compile_to_module(arguments_, symbol, halide_target(machine), LinkageType::External);
  if (module.functions().size() != 1 || !module.buffers().empty()) {
    throw std::runtime_error(fmt::format("kernel {} may not be parallel or hold a Halide buffer", symbol));
  }
  Stmt body = DropBufferStructs().mutate(module.functions().front().body);
  body = DropNeedlessMasks().mutate(body);
  if (pass) body = pass(body);
  for (const Field& field : fields_)
    body = LetStmt::make(field.name, load_field(field.type, field.offset), body);
  const LoweredArgument arguments(kArguments, Argument::InputScalar, Handle(), 0, ArgumentEstimates());
  return {symbol, std::vector{arguments}, body, LinkageType::External, NameMangling::C};
}

Module make_module(const std::string& name, const Machine& machine, const std::vector<LoweredFunc>& kernels) {
  static QuietReporter reporter;
  set_custom_compile_time_error_reporter(&reporter);
  Module module(name, halide_target(machine));
  // This makes fast-math a property of each instruction rather than of the module, so strict_float holds.
  module.set_any_strict_float(true);
  for (const LoweredFunc& kernel : kernels) module.append(kernel);
  return module;
}

}  // namespace tilewright::gen
