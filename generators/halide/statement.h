// Builds plain code by hand, for what is no Halide pipeline: the loop over a direct kernel's tiles, and the
// functions that hand a plan and its kernels to the runtime.
//
// Values are ordinary Halide expressions. Variables and arrays go by name: a name is a parameter of the
// function, or comes from an enclosing `let` or `loop`. An array is a variable that holds a pointer. Halide
// compiles a statement as it is written, with no scheduling and no check of bounds.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tilewright::gen {

namespace ir {
struct Access;
}

class Statement {
 public:
  /// No statement. Only the `otherwise` of `when` may be that.
  Statement() = default;

  /// Needs at least one.
  static Statement sequence(const std::vector<Statement>& statements);
  static Statement let(const std::string& name, const Halide::Expr& value, const Statement& body);
  static Statement when(const Halide::Expr& condition, const Statement& then,
                        const Statement& otherwise = {});

  /// Runs `body` `count` times, with the Int(32) variable `counter` from 0 up. Throws std::invalid_argument
  /// if the count is negative or does not fit.
  static Statement loop(const std::string& counter, std::int64_t count, const Statement& body);

  /// The same for an Int(32) count that is known only when it runs.
  static Statement loop(const std::string& counter, const Halide::Expr& count, const Statement& body);

  /// `index` counts values of that type.
  static Statement store(const std::string& array, const Halide::Expr& index, const Halide::Expr& value);
  /// To `offset` bytes into a struct, which is a multiple of the value's size.
  static Statement store_field(const std::string& pointer, std::size_t offset, const Halide::Expr& value);

  /// Evaluates a call, and drops its result.
  static Statement evaluate(const Halide::Expr& call);

 private:
  friend struct ir::Access;
  explicit Statement(Halide::Internal::Stmt stmt) : stmt_(std::move(stmt)) {}

  Halide::Internal::Stmt stmt_;
};

Halide::Expr variable(Halide::Type type, const std::string& name);

/// The number at `offset` bytes into a struct, which is a multiple of its size.
Halide::Expr load_field(Halide::Type type, const std::string& pointer, std::size_t offset);

/// Calls a C function, which may have side effects.
Halide::Expr call_function(Halide::Type result, const std::string& symbol,
                           const std::vector<Halide::Expr>& arguments);

// These addresses are UInt(64), as detail::Address is.

/// Of a constant copy of `bytes` in the object file.
Halide::Expr address_of_bytes(const std::string& bytes);
/// Of a function that comes earlier in the same module.
Halide::Expr address_of_function(const std::string& symbol);

/// The same value, with constants folded.
Halide::Expr simplified(const Halide::Expr& value);

}  // namespace tilewright::gen
