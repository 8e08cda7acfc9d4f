// Brings any contraction to the loops that the walker has: one batch loop, and m, n and k of at most two
// loops each.
#include <fmt/format.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/lower/long_bodies.h"
#include "program/lower/phase_builder.h"
#include "program/rewrite/rewrites.h"
#include "program/schedule/packing.h"

namespace tilewright::gen {
namespace {

using detail::kK;
using detail::kM;
using detail::kN;
using detail::PackLevel;
constexpr int kBatch = 3;

using Roles = std::array<Dims, 4>;

// The loops of m, n, k and the batch, in the order in which they lie in the result, or for k in the lhs.
Roles ordered_roles(const node::Contraction& op) {
  const LoopRoles found = roles_of(op);
  Roles roles = {found.m, found.n, found.k, found.batch};
  for (const int role : {0, 1, 2, 3}) {
    std::ranges::stable_sort(roles[role], {},
                             [&](int loop) { return position_of(op.maps[role == kK ? 0 : 2], loop); });
  }
  return roles;
}

// An unpack is only a matter of strides and of stopping early, if each dimension that it joins is all of m or
// n.
bool can_unpack_tiles(const Fusion& fusion, const Node& unpack) {
  if (!fusion.head->as<node::Contraction>()) return false;
  const Roles roles = ordered_roles(*fusion.head->as<node::Contraction>());
  if (roles[kBatch].size() > 1 || roles[kM].size() > 2 || roles[kN].size() > 2) return false;
  const Tiling& tiling = unpack.as<node::Unpack>()->tiling;
  const Dims loops = fusion.result_loops();
  return std::ranges::all_of(identity_dims(unpack.rank()), [&](int outer) {
    const int dim = tiling.outer_dims_perm[outer];
    const int tile = position_of(tiling.inner_dims_pos, dim);
    const Dims joined = tile < 0 ? Dims{loops[outer]} : Dims{loops[outer], loops[unpack.rank() + tile]};
    const bool keeps_extent = tile < 0 && unpack.shape[dim] == unpack.inputs[0]->shape[outer];
    return keeps_extent || joined == roles[kM] || joined == roles[kN];
  });
}

}  // namespace

Dims Fusion::result_loops() const {
  IndexingMap loops = loops_of_result(*head);
  if (!map) return loops;
  const auto input = std::ranges::find(map->inputs, head) - map->inputs.begin();
  return pick(loops, inverse(map->as<node::Map>()->maps[input]));
}

void PhaseBuilder::find_fusions(const std::vector<Tensor>& nodes) {
  const auto absorb = [&](Tensor input, Tensor node, Tensor Fusion::* member) {
    Fusion fusion = fusions_.extract(input).mapped();
    fusion.*member = node;
    fusions_[node] = fusion;
    fused_.insert(input);
  };
  for (const Tensor node : nodes) {
    if (lowering_.times.is_early(node)) continue;  // it is the prepare phase's, which fuses nothing
    if (node->as<node::Contraction>() || node->as<node::Reduce>()) fusions_[node] = {node};
    const auto* map = node->as<node::Map>();
    const auto is_private = [&](Tensor input) {
      return fusions_.contains(input) && lowering_.uses[input] == 1;
    };
    if (node->as<node::Unpack>() && is_private(node->inputs[0]) && !fusions_[node->inputs[0]].unpack &&
        can_unpack_tiles(fusions_[node->inputs[0]], *node)) {
      absorb(node->inputs[0], node, &Fusion::unpack);
    }
    if (!map || map->body->uses_index || lowering_.rules.find(*node) || is_plain_copy(*node) ||
        weight_of(map->body) > kMostKernelWeight)
      continue;
    for (std::size_t i = node->inputs.size(); i-- > 0;) {
      if (!is_private(node->inputs[i]) ||
          fusions_[node->inputs[i]].last() != fusions_[node->inputs[i]].head ||
          !is_permutation(map->maps[i], node->rank()))
        continue;
      absorb(node->inputs[i], node, &Fusion::map);
      break;
    }
  }
}

class PhaseBuilder::ContractionBuilder {
 public:
  ContractionBuilder(PhaseBuilder& phase, const Fusion& fusion)
      : phase_(phase),
        scalars_(phase.scalars_),
        rules_(phase.lowering_.rules),
        fusion_(fusion),
        node_(*fusion.head),
        op_(*node_.as<node::Contraction>()),
        types_(matmul_types(node_)),
        roles_(ordered_roles(op_)),
        views_(kEpilogue) {}

