#include "program/codegen/link_functions.h"

#include <cstddef>
#include <cstring>

#include "halide/statement.h"

namespace tilewright::gen {
namespace {

using detail::Address;
using detail::Link;
using Halide::Expr;

// The one parameter of each function, which points to a Link.
constexpr const char* kLink = "link";

Expr link_field(Halide::Type type, std::size_t offset) { return load_field(type, kLink, offset); }

Statement set_link_field(std::size_t offset, const Expr& value) {
  return Statement::store_field(kLink, offset, value);
}

LoweredKernel link_function(const std::string& symbol, const Statement& body) {
  return {symbol, {kLink}, body};
}

Statement call_with_link(const std::string& symbol) {
  return Statement::evaluate(call_function(Halide::Int(32), symbol, {variable(Halide::Handle(), kLink)}));
}

// Finds the case by halving, so that neither the code nor Halide's recursion is deep.
Statement switch_on(const Expr& value, std::span<const std::pair<int, Statement>> cases) {
  if (cases.size() == 1) return Statement::when(value == cases[0].first, cases[0].second);
  const std::size_t half = cases.size() / 2;
  return Statement::when(value < cases[half].first, switch_on(value, cases.first(half)),
                         switch_on(value, cases.subspan(half)));
}

Expr part_address(int part, bool is_in_process) {
  using namespace detail;
  constexpr Address (*kGetters[kPartCount])() = {tilewright_part_move_1, tilewright_part_move_2,
                                                 tilewright_part_move_4, tilewright_part_move_8,
                                                 tilewright_part_matmul, tilewright_part_block_matmul};
  return is_in_process ? Expr(kGetters[part]()) : call_function(Halide::UInt(64), kPartSymbols[part], {});
}

}  // namespace

std::string kernels_symbol(const std::string& prefix, Isa isa) { return prefix + "_" + detail::name_of(isa); }

LoweredKernel entry_point(const Build& build, const std::string& prefix, const ConstantsHome& constants) {
  Statement answer;
  for (const Build::Variant& variant : build.variants()) {
    // The variants share their constants, so the hash is not known when a plan is written.
    std::string plan = variant.plan.bytes;
    std::memcpy(&plan[offsetof(detail::Plan, weights_identity)], &constants.weights_identity,
                sizeof constants.weights_identity);
    std::vector<Statement> describe = {set_link_field(offsetof(Link, plan), address_of_bytes(plan))};
    if (build.constants().size() != 0 && constants.weights_identity == 0) {
      describe.push_back(constants.in_process
                             ? set_link_field(offsetof(Link, constants), Expr(*constants.in_process))
                             : call_with_link(prefix + "_constants"));
    }
    for (int part = 0; part < detail::kPartCount; ++part) {
      if (!variant.plan.parts[part]) continue;
      describe.push_back(set_link_field(offsetof(Link, parts) + part * sizeof(Address),
                                        part_address(part, constants.in_process.has_value())));
    }
    std::vector<Statement> store_kernels;
    for (const Isa isa : variant.kernel_isas)
      store_kernels.push_back(call_with_link(kernels_symbol(prefix, isa)));

    Expr suits = (link_field(Halide::UInt(32), offsetof(Link, isas)) &
                  Expr(detail::bit_of(variant.steps.machine.isa))) != 0;
    if (variant.cpu != detail::Cpu::other)
      suits = suits && link_field(Halide::Int(32), offsetof(Link, cpu)) == static_cast<int>(variant.cpu);
    const Expr asks_for_plan = link_field(Halide::Int(32), offsetof(Link, group)) == detail::kAskForPlan;
    answer = Statement::when(
        suits,
        Statement::when(asks_for_plan, Statement::sequence(describe), Statement::sequence(store_kernels)),
        answer);
  }
  const Expr version(detail::link_version());
  const Expr is_same_version = link_field(Halide::UInt(32), offsetof(Link, runtime_version)) == version;
  return link_function(prefix + "_program",
                       Statement::sequence({set_link_field(offsetof(Link, library_version), version),
                                            Statement::when(is_same_version, answer)}));
}

LoweredKernel forwarding_function(const std::string& symbol, const std::string& to) {
  return link_function(symbol, call_with_link(to));
}

LoweredKernel constants_function(const std::string& prefix, const std::string& bytes) {
  return link_function(prefix + "_constants",
                       set_link_field(offsetof(Link, constants), address_of_bytes(bytes)));
}

LoweredKernel kernel_lookup(const std::string& symbol, const std::map<int, GroupSymbols>& groups,
                            int pointer_bits) {
  std::vector<std::pair<int, Statement>> cases;
  for (const auto& [number, kernels] : groups) {
    std::vector<Statement> stores;
    for (const auto& [place, kernel] : kernels) {
      const Expr address = Halide::cast(Halide::UInt(pointer_bits), address_of_function(kernel));
      stores.push_back(Statement::store("kernels", place, address));
    }
    cases.emplace_back(number, Statement::sequence(stores));
  }
  const Expr table =
      Halide::reinterpret(Halide::Handle(), link_field(Halide::UInt(64), offsetof(Link, kernels)));
  return link_function(
      symbol,
      Statement::let("kernels", table, switch_on(link_field(Halide::Int(32), offsetof(Link, group)), cases)));
}

}  // namespace tilewright::gen
