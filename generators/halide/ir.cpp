#include "halide/ir.h"

#include <fmt/format.h>

#include <stdexcept>

namespace tilewright::gen::ir {
namespace {

using namespace Halide;
using namespace Halide::Internal;

Stmt make_loop(const std::string& counter, const Expr& first, const Expr& count, ForType type,
               Partition partition, DeviceAPI device, const Stmt& body) {
  Stmt loop = For::make(counter, first, count, type, partition, device, body);
  // A count and a maximum have the same type, so the call above cannot tell which one Halide wants. This
  // names the field, and so fails to compile or throws unless it is the count.
  if (!loop.as<For>()->extent.same_as(count)) {
    throw std::logic_error(fmt::format("Halide did not give the loop over {} its count", counter));
  }
  return loop;
}

class InlineIndices : public Mutator<> {
  using IRMutator::visit;

  template <class LetOrLetStmt>
  auto visit_let(const LetOrLetStmt* let) {
    if (let->value.type() != Int(32)) return IRMutator::visit(let);
    return mutate(substitute(let->name, let->value, let->body));
  }
  Expr visit(const Let* let) override { return visit_let(let); }
  Stmt visit(const LetStmt* let) override { return visit_let(let); }
};

}  // namespace

LoweredFunc Access::function(const LoweredKernel& kernel) {
  std::vector<LoweredArgument> parameters;
  for (const std::string& name : kernel.parameters_)
    parameters.emplace_back(name, Argument::InputScalar, Handle(), 0, ArgumentEstimates());
  const Statement body = kernel.inlined(
      [&](Type type, std::size_t offset) { return load_field(type, kernel.parameters_.front(), offset); });
  return {kernel.symbol(), parameters, unwrap(body), LinkageType::External, NameMangling::C};
}

Stmt counted_loop(const std::string& counter, const Expr& count, const Stmt& body) {
  return make_loop(counter, 0, count, ForType::Serial, Partition::Never, DeviceAPI::None, body);
}

Stmt with_body(const For* loop, const Stmt& body) {
  return make_loop(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                   loop->device_api, body);
}

Expr end_of(const For* loop) { return simplify(loop->min + loop->extent); }

bool is_loop_over(const For* loop, const std::string& variable) {
  return ends_with(loop->name, "." + variable);
}

namespace {

Expr masked_load(Type type, const Memory& from, const Expr& index, const Expr& mask,
                 ModulusRemainder alignment) {
  return Load::make(type, from.name, index, Buffer<>(), from.parameter, mask, alignment);
}

}  // namespace

Expr load(Type type, const Memory& from, const Expr& index, ModulusRemainder alignment) {
  return masked_load(type, from, index, const_true(type.lanes()), alignment);
}

Stmt store(const Memory& to, const Expr& index, const Expr& value) {
  return Store::make(to.name, value, index, to.parameter, const_true(value.type().lanes()),
                     ModulusRemainder());
}

Expr vector_call(Type element, const std::string& name, std::vector<Expr> arguments) {
  if (const int lanes = arguments[0].type().lanes(); lanes > 1)
    return Call::make(element.with_lanes(lanes), name, arguments, Call::PureExtern);
  for (Expr& argument : arguments) argument = Broadcast::make(argument, 2);
  return Shuffle::make_extract_element(vector_call(element, name, arguments), 0);
}

bool calls(const Module& module, const std::string& name) {
  struct Finder : IRVisitor {
    using IRVisitor::visit;
    void visit(const Call* call) override {
      found |= call->name == name;
      IRVisitor::visit(call);
    }
    std::string name;
    bool found = false;
  } finder;
  finder.name = name;
  for (const auto& function : module.functions()) function.body.accept(&finder);
  return finder.found;
}

Stmt prefetch(const Expr& pointer, int cache) {
  constexpr int kRead = 0;
  constexpr int kData = 1;
  const int locality = 4 - cache;  // LLVM's word for the level, where 3 is the nearest
  return Evaluate::make(call_function(Int(32), "llvm.prefetch.p0", {pointer, kRead, locality, kData}));
}

Expr with_mask(const Load* load, const Expr& mask) {
  return masked_load(load->type, {load->name, load->param}, load->index, mask, load->alignment);
}

Stmt rebased(const std::string& buffer, Type type, const Expr& elements, const Stmt& body) {
  const Expr bytes = cast<std::int64_t>(simplify(elements)) * type.bytes();
  const Expr address =
      reinterpret<std::uint64_t>(Variable::make(Handle(), buffer)) + cast<std::uint64_t>(bytes);
  return LetStmt::make(buffer, reinterpret(Handle(), address), body);
}

Stmt with_indices_spelt_out(const Stmt& body) { return InlineIndices().apply(body); }

void Pass::run(LoweredKernel& kernel, Match match) {
  symbol_ = kernel.symbol();
  matches_ = 0;
  Stmt body = rewrite(Access::body(kernel));
  if (matches_ == 0 && match == Match::required) fail("no " + sought_);
  Access::set_body(kernel, std::move(body));
}

void Pass::fail(const std::string& what) const {
  throw std::runtime_error(fmt::format("pass {} found {} in kernel {}", name_, what, symbol_));
}

}  // namespace tilewright::gen::ir