  // The walker takes two loops each of m and k, and a batch. A convolution with more would have all of its
  // windows copied, so it runs in blocks of lines, and copies those of one block. A rule may also ask for one
  // line at a time, which can be a single kernel if its shape is static and its windows need no copy.
  std::optional<BlockedRun> run_in_blocks() {
    if (!node_.inputs[0]->as<node::Windows>() || phase_.is_in_block_ || fusion_.unpack || op_.rule >= 0)
      return std::nullopt;
    const View lhs = input_view(0);
    const auto count = [&](int role) { return merge_loops(scalars_, roles_[role], op_.loops, {lhs}).size(); };
    const bool fits = count(kK) <= 2 && count(kBatch) <= 1 && count(kM) + count(kBatch) <= 3;
    BlockedRun run = {{&node_}, std::min(shared_leading_dims(node_, 0), roles_[kM].size()), fits};
    if (run.loops < 2 || fusion_.result_loops() != op_.maps[2]) return std::nullopt;
    const bool is_static_line =
        is_static({node_.shape.begin() + run.loops - 1, node_.shape.end()}) && count(kK) == 1;
    if (fits && !(is_static_line && fusion_.map && rules_.convolution_rule(node_).by_lines.value_or(false)))
      return std::nullopt;
    --run.loops;
    if (fusion_.map) run.members.push_back(fusion_.map);
    return run;
  }

  View build() {
    View result = phase_.place(fusion_.last());
    if (is_statically_empty(result.shape)) return result;
    pin_rule();
    const auto* blocks = node_.inputs[1]->as<node::Blocks>();
    std::optional<MatmulOperand> ahead[2];
    for (const int input : {0, 1}) {
      ahead[input] = !blocks ? pack_ahead(input) : input == 1 ? std::optional(rhs_of(*blocks)) : std::nullopt;
      views_[input] = ahead[input] ? nowhere() : input_view(input);
    }
    const Tensor start = node_.inputs[2];
    const Scalar value = fill_value(scalars_, start);
    views_[kStart] = start->as<node::Empty>() || (value && value->is(0)) ? nowhere() : input_view(2);
    if (!views_[kStart].buffer) step_.notes.emplace_back("the sums start from zero, with no fill");
    views_[kOut] = result_view(result);
    if (fusion_.map) add_epilogue();
    // The sums of blocks never go straight to the result, so with no map, the epilogue only stores them.
    if (blocks && !fusion_.map) step_.finish.body = scalars_.input(0, node_.type);
    const View wanted = views_[kOut];
    if (!ahead[0] && !blocks && !fusion_.unpack) batch_outer_rows();
    fit_loops();

    step_.batch = extent_of(kBatch);
    step_.extents = {extent_of(kM), extent_of(kN), extent_of(kK)};
    const ElementType lhs = blocks ? storage_type(node_.inputs[0]->type) : types_.lhs;
    step_.lhs = ahead[0].value_or(operand(views_[0], lhs, kM, kK));
    step_.rhs = ahead[1].value_or(operand(views_[1], types_.rhs, kK, kN));
    step_.start = operand(views_[kStart], types_.sum, kM, kN);
    step_.out = operand(views_[kOut], types_.sum, kM, kN);
    if (step_.finish.body) set_epilogue_operands();
    choose_rules(step_, node_, rules_, pinned_);
    phase_.add_step(std::move(step_), node_.origin);
    if (views_[kOut].buffer != wanted.buffer)
      phase_.copy(without_k(views_[kOut]), without_k(wanted), node_.origin);
    return result;
  }

 private:
  // Places in views_, after the lhs and the rhs.
  enum : int { kStart = 2, kOut, kEpilogue };

