#include "program/codegen/link_functions.h"

#include <cstddef>

namespace tilewright::gen {
namespace {

using detail::Address;
using detail::Link;
using Halide::Expr;
using Halide::Internal::Block;
using Halide::Internal::Call;
using Halide::Internal::IfThenElse;
using Halide::Internal::LoweredFunc;
using Halide::Internal::Stmt;
using Halide::Internal::Variable;

Expr link_field(Halide::Type type, std::size_t offset) {
  return Halide::Internal::Load::make(type, "link", static_cast<int>(offset / type.bytes()), {}, {},
                                      Halide::Internal::const_true(), {});
}

Stmt store_element(const char* array, std::size_t index, const Expr& value) {
  return Halide::Internal::Store::make(array, value, static_cast<int>(index), {},
                                       Halide::Internal::const_true(), {});
}

Stmt set_link_field(std::size_t offset, const Expr& value) {
  return store_element("link", offset / value.type().bytes(), value);
}

LoweredFunc link_function(const std::string& symbol, const Stmt& body) {
  const Halide::Internal::LoweredArgument link("link", Halide::Argument::InputScalar, Halide::Handle(), 0,
                                               {});
  return {symbol, std::vector{link}, body, Halide::LinkageType::External, Halide::NameMangling::C};
}

Stmt call_with_link(const std::string& symbol) {
  return Halide::Internal::Evaluate::make(
      Call::make(Halide::Int(32), symbol, {Variable::make(Halide::Handle(), "link")}, Call::Extern));
}

Expr address_of_bytes(const std::string& bytes) {
  return Halide::reinterpret<std::uint64_t>(Halide::Internal::StringImm::make(bytes));
}

// Finds the case by halving, so that neither the code nor Halide's recursion is deep.
Stmt switch_on(const Expr& value, std::span<const std::pair<int, Stmt>> cases) {
  if (cases.size() == 1) return IfThenElse::make(value == cases[0].first, cases[0].second);
  const std::size_t half = cases.size() / 2;
  return IfThenElse::make(value < cases[half].first, switch_on(value, cases.first(half)),
                          switch_on(value, cases.subspan(half)));
}

Expr part_address(int part, bool is_in_process) {
  using namespace detail;
  constexpr Address (*kGetters[kPartCount])() = {tilewright_part_move_1, tilewright_part_move_2,
                                                 tilewright_part_move_4, tilewright_part_move_8,
                                                 tilewright_part_matmul};
  return is_in_process ? Expr(kGetters[part]())
                       : Call::make(Halide::UInt(64), kPartSymbols[part], {}, Call::Extern);
}

}  // namespace

std::string kernels_symbol(const std::string& prefix, Isa isa) { return prefix + "_" + detail::name_of(isa); }

LoweredFunc entry_point(const Build& build, const std::string& prefix,
                        std::optional<Address> constants_in_process) {
  Stmt answer;
  for (const Build::Variant& variant : build.variants()) {
    std::vector<Stmt> describe = {set_link_field(offsetof(Link, plan), address_of_bytes(variant.plan.bytes))};
    if (!build.constants().empty()) {
      describe.push_back(constants_in_process
                             ? set_link_field(offsetof(Link, constants), Expr(*constants_in_process))
                             : call_with_link(prefix + "_constants"));
    }
    for (int part = 0; part < detail::kPartCount; ++part) {
      if (!variant.plan.parts[part]) continue;
      describe.push_back(set_link_field(offsetof(Link, parts) + part * sizeof(Address),
                                        part_address(part, constants_in_process.has_value())));
    }
    std::vector<Stmt> store_kernels;
    for (const Isa isa : variant.kernel_isas)
      store_kernels.push_back(call_with_link(kernels_symbol(prefix, isa)));

    Expr suits = (link_field(Halide::UInt(32), offsetof(Link, isas)) &
                  Expr(detail::bit_of(variant.steps.machine.isa))) != 0;
    if (variant.cpu != detail::Cpu::other)
      suits = suits && link_field(Halide::Int(32), offsetof(Link, cpu)) == static_cast<int>(variant.cpu);
    const Expr asks_for_plan = link_field(Halide::Int(32), offsetof(Link, group)) == detail::kAskForPlan;
    answer = IfThenElse::make(
        suits, IfThenElse::make(asks_for_plan, Block::make(describe), Block::make(store_kernels)), answer);
  }
  const Expr version(detail::link_version());
  return link_function(
      prefix + "_program",
      Block::make(set_link_field(offsetof(Link, library_version), version),
                  IfThenElse::make(link_field(Halide::UInt(32), offsetof(Link, runtime_version)) == version,
                                   answer)));
}

LoweredFunc constants_function(const std::string& prefix, const std::string& bytes) {
  return link_function(prefix + "_constants",
                       set_link_field(offsetof(Link, constants), address_of_bytes(bytes)));
}

LoweredFunc kernel_lookup(const std::string& symbol, const std::map<int, GroupSymbols>& groups,
                          int pointer_bits) {
  std::vector<std::pair<int, Stmt>> cases;
  for (const auto& [number, kernels] : groups) {
    std::vector<Stmt> stores;
    for (const auto& [place, kernel] : kernels) {
      // This is how Halide names a function of the module.
      const Expr address =
          Halide::reinterpret<std::uint64_t>(Variable::make(Halide::Handle(), "::" + kernel));
      stores.push_back(store_element("kernels", place, Halide::cast(Halide::UInt(pointer_bits), address)));
    }
    cases.emplace_back(number, Block::make(stores));
  }
  const Expr table =
      Halide::reinterpret(Halide::Handle(), link_field(Halide::UInt(64), offsetof(Link, kernels)));
  return link_function(
      symbol, Halide::Internal::LetStmt::make(
                  "kernels", table, switch_on(link_field(Halide::Int(32), offsetof(Link, group)), cases)));
}

}  // namespace tilewright::gen
