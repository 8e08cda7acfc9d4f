// What the files of this folder share to build and rewrite Halide's intermediate representation (IR).
//
// The IR lives in Halide::Internal, which changes from one release to the next. So only this folder may name
// it, and only this folder may include this header. The others see Halide's public interface, and Statement
// and LoweredKernel, which they cannot look into.
//
// Whatever is known to change in the next release is used in exactly one place, here or in ir.cpp.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>

#include "halide/lowered_kernel.h"
#include "halide/statement.h"

static_assert(HALIDE_VERSION_MAJOR == 21,
              "Review generators/halide/ir.h and ir.cpp for this Halide. After 21, For::make takes a maximum "
              "where it took a count, which still compiles but runs once too often. Load::make and "
              "Store::make take another argument, mutate is protected, and CodeGen_Posix has another name. "
              "Then run tests/halide, and check that our back ends and JIT still replace Halide's.");

namespace tilewright::gen::ir {

using Halide::Internal::Stmt;

/// The base class of a back end for a CPU.
using Backend = Halide::Internal::CodeGen_Posix;

/// The only way into the two opaque classes.
struct Access {
  static Statement wrap(Stmt stmt) { return Statement(std::move(stmt)); }
  static const Stmt& unwrap(const Statement& statement) { return statement.stmt_; }
  static const Stmt& body(const LoweredKernel& kernel) { return kernel.body_.stmt_; }
  static Halide::Internal::LoweredFunc function(const LoweredKernel& kernel);

 private:
  friend class Pass;
  static void set_body(LoweredKernel& kernel, Stmt body) { kernel.body_ = wrap(std::move(body)); }
};

/// Runs `body` with `counter` at 0, 1, ..., `count` - 1.
Stmt counted_loop(const std::string& counter, const Halide::Expr& count, const Stmt& body);

/// The same iterations as `loop`, of another body.
Stmt with_body(const Halide::Internal::For* loop, const Stmt& body);

/// The counter's value after the last iteration.
Halide::Expr end_of(const Halide::Internal::For* loop);

/// Whether a schedule's Var or RVar of this name became `loop`.
bool is_loop_over(const Halide::Internal::For* loop, const std::string& variable);

/// What a load or a store goes to. Halide takes memory that has no parameter for an allocation of its own.
struct Memory {
  std::string name;
  Halide::Parameter parameter = {};
};

// Neither of these has a mask. An index counts elements, and has as many lanes as the value.
Halide::Expr load(Halide::Type type, const Memory& from, const Halide::Expr& index,
                  Halide::Internal::ModulusRemainder alignment = {});
Stmt store(const Memory& to, const Halide::Expr& index, const Halide::Expr& value);

/// A pure call, lane by lane, of an instruction that only takes vectors. A scalar goes through one lane.
Halide::Expr vector_call(Halide::Type element, const std::string& name, std::vector<Halide::Expr> arguments);

/// Whether any function of the module has a call of that name.
bool calls(const Halide::Module& module, const std::string& name);

/// Fetches the line at a pointer into the cache of that level, from 1 to 3.
Stmt prefetch(const Halide::Expr& pointer, int cache);

/// The same load, of only the lanes in `mask`.
Halide::Expr with_mask(const Halide::Internal::Load* load, const Halide::Expr& mask);

/// `body`, in which `buffer` starts `elements` later. Otherwise LLVM steps a pointer for each row in every
/// loop.
Stmt rebased(const std::string& buffer, Halide::Type type, const Halide::Expr& elements, const Stmt& body);

/// The same code, with every index in terms of the kernel's arguments and loops.
Stmt with_indices_spelt_out(const Stmt& body);

/// A mutator that can be run from outside its class.
template <class Base = Halide::Internal::IRMutator>
class Mutator : public Base {
 public:
  template <class Node>
  Node apply(const Node& node) {
    return this->mutate(node);
  }
};

/// A mutator that calls matched() wherever it finds what it was asked to rewrite. Nothing else can change the
/// body of a LoweredKernel, so no pass can fail in silence.
class Pass : public Halide::Internal::IRMutator {
 public:
  /// `sought` completes the sentence "The pass found no ...".
  Pass(std::string name, std::string sought) : name_(std::move(name)), sought_(std::move(sought)) {}

  /// If a match is required and there is none, throws std::runtime_error and leaves the kernel as it was.
  void run(LoweredKernel& kernel, Match match = Match::required);

 protected:
  /// For a pass that also has something to do around the whole body.
  virtual Stmt rewrite(const Stmt& body) { return mutate(body); }

  void matched() { ++matches_; }

  /// Throws std::runtime_error: "pass NAME found `what` in kernel SYMBOL".
  [[noreturn]] void fail(const std::string& what) const;

 private:
  std::string name_;
  std::string sought_;
  std::string symbol_;
  int matches_ = 0;
};

}  // namespace tilewright::gen::ir