  View nowhere() const { return over_loops(scalars_, {nullptr, scalars_.size(0)}, {}, op_.loops); }
  View input_view(int input) {
    return over_loops(scalars_, phase_.view(node_.inputs[input]), op_.maps[input], op_.loops);
  }
  View without_k(const View& view) const {
    return {view.buffer, view.offset, pick(op_.loops, op_.maps[2]), pick(view.strides, op_.maps[2])};
  }

  // A contraction that was packed in the graph keeps the rule that did it, and reads its operands as they
  // lie.
  void pin_rule() {
    if (op_.rule < 0) return;
    pinned_ = rules_.schedule.matmuls[op_.rule];
    MatmulKeys::Triple tile = {1, 1, 1};
    const MatmulSchedule written = rules_.for_types(types_).resolve(*pinned_);
    for (const detail::Loop role : {kM, kN, kK}) {
      const bool is_cut = roles_[role].size() > 1 && op_.loops[roles_[role].back()]->is_constant();
      const bool is_untiled = pinned_->tile && (*pinned_->tile)[role] == 0;
      tile[role] = is_cut && is_untiled ? std::min(op_.loops[roles_[role].back()]->value, kMaxTileExtent)
                                        : written.rule.tile[role];
    }
    pinned_->tile = tile;
    pinned_->lhs = {PackLevel::edges, written.rule.lhs.order};
    pinned_->rhs = {PackLevel::edges, written.rule.rhs.order};
    pinned_->out = {PackLevel::edges, written.rule.out.order};
  }

  // The dimensions of an input that are its rows, its columns and its batch, if it is a plain matrix or
  // batch.
  std::optional<Dims> matrix_dims(int input, int rows, int columns) const {
    const IndexingMap& map = op_.maps[input];
    if (roles_[rows].size() != 1 || roles_[columns].size() != 1 || roles_[kBatch].size() > 1)
      return std::nullopt;
    Dims dims = {position_of(map, roles_[rows][0]), position_of(map, roles_[columns][0])};
    if (!roles_[kBatch].empty()) dims.push_back(position_of(map, roles_[kBatch][0]));
    return is_permutation(dims, map.size()) ? std::optional(dims) : std::nullopt;
  }

  // A model's rhs as a matrix, or a batch of them, if several loops play one part, as a convolution's taps
  // and channels do. In any other program, that means that the rhs is packed already.
  std::optional<std::pair<Tensor, Dims>> rhs_as_matrix() {
    const Tensor source = node_.inputs[1];
    if (!phase_.graph_.is_model && !node_.inputs[0]->as<node::Windows>()) return std::nullopt;
    Dims order;
    Shape shape;
    std::vector<Dims> groups;
    for (const int role : {int{kBatch}, int{kK}, int{kN}}) {
      if (roles_[role].empty() && role != kBatch) return std::nullopt;
      if (roles_[role].empty()) continue;
      Dims& group = groups.emplace_back();
      for (const int loop : roles_[role]) {
        group.push_back(static_cast<int>(order.size()));
        order.push_back(position_of(op_.maps[1], loop));
      }
      shape.push_back(scalars_.product(pick(op_.loops, roles_[role])));
    }
    if (!is_permutation(order, source->rank()) || !is_static(shape)) return std::nullopt;
    Tensor& matrix =
        phase_.lowering_.constants.packed[{identity_of(source), source->shape, shape, order, {}}];
    const auto add = [&](const Node& node) {
      return phase_.graph_.add(folded_constant(node).value_or(node));
    };
    if (!matrix) {
      matrix = add(make_transpose(scalars_, source, order, source->origin));
      if (shape.size() < order.size())
        matrix = add({node::Reshape{groups}, source->type, shape, {matrix}, source->origin});
    }
    return std::pair(matrix, shape.size() == 2 ? Dims{0, 1} : Dims{1, 2, 0});
  }

  // Each machine's lowering makes its own nodes, but those of a constant share their bytes.
  static const void* identity_of(Tensor source) {
    const auto* constant = source->as<node::Constant>();
    return constant ? static_cast<const void*>(constant->bytes.get()) : source;
  }

