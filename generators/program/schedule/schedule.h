// A user's schedule, and the rules that it and the stock schedules give each operation of a program.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "program/graph/graph.h"
#include "rules/map_rules.h"
#include "rules/matmul_rules.h"
#include "rules/reduce_rules.h"

namespace tilewright::gen {

// Empty, it leaves everything to the stock rules.
struct Schedule {
  Schedule() = default;
  explicit Schedule(const Section& file)
      : matmuls(read_matmul_keys(file)),
        maps(read_map_rules(file)),
        reductions(read_reduce_rules(file)),
        convolutions(read_convolution_rules(file)) {}

  std::vector<MatmulKeys> matmuls;
  std::vector<MapRule> maps;
  std::vector<ReduceRule> reductions;
  std::vector<ConvolutionRule> convolutions;
};

// Throws ScheduleError for a rule that picks out an operation that the program does not have.
void check_names(const Schedule& schedule, const Graph& graph);

// The types that a contraction runs on. Lowering converts an operand or a result that has another, except
// with block-quantized weights, whose walk converts the lhs itself.
MatmulTypes matmul_types(const Node& contraction);

// A schedule's rules and the stock ones, for one machine.
class Rules {
 public:
  // A rule of the user's whose conditions may hold.
  struct Candidate {
    int number;
    bool is_sure;
  };

  Rules(const Schedule& user, const Machine& target, detail::Cpu family = detail::Cpu::other);

  // The families with other stock rules than these, for the types that have been asked about.
  std::set<detail::Cpu> tuned_cpus() const;

  // In order, up to the first whose conditions hold for any sizes and strides.
  std::vector<Candidate> candidates(const Node& contraction, const StaticExtents& extents);
  const MatmulRules& for_types(const MatmulTypes& types) { return entry(types).rules; }
  const std::vector<MatmulSchedule>& stock(const MatmulTypes& types) { return entry(types).stock; }

  // The user's rule for a map, or null.
  const MapRule* find(const Node& map) const;
  // The same over the defaults, with a tile, a block and a level for each of the map's dimensions and
  // operands.
  MapSchedule settle(const Node& map) const;
  // The first of the user's [[reduce]] rules that matches one of `nodes`, over the defaults.
  ReduceRule reduce_rule(std::span<const Tensor> nodes) const;
  // For a contraction of windows. Each key comes from the first rule that matches and has it.
  ConvolutionRule convolution_rule(const Node& convolution) const;

  const Schedule& schedule;
  const Machine machine;
  const detail::Cpu cpu;

 private:
  struct Entry {
    MatmulTypes types;
    MatmulRules rules;
    std::vector<MatmulSchedule> stock;
  };
  const Entry& entry(const MatmulTypes& types);

  std::deque<Entry> entries_;
  MapRule map_defaults_;
  ReduceRule reduce_defaults_;
  std::vector<ConvolutionRule> stock_convolutions_;
};

}  // namespace tilewright::gen
