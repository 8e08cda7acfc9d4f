// A program as steps on buffers, for one machine. plan_writer.h turns it into a plan (contract/plan.h),
// which has the same steps. Here they have expressions for sizes, and the schedule that chose each kernel.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "contract/contraction.h"
#include "contract/map_arguments.h"
#include "contract/plan.h"
#include "program/graph/graph.h"
#include "program/rewrite/rewriter.h"
#include "rules/map_rules.h"
#include "rules/matmul_rules.h"

namespace tilewright::gen {

// Dense memory for one tensor. One of kind `block` is in a LoopStep, and each worker has its own.
struct Buffer {
  enum class Kind : std::uint8_t { argument, result, constant, prepared, workspace, block };

  Kind kind;
  Element type;
  Shape shape;
  std::string name;
  // The position among its phase's arguments and results; or for a constant, its offset in bytes.
  std::int64_t number = 0;
  int may_be_result = -1;  // for an argument: the result that may be the same memory
};

// Offsets and strides count elements.
struct View {
  Buffer* buffer = nullptr;
  Scalar offset = nullptr;
  Shape shape = {};
  Shape strides = {};
};

struct MoveStep {
  detail::Step::Kind kind;
  View from = {};
  View to = {};
  // The value of a fill, a pad or a pack, if it has one: a size, or else the one element of a view.
  Scalar bits = nullptr;
  View value = {};
  Shape low = {};
  Shape high = {};
  Tiling tiling = {};
  bool may_stream = false;
  detail::OddTile odd_tile = {};  // with a cell of 0 unless it has a kernel of its own
  int group = 0;
};

// What an elementwise kernel computes. In its body, input i is operand i + 1, argument j is scalar j, and
// index d counts loops from the innermost. An extract reads operand number `value`, at one row-major
// position. If it has a second operand, the position along the innermost loop is added to that.
struct MapBody {
  Scalar body = nullptr;
  Shape scalars = {};
  int unroll = 1;
};

// The loops inside a kernel that give each element of its result. Extents and strides are as sizes are in a
// MapBody. In the expressions, input kFirstAccumulator + j is accumulator j, and index kMaxTensorRank + r is
// the position along loop r. The MapBody's own expression makes the result from the final accumulators.
struct Reduction {
  static constexpr int kFirstAccumulator = detail::kMaxMapOperands;

  enum class Kind : std::uint8_t {
    across,  // vectors run along the result's columns, and each lane is a reduction of its own
    along,   // vectors run along the last loop, and `joining` puts their lanes together
    scan,    // as `across`, but every step of its one loop is stored
  };
  struct Loop {
    Scalar extent;
    Shape strides;  // for each operand
  };

  Kind kind;
  std::vector<Loop> loops = {};  // outermost first
  std::vector<Scalar> starts = {};
  std::vector<Scalar> steps = {};
  Scalar joining = nullptr;
  int rows = 1;            // of the result, that share one pass
  Shape row_strides = {};  // of each operand, or null where the kernel is not built for one
  Shape extents = {};      // of the loops, as the plan computes them
};

struct MapStep {
  Shape extents;               // at least two
  std::vector<View> operands;  // the result first, each with a stride for every loop
  MapSchedule schedule;
  MapBody kernel;
  bool runs_full_tiles = false;
  int group = 0;
  std::optional<Reduction> reduction = {};
};

struct MatmulAxis {
  Scalar inner = nullptr;
  Scalar tile = nullptr;  // 0 if it is not tiled
  Scalar outer = nullptr;
};

struct MatmulOperand {
  Buffer* buffer = nullptr;  // null if the operand is absent
  Scalar offset = nullptr;
  ElementType type = ElementType::f32;
  bool padded = false;
  MatmulAxis rows = {};
  MatmulAxis columns = {};
  Scalar batch_stride = nullptr;
};

// `count` stretches of `size` rows or columns, which start `step` apart.
struct Band {
  std::int64_t first;
  std::int64_t size;
  std::int64_t step;
  std::int64_t count;
};

// A walk that copies nothing and has one block is only a loop over tiles. With static shapes, that loop and
// the epilogue are compiled into one kernel, which covers each pair of bands with one shape of tile.
struct DirectWalk {
  std::vector<Band> rows;
  std::vector<Band> columns;
  bool is_always;  // if not, the schedule would split it between threads, and it serves calls that have one
};

struct MatmulStep {
  Scalar batch = nullptr;
  Shape extents;  // m, n and k
  MatmulOperand lhs;
  MatmulOperand rhs;
  MatmulOperand start;
  MatmulOperand out;
  bool prepacked = false;
  // If this is set, the rhs has only a place, and the step has an epilogue and neither `start` nor `out`.
  std::optional<BlockLayout> blocks;
  std::vector<MatmulSchedule> rules;
  // The epilogue's result, and then its inputs after the first, which is the sums.
  std::vector<MatmulOperand> finish_operands;
  MapBody finish;
  std::optional<DirectWalk> direct;
  std::vector<std::string> notes;  // what was fused or packed ahead, for `explain`
  std::vector<int> groups;         // for each rule
  int finish_group = 0;
  int direct_group = -1;
  bool has_places_built_in = false;  // the direct kernel, which is then this step's alone