  // The rule whose layout a constant operand is packed in, if it is to be packed. A user's rule that surely
  // matches is pinned, to read it as it lies. Otherwise the rhs is packed as pack_rhs would.
  std::optional<detail::MatmulRule> layout_rule(int input) {
    const StaticExtents extents = static_role_extents(op_);
    const std::vector<Rules::Candidate> candidates = rules_.candidates(node_, extents);
    if (!candidates.empty() && candidates[0].is_sure) {
      MatmulKeys keys = pinned_.value_or(rules_.schedule.matmuls[candidates[0].number]);
      const detail::MatmulRule rule = rules_.for_types(types_).resolve(keys, extents).rule;
      const PackLevel level = (input == 0 ? rule.lhs : rule.rhs).pack;
      if (level == PackLevel::tile ||
          (input == 0 && (level == PackLevel::edges || rule.kernel_lhs != types_.lhs)))
        return std::nullopt;
      (input == 0 ? keys.lhs : keys.rhs) = {PackLevel::edges, (input == 0 ? rule.lhs : rule.rhs).order};
      pinned_ = keys;
      return rule;
    }
    if (input == 0 || extents[kN] == 1) return std::nullopt;
    const MatmulSchedule& general = rules_.stock(types_).back();
    detail::MatmulRule rule = general.rule;
    const MatmulSchedule* owner = &general;
    for (Rules& other : phase_.lowering_.machines) {
      const MatmulSchedule& wider = other.stock(types_).back();
      if (node_.inputs[1]->as<node::Constant>() && wider.rule.tile[kK] == rule.tile[kK] &&
          wider.rule.tile[kN] % rule.tile[kN] == 0 && wider.rule.rhs.order == rule.rhs.order)
        owner = &wider;
    }
    rule.tile[kN] =
        std::min(owner->rule.tile[kN], detail::round_up(extents[kN].value_or(INT32_MAX), owner->lanes));
    step_.prepacked = true;
    return rule;
  }

  // Packs a constant now, or a weight in the prepare phase.
  std::optional<MatmulOperand> pack_ahead(int input) {
    Tensor source = node_.inputs[input];
    const auto* constant = source->as<node::Constant>();
    const auto [rows, columns] = input == 0 ? std::pair{kM, kK} : std::pair{kK, kN};
    std::optional<Dims> dims = matrix_dims(input, rows, columns);
    const bool is_fixed = (constant && !constant->is_splat) || phase_.lowering_.times.is_early(source);
    if (!is_fixed || op_.rule >= 0 || is_statically_empty(source->shape)) return std::nullopt;
    if (const auto matrix = dims || input == 0 ? std::nullopt : rhs_as_matrix())
      std::tie(source, dims) = *matrix;
    if (!dims) return std::nullopt;
    const std::optional<detail::MatmulRule> rule = layout_rule(input);
    if (!rule) return std::nullopt;

    const auto [by_columns, inside_by_columns] = (input == 0 ? rule->lhs : rule->rhs).order;
    const Shape tiles = {scalars_.size(rule->tile[rows]), scalars_.size(rule->tile[columns])};
    const Dims inside = inside_by_columns ? Dims{1, 0} : Dims{0, 1};
    Tiling tiling = {pick(*dims, inside), pick(*dims, by_columns ? Dims{1, 0} : Dims{0, 1})};
    if (dims->size() > 2) tiling.outer_dims_perm.insert(tiling.outer_dims_perm.begin(), dims->back());
    Tensor& pack = phase_.lowering_.constants.packed[{identity_of(source), source->shape, tiles,
                                                      tiling.inner_dims_pos, tiling.outer_dims_perm}];
    if (!pack) {
      const Node node = make_pack(scalars_, source, tiling, pick(tiles, inside), source->origin);
      pack = phase_.graph_.add(folded_constant(node).value_or(node));
    }
    if (pack->as<node::Constant>())
      phase_.lowering_.program.fired.push_back({11, "fold-constant-layout", node_.origin.at});
    const View packed = phase_.view(pack);
    step_.notes.push_back(
        fmt::format("the {} is packed ahead as {}", input == 0 ? "lhs" : "rhs",
                    layout_name({by_columns, inside_by_columns}, input == 0 ? "mk" : "kn")));
    const auto axis = [&](int which) {
      return MatmulAxis{packed.strides[dims->size() + position_of(inside, which)], tiles[which],
                        packed.strides[position_of(tiling.outer_dims_perm, (*dims)[which])]};
    };
    return MatmulOperand{packed.buffer,
                         packed.offset,
                         input == 0 ? types_.lhs : types_.rhs,
                         true,
                         axis(0),
                         axis(1),
                         dims->size() > 2 ? packed.strides[0] : scalars_.size(0)};
  }

