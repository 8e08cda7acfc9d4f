// Gives each tensor of one phase a view, and adds the steps that fill the buffers behind them.
//
// The comments on the members say which file has each job.
#pragma once

#include <unordered_set>

#include "program/lower/binding_times.h"
#include "program/lower/blocks.h"
#include "program/lower/lower.h"
#include "program/lower/views.h"

namespace tilewright::gen {

// A contraction or a reduction, and the nodes after it that run on each tile as it is finished. Either of
// those may be null.
struct Fusion {
  Tensor head = nullptr;
  Tensor map = nullptr;
  Tensor unpack = nullptr;

  Tensor last() const { return unpack ? unpack : map ? map : head; }
  // The head's loop behind each dimension of the map's result, or if there is no map, of its own.
  Dims result_loops() const;
};

// What both phases share.
struct Lowering {
  Graph& graph;
  Rules& rules;
  std::span<Rules> machines;
  ConstantPool& constants;
  LoweredProgram& program;
  BindingTimes times;
  std::unordered_map<Tensor, int> uses = {};
};

class PhaseBuilder {
 public:
  // The run phase takes its weights from `prepare`.
  PhaseBuilder(Lowering& lowering, Phase& phase, PhaseBuilder* prepare);

  // For the run phase: the checks, and then the results.
  void build();

 private:
  // lower.cpp
  Buffer* add_buffer(Buffer::Kind kind, Element type, const Shape& shape, std::string name);
  View temporary(Element type, const Shape& shape, std::string name);
  const View& view(Tensor tensor);
  View dense(const View& view, const Origin& origin);
  // For the prepare phase: the tensor in memory that outlasts it.
  View keep(Tensor tensor);
  void require(Location at, Scalar condition, std::string message, Shape sizes = {});

  void add_arguments();
  void add_results();
  void emit_all(std::span<const Tensor> roots);
  View emit(Tensor node);
  bool is_lazy(Tensor node);
  View constant_view(Tensor node);
  View uniform_view(Scalar value, const Shape& shape, const Origin& origin);
  View cast_view(Tensor node);
  View insert(Tensor node);
  View reshape(Tensor node);
  View move(Tensor node, Scalar value, MoveStep step);
  void set_value(MoveStep& step, Scalar value, const Origin& origin);
  void copy(const View& from, const View& to, const Origin& origin);
  void add_step(decltype(Step::action) action, const Origin& origin) {
    (loop_ ? loop_->steps : phase_.steps).push_back({std::move(action), origin});
  }

  // places.cpp
  void find_hosts(const std::vector<Tensor>& nodes);
  // Where a node that computes its elements puts them.
  View place(Tensor node);
  node::Window part_of(const Node& whole, std::size_t input);
  View concat(Tensor node);
  View pad(Tensor node);

  // maps.cpp
  View map(Tensor node);
  void add_map_step(Tensor node, const View& out);
  // body_closer.cpp
  class BodyCloser;
  MapBody close_body(Scalar body, const Node& node, std::vector<View>& operands);

  // contractions.cpp
  class ContractionBuilder;
  void find_fusions(const std::vector<Tensor>& nodes);
  View contract(const Fusion& fusion);

  // reductions.cpp
  class ReductionBuilder;
  View reduce(const Fusion& fusion);

  // loops.cpp
  class LoopBuilder;
  bool may_run_in_blocks(Tensor node);
  void find_loops(const std::vector<Tensor>& nodes);
  View loop(const BlockedRun& run);

  Lowering& lowering_;
  Graph& graph_;
  ScalarPool& scalars_;
  Phase& phase_;
  PhaseBuilder* prepare_;
  std::unordered_map<Tensor, View> views_;
  std::unordered_map<Tensor, Buffer*> destinations_;  // results that a node may write directly
  std::unordered_set<Tensor> owners_;                 // whose buffer an insert may update in place
  std::unordered_map<Tensor, Fusion> fusions_;        // by their last node
  std::unordered_set<Tensor> fused_;                  // the nodes before that, or before the last of a run
  std::unordered_map<Tensor, BlockedRun> runs_;       // by their last node
  std::unordered_map<Tensor, Tensor> hosts_;          // the reader in whose buffer a node puts its elements
  std::unordered_map<Tensor, View> places_;
  std::unordered_map<Tensor, Shape> starts_;  // of each input of a concatenation, along its axis
  std::unordered_set<Scalar> required_;
  bool is_in_block_ = false;
  LoopStep* loop_ = nullptr;  // that takes the steps for now
};

// "%name", or the position for a value that has none.
std::string display_name(const Graph& graph, const Origin& origin);

// Chooses a step's rules, once its operands are set. A pinned rule is taken whatever the sizes and strides.
void choose_rules(MatmulStep& step, const Node& contraction, Rules& rules,
                  const std::optional<MatmulKeys>& pinned);

}  // namespace tilewright::gen