  // Those of the direct kernel, in order: the lhs, the rhs, the start, the result and the epilogue's inputs.
  std::vector<MatmulOperand> direct_operands() const;
};

struct RequireStep {
  View truths;
  std::string message;
};

struct Step;

// Its steps run for each of `blocks`. In their sizes, ScalarOp::counter is the block's number.
struct LoopStep {
  Shape extents;  // of the loops that are cut into blocks
  Shape block;
  Scalar blocks;
  Scalar blocks_across;  // along the last of those loops
  Scalar elements;
  std::int64_t thread_grain;
  std::vector<Step> steps;
};

struct Step {
  std::variant<MoveStep, MapStep, MatmulStep, RequireStep, LoopStep> action;
  Origin origin;
};

struct Phase {
  std::vector<Buffer*> arguments;
  std::vector<Buffer*> results;
  std::vector<int> parameters;  // the function's number for each argument
  std::vector<Check> checks;
  std::vector<Step> steps;
};

struct LoweredProgram {
  const Graph* graph;
  Machine machine;
  std::vector<FiredRewrite> fired = {};
  std::deque<Buffer> buffers = {};
  Phase prepare = {};
  Phase run = {};
};

// Whether a call has static shapes and runs a single step, with no checks and no buffers of its own.
bool is_one_step(const LoweredProgram& program);

// Calls visit(buffer) for each buffer that a step reads or writes.
void for_each_buffer(const Step& step, const std::function<void(Buffer*)>& visit);

// The steps in order, with each loop's own in its place. `Steps` is a vector of Step, which may be const.
template <class Steps>
auto inner_steps(Steps& steps) {
  std::vector<decltype(steps.data())> all;
  for (auto& step : steps) {
    auto* loop = std::get_if<LoopStep>(&step.action);
    for (auto& each : loop ? std::span(loop->steps) : std::span(&step, 1)) all.push_back(&each);
  }
  return all;
}

// The result that a step writes while it reads `input` only at the element that it is about to write; or
// null.
Buffer* written_in_place(const Step& step, const Buffer* input);

// The value of a size if it is known, as constants always are.
using KnownSize = std::function<std::optional<std::int64_t>(Scalar)>;
std::optional<std::int64_t> constant_size(Scalar size);

// The step as the walker would see it, with addresses counted from each buffer. A size that is not known
// stands for a large one.
detail::Contraction typical_contraction(const MatmulStep& step, const KnownSize& known = constant_size);
detail::Operand typical_operand(const MatmulOperand& operand, const KnownSize& known = constant_size);
// Whether every extent and stride is known.
bool is_known(const MatmulStep& step, const KnownSize& known = constant_size);
// The number of the rule that the executor takes.
std::size_t chosen_rule(const MatmulStep& step, const detail::Contraction& contraction);

// The parts that a rule's kernels cut one tile's `extent` into: the number of each kernel size, and its
// length.
struct Part {
  int kernel;
  std::int64_t size;
};
std::vector<Part> row_parts(const detail::MatmulRule& rule, std::int64_t extent);
std::vector<Part> column_parts(const detail::MatmulRule& rule, std::int64_t extent);

}  // namespace tilewright::gen