  // The reader has packed it already, in the one layout that every machine reads.
  MatmulOperand rhs_of(const node::Blocks& blocks) {
    const BlockLayout& layout = step_.blocks.emplace(blocks.layout);
    Buffer* buffer =
        phase_.add_buffer(Buffer::Kind::constant, Element::i8, {scalars_.size(std::ssize(*blocks.bytes))},
                          display_name(phase_.graph_, node_.inputs[1]->origin));
    buffer->number = phase_.lowering_.constants.add(blocks.bytes);
    step_.notes.push_back(fmt::format("the rhs is packed ahead as {}, in blocks of {} with {} scales{}",
                                      name_of(layout.format), layout.block, name_of(layout.scale_type),
                                      layout.has_zero_points ? " and zero points" : ""));
    step_.prepacked = true;
    // The layout alone says where its elements lie. These axes only tell rules that it is in panels.
    const Scalar zero = scalars_.size(0);
    const Scalar panel = scalars_.size(detail::kPanelColumns);
    const MatmulAxis columns = {scalars_.size(1), panel, scalars_.size(detail::kPanelColumns * layout.k)};
    return {buffer, zero, detail::kBlockBytes, true, {panel, zero, zero}, columns, zero};
  }

  View result_view(const View& result) {
    const Dims loops = fusion_.result_loops();
    if (!fusion_.unpack) return over_loops(scalars_, result, loops, op_.loops);
    step_.notes.push_back(fmt::format("the unpack at {} is fused",
                                      phase_.graph_.locations->position(fusion_.unpack->origin.at)));
    const Tiling& tiling = fusion_.unpack->as<node::Unpack>()->tiling;
    View view = nowhere();
    view.buffer = result.buffer;
    for (const int outer : identity_dims(result.shape.size())) {
      const int dim = tiling.outer_dims_perm[outer];
      const int tile = position_of(tiling.inner_dims_pos, dim);
      Dims joined = {loops[outer]};
      view.strides[loops[outer]] = result.strides[dim];
      if (tile >= 0) {
        joined.push_back(loops[result.shape.size() + tile]);
        view.strides[joined[1]] = result.strides[dim];
        view.strides[joined[0]] = scalars_.mul(result.strides[dim], op_.loops[joined[1]]);
      }
      for (const int role : {kM, kN}) {
        if (joined == roles_[role]) clipped_[role] = result.shape[dim];
      }
    }
    return view;
  }

  // The body's first input becomes the sums.
  void add_epilogue() {
    const Node& node = *fusion_.map;
    const node::Map& map = *node.as<node::Map>();
    step_.notes.push_back(fmt::format("{} is fused", display_name(phase_.graph_, node.origin)));
    const Dims loops = fusion_.result_loops();
    std::vector<Scalar> inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_sums = node.inputs[i] == &node_;
      if (!is_sums)
        views_.push_back(
            over_loops(scalars_, phase_.view(node.inputs[i]), pick(loops, map.maps[i]), op_.loops));
      inputs.push_back(scalars_.input(is_sums ? 0 : views_.size() - kEpilogue, node.inputs[i]->type));
    }
    std::vector<View> operands(node.inputs.size() + 1);
    step_.finish = phase_.close_body(scalars_.substitute(map.body, inputs), node, operands);
    for (const View& table : std::span(operands).subspan(node.inputs.size() + 1))
      views_.push_back(over_loops(scalars_, table, {}, op_.loops));
  }

  void set_epilogue_operands() {
    bool reads_an_argument_in_step = false;
    for (const View& view : std::span(views_).subspan(kOut)) {
      step_.finish_operands.push_back(operand(view, storage_type(view.buffer->type), kM, kN));
      reads_an_argument_in_step |=
          view.buffer->kind == Buffer::Kind::argument && view.strides == views_[kOut].strides;
    }
    // The result can hold partial sums, unless it may be the very memory of a residual.
    if (step_.finish_operands[0].type != types_.sum || reads_an_argument_in_step || step_.blocks)
      step_.out = {};
  }

