#include "program/lower/size_writer.h"

#include <fmt/format.h>

#include "program/limits.h"

namespace tilewright::gen {

using detail::Instruction;
using detail::IntegerOp;
using detail::Size;

SizeWriter::SizeWriter(const LoweredProgram& program, int first_of_run)
    : program_(program), first_of_run_(first_of_run) {}

Size SizeWriter::constant(std::int64_t value) {
  const auto [entry, is_new] = constant_sizes_.try_emplace(value, ~static_cast<Size>(constants.size()));
  if (is_new) constants.push_back(value);
  return entry->second;
}

std::optional<std::int64_t> SizeWriter::value_of(Size size) const {
  return size < 0 ? std::optional(constants[~size]) : std::nullopt;
}

Size SizeWriter::add(const Instruction& instruction, std::optional<bool> is_early) {
  using Kind = Instruction::Kind;
  const auto& [kind, op, bits, a, b, c] = instruction;
  if (!is_early && kind != Kind::select && a < 0 && b < 0) {
    const std::int64_t x = constants[~a];
    const std::int64_t y = constants[~b];
    return constant(kind == Kind::integer       ? detail::evaluate(op, bits, x, y)
                    : kind == Kind::times_bytes ? detail::times_bytes(x, y)
                                                : detail::add_bytes(x, y));
  }
  const bool early = is_early.value_or(std::max({a, b, kind == Kind::select ? c : a}) < first_of_run_);
  std::vector<Instruction>& list = early ? prepare : run;
  const auto [entry, is_new] = registers_.try_emplace(
      {kind, op, bits, a, b, c, early}, (early ? 0 : first_of_run_) + static_cast<Size>(list.size()));
  if (is_new) list.push_back(instruction);
  const bool reads_argument = kind == Kind::extent || kind == Kind::load;
  const bool varies =
      varying_.contains(a) || varying_.contains(b) || (kind == Kind::select && varying_.contains(c));
  if (varies && !reads_argument && varying_.insert(entry->second).second) counted.push_back(entry->second);
  if (prepare.size() + run.size() > detail::kMaxRegisters) {
    program_.graph->fail(
        program_.graph->at,
        fmt::format("a function may compute at most {} different sizes at run time", detail::kMaxRegisters));
  }
  return entry->second;
}

Size SizeWriter::counter(Counter which) {
  // The unused operand tells them apart.
  const Size size = add({.a = constant(0), .b = constant(0), .c = which}, false);
  varying_.insert(size);
  return size;
}

Size SizeWriter::integer(IntegerOp op, Size a, Size b, int bits) {
  if (op == IntegerOp::add && bits == 64 && (value_of(a) == 0 || value_of(b) == 0))
    return value_of(a) == 0 ? b : a;
  if (op == IntegerOp::max && a == b) return a;
  return add({Instruction::Kind::integer, op, static_cast<std::uint16_t>(bits), a, b});
}

Size SizeWriter::bytes(const Buffer& buffer) {
  Size product = constant(bytes_of(buffer.type));
  for (const Scalar extent : buffer.shape)
    product = add({.kind = Instruction::Kind::times_bytes, .a = product, .b = of(extent)});
  return product;
}

Size SizeWriter::bytes_in_lines(const Buffer& buffer) {
  return integer(IntegerOp::bit_and, add_bytes(bytes(buffer), constant(detail::kCacheLine - 1)),
                 constant(-detail::kCacheLine));
}

Size SizeWriter::read_argument(Instruction::Kind kind, std::size_t parameter, Size b) {
  const bool is_weight = program_.graph->parameters[parameter].is_weight;
  if (is_weight && kind == Instruction::Kind::load && b >= first_of_run_) {
    program_.graph->fail(
        program_.graph->at,
        fmt::format("a size cannot be read from the weight %{} at a position that depends on the call",
                    program_.graph->parameters[parameter].name));
  }
  const Size number =
      position_of((is_weight ? program_.prepare : program_.run).parameters, static_cast<int>(parameter));
  return add({.kind = kind, .a = number, .b = b}, is_weight);
}

// Its operands have their registers.
Size SizeWriter::compile(Scalar scalar) {
  std::vector<Size> operands;
  for (const Scalar operand : scalar->operands) operands.push_back(scalars_.at(operand));
  switch (scalar->op) {
    case ScalarOp::constant: return constant(scalar->value);
    case ScalarOp::counter: return counter(kBlock);
    case ScalarOp::argument: return read_argument(Instruction::Kind::load, scalar->value, constant(0));
    case ScalarOp::extent:
      return read_argument(Instruction::Kind::extent, scalar->value / kMaxTensorRank,
                           static_cast<Size>(scalar->value % kMaxTensorRank));
    case ScalarOp::select:
      return add({.kind = Instruction::Kind::select, .a = operands[0], .b = operands[1], .c = operands[2]});
    case ScalarOp::extract: {
      Size position = constant(0);
      for (std::size_t d = 0; d < operands.size(); ++d) {
        position = integer(IntegerOp::add, integer(IntegerOp::mul, position, of(scalar->tensor->shape[d])),
                           operands[d]);
      }
      return read_argument(Instruction::Kind::load, scalar->tensor->as<node::Argument>()->number, position);
    }
    default: break;
  }
  const SizeOperation operation = *size_operation(*scalar);
  const Size result = integer(operation.op, operation.swaps ? operands.back() : operands.front(),
                              operation.swaps ? operands.front() : operands.back(), operation.bits);
  return operation.inverts ? integer(IntegerOp::bit_xor, result, constant(-1)) : result;
}

Size SizeWriter::of(Scalar scalar) {
  if (scalar->is_constant()) return constant(scalar->value);
  for (const Scalar next :
       post_order({&scalar, 1}, [this](Scalar known) { return scalars_.contains(known); })) {
    const Size size = compile(next);
    scalars_[next] = size;
  }
  return scalars_.at(scalar);
}

}  // namespace tilewright::gen
