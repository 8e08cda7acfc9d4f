// What the fuzzers try on any bytes. Each may refuse them with an InputError, and must do nothing else wrong.
#pragma once

#include <stdexcept>
#include <string>

#include "files/npy.h"
#include "program/lower/explain.h"
#include "program/lower/lower.h"
#include "program/mlir/import/import.h"
#include "program/onnx/import/import.h"
#include "program/program.h"

namespace tilewright::fuzz {

/// An array that is read must come back the same once it is written.
inline void read_npy(const std::string& bytes) {
  gen::NpyArray array;
  try {
    array = gen::parse_npy(bytes, "fuzz.npy");
  } catch (const gen::InputError&) {
    return;
  }
  const gen::NpyArray again = gen::parse_npy(gen::npy_header(array) + array.data, "again.npy");
  if (again.shape != array.shape || again.strides() != array.strides() || again.data != array.data) {
    throw std::logic_error("the array changed");
  }
}

inline const gen::Machine& machine() {
  static const gen::Machine avx2 = gen::find_machine("x86-64-linux", "avx2");
  return avx2;
}

inline void make_plan(gen::Graph graph) {
  static const gen::Schedule schedule;
  static gen::Rules rules(schedule, machine());
  gen::Program program(std::move(graph));
  gen::ConstantPool constants;
  const gen::LoweredProgram steps = gen::lower(program.graph, rules, {&rules, 1}, constants);
  gen::explain(steps, gen::write_plan(steps), 2);
}

/// A model must get a plan or be refused. Its folder does not exist, so it finds no external data.
inline void read_model(const std::string& bytes) {
  try {
    make_plan(gen::onnx::import_model("no-such-folder/fuzz.onnx", bytes));
  } catch (const gen::InputError&) {
    return;
  }
}

/// A program that is accepted must print as one that is, and either get a plan or be refused.
inline void read_program(const std::string& text) {
  const gen::Schedule schedule;
  const auto graph = [](const std::string& of) { return gen::mlir::import_program("fuzz.mlir", of); };
  std::string printed;
  try {
    make_plan(graph(text));
    printed = gen::optimized_text(graph(text), schedule, machine());
  } catch (const gen::InputError&) {
    return;
  }
  try {
    gen::optimized_text(graph(printed), schedule, machine());
  } catch (const gen::InputError& error) {
    // Rewrites make sizes static, so a check that was bound to fail at run time may now fail at once. Only
    // the errors of a malformed text count.
    for (const char* sign :
         {"expected ", " is not defined", "defined already", "is used as", "not supported"}) {
      if (std::string_view(error.what()).substr(0, std::string_view(error.what()).find('\n')).find(sign) !=
              std::string_view::npos &&
          printed.find("cf.assert") == std::string::npos) {
        throw;
      }
    }
  }
}

}  // namespace tilewright::fuzz