  bool fits(const std::vector<View>& views) const {
    return std::ranges::all_of(identity_dims(roles_.size()), [&](int role) {
      return merge_loops(scalars_, roles_[role], op_.loops, views).size() <= (role == kBatch ? 1U : 2U);
    });
  }

  // The images of a convolution are a third loop of m. They run as a batch that shares its rhs.
  void batch_outer_rows() {
    const std::vector<MergedLoop> rows = merge_loops(scalars_, roles_[kM], op_.loops, views_);
    if (rows.size() != 3 || !merge_loops(scalars_, roles_[kBatch], op_.loops, views_).empty()) return;
    const auto end = std::ranges::find(roles_[kM], rows[0].innermost) + 1;
    roles_[kBatch].assign(roles_[kM].begin(), end);
    roles_[kM].erase(roles_[kM].begin(), end);
  }

  // Gives an operand a buffer in which each role's loops are adjacent.
  void straighten(int number) {
    View& view = views_[number];
    if (!view.buffer) return;
    Dims loops;
    for (const int role : {int{kBatch}, int{kM}, int{kK}, int{kN}}) {
      const bool varies =
          std::ranges::any_of(roles_[role], [&](int loop) { return !view.strides[loop]->is(0); });
      if (varies) loops.insert(loops.end(), roles_[role].begin(), roles_[role].end());
    }
    const View straight =
        phase_.temporary(view.buffer->type, pick(op_.loops, loops), "a copy of " + view.buffer->name);
    if (number != kOut)
      phase_.copy({view.buffer, view.offset, straight.shape, pick(view.strides, loops)}, straight,
                  node_.origin);
    view = over_loops(scalars_, straight, loops, op_.loops);
  }

  // Copies the operands that do not fit even alone, and then others until all fit together.
  void fit_loops() {
    for (const bool only_if_unfit : {true, false}) {
      for (const int number : identity_dims(views_.size())) {
        const bool is_fixed = number == kOut && fusion_.unpack;
        if (!fits(views_) && !is_fixed && !(only_if_unfit && fits({views_[number]}))) straighten(number);
      }
    }
    for (const int role : identity_dims(roles_.size()))
      merged_[role] = merge_loops(scalars_, roles_[role], op_.loops, views_);
  }

  Scalar extent_of(int role) const {
    return clipped_[role] ? clipped_[role] : scalars_.product(pick(op_.loops, roles_[role]));
  }

  MatmulAxis axis(const View& view, int role) const {
    const std::vector<MergedLoop>& loops = merged_[role];
    const Scalar zero = scalars_.size(0);
    // With one index, any stride will do, and this one suits every kernel.
    if (loops.empty()) return {scalars_.size(role == kBatch ? 0 : 1), zero, zero};
    const Scalar inner = view.strides[loops.back().innermost];
    const Scalar outer = view.strides[loops.front().innermost];
    if (loops.size() == 1 || outer == scalars_.mul(inner, loops.back().extent)) return {inner, zero, zero};
    return {inner, loops.back().extent, outer};
  }

  MatmulOperand operand(const View& view, ElementType type, int rows, int columns) const {
    return {view.buffer,
            view.offset,
            type,
            false,
            axis(view, rows),
            axis(view, columns),
            axis(view, kBatch).inner};
  }

  PhaseBuilder& phase_;
  ScalarPool& scalars_;
  Rules& rules_;
  const Fusion& fusion_;
  const Node& node_;
  const node::Contraction& op_;
  MatmulTypes types_;
  Roles roles_;
  std::vector<View> views_;  // each over all the loops
  std::array<std::vector<MergedLoop>, 4> merged_;
  std::array<Scalar, 4> clipped_ = {};  // where a fused unpack stops short of the packed extent
  std::optional<MatmulKeys> pinned_;
  MatmulStep step_;
};

View PhaseBuilder::contract(const Fusion& fusion) {
  ContractionBuilder builder(*this, fusion);
  const std::optional<BlockedRun> run = builder.run_in_blocks();
  return run ? loop(*run) : builder.build();
}

}  // namespace tilewright::gen
