// A kernel after lowering, the step in which Halide turns an algorithm and its schedule into loops, loads and
// stores. It is a C function that takes pointers and returns 0.
//
// KernelBuilder makes one from a pipeline, and a Statement makes one by hand. The functions of passes.h
// rewrite it, and module.h compiles it. Nothing else can see or change its code.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "halide/statement.h"

namespace tilewright::gen {

/// Whether it is an error for a pass to find nothing to rewrite.
enum class Match : std::uint8_t { required, optional };

class LoweredKernel {
 public:
  /// A variable of the body whose value is `offset` bytes into the struct that the first parameter points to.
  /// A pointer is stored there as a detail::Address.
  struct Field {
    std::string name;
    Halide::Type type;
    std::size_t offset;
  };

  LoweredKernel(std::string symbol, std::vector<std::string> parameters, Statement body,
                std::vector<Field> fields = {})
      : symbol_(std::move(symbol)),
        parameters_(std::move(parameters)),
        body_(std::move(body)),
        fields_(std::move(fields)) {}

  const std::string& symbol() const { return symbol_; }

  /// False if lowering has left `func` out, as it does when no result depends on it.
  bool computes(const Halide::Func& func) const;

  /// Gives the number of that type that the struct would hold at that offset.
  using FieldValues = std::function<Halide::Expr(Halide::Type type, std::size_t offset)>;

  /// The body, to be placed inside another kernel, which gives it its fields in place of a struct.
  Statement inlined(const FieldValues& values) const;

 private:
  friend struct ir::Access;

  std::string symbol_;
  std::vector<std::string> parameters_;
  Statement body_;
  std::vector<Field> fields_;
};

}  // namespace tilewright::gen
