#include "halide/statement.h"

#include <fmt/format.h>

#include <stdexcept>

#include "halide/ir.h"

namespace tilewright::gen {

using namespace Halide;
using namespace Halide::Internal;

Statement Statement::sequence(const std::vector<Statement>& statements) {
  std::vector<Stmt> stmts;
  for (const Statement& statement : statements) stmts.push_back(statement.stmt_);
  return Statement(Block::make(stmts));
}

Statement Statement::let(const std::string& name, const Expr& value, const Statement& body) {
  return Statement(LetStmt::make(name, value, body.stmt_));
}

Statement Statement::when(const Expr& condition, const Statement& then, const Statement& otherwise) {
  return Statement(IfThenElse::make(condition, then.stmt_, otherwise.stmt_));
}

Statement Statement::loop(const std::string& counter, std::int64_t count, const Statement& body) {
  if (count < 0 || count > INT32_MAX) {
    throw std::invalid_argument(fmt::format("the loop over {} cannot run {} times", counter, count));
  }
  if (count == 1) return let(counter, 0, body);
  return Statement(ir::counted_loop(counter, static_cast<int>(count), body.stmt_));
}

Statement Statement::loop(const std::string& counter, const Expr& count, const Statement& body) {
  return Statement(ir::counted_loop(counter, count, body.stmt_));
}

Statement Statement::store(const std::string& array, const Expr& index, const Expr& value) {
  return Statement(ir::store({array}, index, value));
}

Statement Statement::store_field(const std::string& pointer, std::size_t offset, const Expr& value) {
  return store(pointer, static_cast<int>(offset / value.type().bytes()), value);
}

Statement Statement::evaluate(const Expr& call) { return Statement(Evaluate::make(call)); }

Expr variable(Type type, const std::string& name) { return Variable::make(type, name); }

Expr load_field(Type type, const std::string& pointer, std::size_t offset) {
  return ir::load(type, {pointer}, static_cast<int>(offset / type.bytes()));
}

Expr call_function(Type result, const std::string& symbol, const std::vector<Expr>& arguments) {
  return Call::make(result, symbol, arguments, Call::Extern);
}

Expr address_of_bytes(const std::string& bytes) { return reinterpret<std::uint64_t>(StringImm::make(bytes)); }

Expr address_of_function(const std::string& symbol) {
  // This is how Halide names a function of the module.
  return reinterpret<std::uint64_t>(variable(Handle(), "::" + symbol));
}

Expr simplified(const Expr& value) { return simplify(value); }

}  // namespace tilewright::gen
