// The suites that time compiled programs.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <deque>
#include <regex>
#include <stdexcept>

#include "matmul/problem.h"
#include "program/codegen/executable.h"
#include "program/mlir/import/import.h"
#include "programs.h"

namespace tilewright::bench {
namespace {

using std::int64_t;

void require(const tilewright_status& status) {
  if (status.code != TILEWRIGHT_OK) throw std::runtime_error(status.message);
}

// The shapes come from a file, so these programs are compiled in the process. Plan and kernels are the same.
void run_against_stock(Session& session) {
  for (const Shape& shape : session.shapes()) {
    std::string text = kMatmulTemplate;
    for (const auto& [name, size] : {std::pair{"@m@", shape.m}, {"@n@", shape.n}, {"@k@", shape.k}}) {
      text = std::regex_replace(text, std::regex(name), std::to_string(size));
    }
    gen::Program program(gen::mlir::import_program("matmul.mlir", text));
    const gen::Executable executable(program, {});
    const Problem problem(shape, {});
    const void* const data[] = {problem.lhs.data(), problem.rhs.data(), problem.out.data()};
    Case measured = problem.to_case();
    add_tilewright(problem, measured);
    measured.contenders[0].name = "stock";
    measured.contenders[0].role = Role::peer;
    measured.contenders.push_back(
        {kOurs, Role::ours, "compiled, checked", [&, linked = executable.program()] {
           require(tilewright_program_run_dense(linked, nullptr, data, nullptr));
         }});
    session.measure(std::move(measured));
  }
}

template <auto Select, auto Unchecked, auto Checked>
void run_small_shape(Session& session, const Shape& shape) {
  if (!session.wants_case(shape.group, shape.name())) return;
  const Problem problem(shape, {});
  const auto [lhs, rhs, out] =
      std::array{problem.lhs.data<float>(), problem.rhs.data<float>(), problem.out.data<float>()};
  tilewright_selected selected;
  require(Select(nullptr, &selected));
  Case measured = problem.to_case();
  measured.contenders = {
      {kOurs, Role::ours, "selected once", [=, &selected] { Unchecked(&selected, lhs, rhs, out); }},
      {"checked", Role::shown, "the checked call", [=] { require(Checked(lhs, rhs, out, nullptr)); }}};
  add_dispatched_libxsmm(problem, measured);
  session.measure(std::move(measured));
}

void run_small(Session& session) {
#define TILEWRIGHT_RUN(name, m, n, k) \
  run_small_shape<name##_select, name##_unchecked, name>(session, {"small", m, n, k});
  TILEWRIGHT_SMALL_MATMULS(TILEWRIGHT_RUN)
#undef TILEWRIGHT_RUN
}

// One row of the last layer's out, in double precision.
std::vector<double> plain_row(const std::deque<Problem>& layers, int64_t row) {
  std::vector<double> values;
  for (int64_t i = 0; i < layers[0].k; ++i) values.push_back(layers[0].lhs.at(row, i));
  for (const Problem& layer : layers) {
    std::vector<double> next;
    for (int64_t j = 0; j < layer.n; ++j) {
      double sum = layer.bias.at(0, j);
      for (int64_t i = 0; i < layer.k; ++i) sum += values[i] * layer.rhs.at(i, j);
      next.push_back(std::max(sum, 0.0));
    }
    values = std::move(next);
  }
  return values;
}

// A case that checks the first and the last row of the last layer.
Case network_case(const std::deque<Problem>& layers, const std::string& group, const std::string& name) {
  const Matrix& out = layers.back().out;
  Case measured = {group, name};
  for (const Problem& layer : layers) measured.work += layer.operations();
  measured.clear = [&out] { std::memset(out.data(), 0x5A, out.bytes()); };
  measured.check = [&out, first = plain_row(layers, 0),
                    last = plain_row(layers, out.rows - 1)](const Contender&) {
    const double tolerance = 1e-4 * (1 + std::max(std::ranges::max(first), std::ranges::max(last)));
    for (int64_t j = 0; j < out.columns; ++j) {
      if (!(std::abs(out.at(0, j) - first[j]) + std::abs(out.at(out.rows - 1, j) - last[j]) <= tolerance))
        return false;
    }
    return true;
  };
  return measured;
}

// One contender that runs another's call for each layer, if it has them all.
void add_in_turn(const Case& of_layers, const char* name, Role role, Case& to) {
  if (of_layers.contenders.size() != 3) return;
  to.contenders.push_back({name, role, of_layers.contenders[0].kernel, [calls = of_layers.contenders] {
                             for (const Contender& layer : calls) layer.run();
                           }});
}

template <auto PreparedBytes, auto Prepare, auto Run>
void run_network(Session& session, int64_t batch, const std::array<int64_t, 4>& sizes) {
  const std::string group = fmt::format("{}-{}-{}-{}", sizes[0], sizes[1], sizes[2], sizes[3]);
  const std::string name = fmt::format("batch {}", batch);
  if (!session.wants_case(group, name)) return;
  std::deque<Problem> layers;
  Case onednn;
  Case stock;
  std::vector<const float*> w;
  for (std::size_t i = 0; i < 3; ++i) {
    Problem& layer = layers.emplace_back(Shape{group, batch, sizes[i + 1], sizes[i]},
                                         Variant{.prepacked = true, .activation = Activation::relu});
    if (i > 0) layer.lhs = layers[i - 1].out;
    w.insert(w.end(), {layer.rhs.data<float>(), layer.bias.data<float>()});
    add_onednn(layer, session, onednn);
    add_tilewright(layer, stock);
  }
  std::size_t bytes = 0;
  require(PreparedBytes(w[0], w[1], w[2], w[3], w[4], w[5], &bytes, nullptr));
  const std::shared_ptr<void> prepared = allocate(bytes);
  require(Prepare(w[0], w[1], w[2], w[3], w[4], w[5], prepared.get(), bytes, nullptr));

  Case measured = network_case(layers, group, name);
  measured.contenders.push_back({kOurs, Role::ours, "compiled, checked", [&] {
                                   require(Run(prepared.get(), layers.front().lhs.data<float>(),
                                               layers.back().out.data<float>(), nullptr));
                                 }});
  add_in_turn(onednn, "oneDNN", Role::peer, measured);
  add_in_turn(stock, "stock", Role::shown, measured);
  session.measure(std::move(measured));
}

void run_networks(Session& session) {
#define TILEWRIGHT_RUN(name, batch, ...) \
  run_network<name##_prepared_bytes, name##_prepare, name>(session, batch, {__VA_ARGS__});
  TILEWRIGHT_NETWORKS(TILEWRIGHT_RUN)
#undef TILEWRIGHT_RUN
}

const bool kAdded = add_suites({
    {"compiled",
     "f32 matmul of static shape, compiled, against the stock library",
     "GFLOP/s",
     {kOurs, "stock"},
     run_against_stock,
     Peak::f32},
    {"compiled-small",
     "small static f32 matmuls, selected once",
     "GFLOP/s",
     {kOurs, "checked", "libxsmm"},
     run_small,
     Peak::f32},
    {"compiled-network",
     "three prepacked f32 layers with bias and ReLU, fused",
     "GFLOP/s",
     {kOurs, "stock", "oneDNN"},
     run_networks,
     Peak::f32,
     {{1}, {2}}},
});

}  // namespace
}  // namespace tilewright::bench
