// Compiles size expressions to a plan's instructions. Equal ones share a register.
#pragma once

#include <map>
#include <unordered_map>

#include "program/lower/steps.h"

namespace tilewright::gen {

class SizeWriter {
 public:
  using Size = detail::Size;

  // What depends on the weights alone goes to the prepare phase, whose registers come before `first_of_run`.
  SizeWriter(const LoweredProgram& program, int first_of_run);

  Size constant(std::int64_t value);
  std::optional<std::int64_t> value_of(Size size) const;
  Size of(Scalar scalar);
  Size integer(detail::IntegerOp op, Size a, Size b, int bits = 64);
  // These saturate.
  Size add_bytes(Size a, Size b) {
    return add({.kind = detail::Instruction::Kind::add_bytes, .a = a, .b = b});
  }
  Size bytes(const Buffer& buffer);
  Size bytes_in_lines(const Buffer& buffer);

  // The two registers that a LoopStep sets, and all those so far that follow from them.
  enum Counter : std::uint8_t { kBlock, kBuffers };
  Size counter(Counter which);
  std::vector<Size> counted;

  std::vector<std::int64_t> constants;
  std::vector<detail::Instruction> prepare;
  std::vector<detail::Instruction> run;

 private:
  Size add(const detail::Instruction& instruction, std::optional<bool> is_early = std::nullopt);
  Size read_argument(detail::Instruction::Kind kind, std::size_t parameter, Size b);
  Size compile(Scalar scalar);

  const LoweredProgram& program_;
  int first_of_run_;
  std::unordered_set<Size> varying_;  // the counters too
  std::unordered_map<std::int64_t, Size> constant_sizes_;
  std::unordered_map<Scalar, Size> scalars_;
  std::map<std::tuple<detail::Instruction::Kind, detail::IntegerOp, int, Size, Size, Size, bool>, Size>
      registers_;
};

}  // namespace tilewright::gen
