#include "program/mlir/text/generic_writer.h"

#include <fmt/format.h>

#include <algorithm>

namespace tilewright::gen::mlir {
namespace {

std::string position_text(const Position& position) {
  if (position.loop != Position::kFixed) return fmt::format("d{}", position.loop);
  std::vector<std::string> terms;
  terms.reserve(position.terms.size() + 1);
  for (const auto& [loop, step] : position.terms)
    terms.push_back(step == 1 ? fmt::format("d{}", loop) : fmt::format("d{} * {}", loop, step));
  if (terms.empty() || position.fixed != 0) terms.push_back(std::to_string(position.fixed));
  return fmt::format("{}", fmt::join(terms, " + "));
}

std::string access_text(const Access& access) {
  std::vector<std::string> entries(access.size());
  std::ranges::transform(access, entries.begin(), position_text);
  return fmt::format("({})", fmt::join(entries, ", "));
}

bool runs_along(const Access& access, int loop) {
  return std::ranges::count(access, loop, &Position::loop) != 0;
}

}  // namespace

std::string operands_text(std::string_view keyword, const std::vector<Operand>& operands) {
  if (operands.empty()) return "";
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Operand& operand : operands) {
    names.push_back(operand.name);
    types.push_back(operand.type.text());
  }
  return fmt::format(" {}({} : {})", keyword, fmt::join(names, ", "), fmt::join(types, ", "));
}

std::string maps_text(const std::vector<Access>& accesses, std::size_t loops) {
  const std::string domain = access_text(accesses_of(identity_dims(loops)));
  std::vector<std::string> entries;
  entries.reserve(accesses.size());
  for (const Access& access : accesses)
    entries.push_back(fmt::format("affine_map<{} -> {}>", domain, access_text(access)));
  return fmt::format("indexing_maps = [{}]", fmt::join(entries, ", "));
}

std::string generic_text(ValueWriter& out, ScalarPool& scalars, const Generic& generic) {
  std::vector<Operand> ins;
  std::vector<Operand> outs;
  std::vector<Access> accesses;
  std::vector<Scalar> arguments;
  for (const auto* group : {&generic.ins, &generic.outs}) {
    for (const auto& [operand, access] : *group) {
      (group == &generic.ins ? ins : outs).push_back(operand);
      accesses.push_back(access);
      arguments.push_back(scalars.input(arguments.size(), operand.type.element));
    }
  }
  std::vector<std::string_view> kinds;
  Dims unmeasured;
  for (const int loop : identity_dims(generic.loops.size())) {
    const auto has_loop = [loop](const Access& access) { return runs_along(access, loop); };
    kinds.emplace_back(has_loop(accesses.back()) ? "\"parallel\"" : "\"reduction\"");
    if (std::ranges::none_of(accesses, has_loop)) unmeasured.push_back(loop);
  }
  // A loop gets its extent from an operand. As in linalg's poolings, that may be one which is never read.
  if (!unmeasured.empty()) {
    const Shape shape = pick(generic.loops, unmeasured);
    const StaticType type{Element::i1, true, static_extents(shape)};
    accesses.insert(accesses.begin() + std::ssize(ins), accesses_of(unmeasured));
    arguments.insert(arguments.begin() + std::ssize(ins), scalars.input(arguments.size(), type.element));
    ins.push_back({out.empty(type.element, shape), type});
  }
  std::vector<std::string_view> elements;
  std::vector<std::string> types;
  for (const Operand& result : outs) {
    elements.push_back(name_of(result.type.element));
    types.push_back(result.type.text());
  }
  const std::string ending =
      fmt::format("{}{}linalg.yield {{0}} : {}", generic.before_yield,
                  generic.before_yield.empty() ? "" : "\n    ", fmt::join(elements, ", "));
  return fmt::format("linalg.generic {{{}, iterator_types = [{}]{}{}}}{}{} {} -> {}",
                     maps_text(accesses, generic.loops.size()), fmt::join(kinds, ", "),
                     generic.attribute.empty() ? "" : ", ", generic.attribute, operands_text("ins", ins),
                     operands_text("outs", outs), out.region(arguments, generic.bodies, ending),
                     types.size() == 1 ? types[0] : fmt::format("({})", fmt::join(types, ", ")));
}

}  // namespace tilewright::gen::mlir
