// Rewrite 15. A factor for each channel of a contraction's sums goes into its constant rhs, as in
//
//   (sum x * w + bias - mean) * k + beta  =  sum x * (w * k)  +  ((bias - mean) * k + beta)
//
// The channels are the dimensions of the sums that also index the rhs.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "program/graph/constant_data.h"
#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// The maps, transposes and reshapes that may lie between the sums and the last map.
constexpr std::size_t kMostScaledSteps = 12;

// x * scale + shift
struct Affine {
  Scalar scale;
  Scalar shift;
};

// A body as such a function of `x`, if it is one.
std::optional<Affine> as_affine(ScalarPool& s, Scalar body, Scalar x) {
  using enum ScalarOp;
  const Scalar one = s.constant(x->type, static_cast<std::int64_t>(encode_float(1, x->type)));
  std::unordered_map<Scalar, Affine> forms = {{x, {one, s.constant(x->type, 0)}}};
  for (const Scalar part : post_order({&body, 1})) {
    const auto depends = [&](Scalar operand) { return forms.contains(operand); };
    const auto count = std::ranges::count_if(part->operands, depends);
    if (count == 0) continue;
    const bool is_first = depends(part->operands[0]);
    const bool scales = part->op == mulf || (part->op == divf && is_first);
    if (count > 1 || !(scales || part->op == addf || part->op == subf)) return std::nullopt;
    const auto applied_to = [&](Scalar value) {
      return is_first ? s.binary(part->op, value, part->operands[1])
                      : s.binary(part->op, part->operands[0], value);
    };
    auto [scale, shift] = forms.at(part->operands[is_first ? 0 : 1]);
    if (scales) scale = applied_to(scale);
    if (part->op == subf && !is_first) scale = s.unary(negf, scale, x->type);
    forms[part] = {scale, applied_to(shift)};
  }
  return forms.contains(body) ? std::optional(forms.at(body)) : std::nullopt;
}

bool is_constant_or_copy(Tensor tensor) {
  return has_known_elements(is_plain_copy(*tensor) ? tensor->inputs[0] : tensor);
}

// The one input of a step that is not a constant, or -1.
int varying_input(const Node& step) {
  if (step.as<node::Reshape>() || step.as<node::Cast>() || is_whole_slice(step)) return 0;
  const auto* map = step.as<node::Map>();
  if (!map || map->body->uses_index || map->body->reads_tensor) return -1;
  Dims varying = identity_dims(step.inputs.size());
  std::erase_if(varying, [&](int i) { return is_constant_or_copy(step.inputs[i]); });
  return varying.size() == 1 && is_permutation(map->maps[varying[0]], step.rank()) ? varying[0] : -1;
}

bool computes(const Node& step) { return step.as<node::Map>() && !is_plain_copy(step); }

// Where the channels lie after a step. They keep their order, and none has an extent of 1.
std::optional<Dims> channels_after(const Node& step, const Dims& channels) {
  const Shape& source = step.inputs[0]->shape;
  if (const auto* map = step.as<node::Map>()) return pick(map->maps[varying_input(step)], channels);
  if (const auto* slice = step.as<node::Slice>()) {
    Dims after;
    for (const int channel : channels) after.push_back(position_of(slice->kept, channel));
    return after;
  }
  const auto* reshape = step.as<node::Reshape>();
  if (!reshape) return channels;
  const auto without_units = [](Dims dims, const Shape& shape) {
    std::erase_if(dims, [&](int d) { return shape[d]->is(1); });
    return dims;
  };
  Dims after;
  for (auto next = channels.begin(); next != channels.end();) {
    if (step.rank() > source.size()) {
      for (const int d : without_units(reshape->groups[*next++], step.shape)) after.push_back(d);
      continue;
    }
    const auto group = std::ranges::find_if(reshape->groups,
                                            [&](const Dims& dims) { return position_of(dims, *next) >= 0; });
    if (group == reshape->groups.end()) return std::nullopt;
    for (const int d : without_units(*group, source)) {
      if (next == channels.end() || *next != d) return std::nullopt;
      ++next;
    }
    after.push_back(static_cast<int>(group - reshape->groups.begin()));
  }
  return after;
}

class ScaleFolder {
 public:
  ScaleFolder(Rewriter& rewriter, const Node& last)
      : rewriter_(rewriter), s_(rewriter.scalars()), last_(last) {}

  Tensor rewrite() {
    if (!find_steps() || !compose_steps()) return nullptr;
    const bool scales = std::ranges::any_of(scale_, [](float factor) { return factor != 1; });
    if (!scales && std::ranges::count_if(steps_, [](Tensor step) { return computes(*step); }) < 2)
      return nullptr;
    Tensor result = scales ? scaled_sums() : sums_;
    if (!result) return nullptr;
    bool has_shift = std::ranges::any_of(shift_, [](float term) { return term != 0; });
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Node& step = *steps_[i];
      Node rebuilt = step;
      rebuilt.inputs = {result};
      if (computes(step)) {
        const IndexingMap& dims = step.as<node::Map>()->maps[varying_input(step)];
        rebuilt.op = node::Map{{dims}, input(0)};
        // The vector is added where the first map was, which is as near to the sums as any.
        if (std::exchange(has_shift, false)) {
          rebuilt.inputs.push_back(vector_of(shift_, pick(step.shape, channels_[i + 1])));
          rebuilt.op = node::Map{{dims, channels_[i + 1]}, s_.add(input(0), input(1))};
        } else if (dims == identity_dims(dims.size())) {
          continue;
        }
      }
      result = rewriter_.add(std::move(rebuilt));
    }
    return result;
  }

 private:
  Scalar input(int number) { return s_.input(number, Element::f32); }

  bool find_steps() {
    for (sums_ = &last_; !sums_->as<node::Contraction>();) {
      const int source = varying_input(*sums_);
      if (source < 0 || steps_.size() == kMostScaledSteps) return false;
      steps_.insert(steps_.begin(), sums_);
      sums_ = sums_->inputs[source];
      if (sums_->type != Element::f32 || !rewriter_.has_one_use(sums_)) return false;
    }
    const Tensor rhs = sums_->inputs[1];
    return rhs->as<node::Constant>() && rhs->type == Element::f32 && rewriter_.has_one_use(rhs) &&
           count_elements(rhs->shape) * 4 == std::ssize(*rhs->as<node::Constant>()->bytes) &&
           is_constant_or_copy(sums_->inputs[2]);
  }

  bool compose_steps() {
    const node::Contraction& op = *sums_->as<node::Contraction>();
    Dims channels = identity_dims(sums_->rank());
    std::erase_if(channels, [&](int d) {
      return position_of(op.maps[1], op.maps[2][d]) < 0 || sums_->shape[d]->is(1);
    });
    const std::int64_t count = count_elements(pick(sums_->shape, channels));
    if (count == 0 || count > count_elements(sums_->inputs[1]->shape)) return false;
    channels_ = {channels};
    scale_.assign(count, 1);
    shift_.assign(count, 0);
    for (const Tensor step : steps_) {
      const std::optional<Dims> after = channels_after(*step, channels_.back());
      if (!after || count_elements(pick(step->shape, *after)) != count) return false;
      channels_.push_back(*after);
      if (computes(*step) && !compose(*step, *after)) return false;
    }
    const auto is_finite = [](float value) { return std::isfinite(value); };
    return std::ranges::all_of(scale_, is_finite) && std::ranges::all_of(shift_, is_finite);
  }

  bool compose(const Node& step, const Dims& channels) {
    const auto affine = as_affine(s_, step.as<node::Map>()->body, input(varying_input(step)));
    if (!affine) return false;
    const std::vector<float> scale = for_each_channel(step, affine->scale, channels);
    const std::vector<float> shift = for_each_channel(step, affine->shift, channels);
    if (scale.empty() || shift.empty()) return false;
    for (std::size_t i = 0; i < scale.size(); ++i) {
      scale_[i] *= scale[i];
      shift_[i] = std::fma(shift_[i], scale[i], shift[i]);
    }
    return true;
  }

  // The values of an expression of a map's constant inputs. None if they vary along another dimension.
  std::vector<float> for_each_channel(const Node& step, Scalar value, const Dims& channels) {
    Node table = without_copies(step);
    node::Map& map = std::get<node::Map>(table.op);
    std::vector<Scalar> elements;
    for (const int i : identity_dims(table.inputs.size())) {
      const Scalar same = fill_value(s_, table.inputs[i]);
      elements.push_back(same ? same : s_.input(i, table.inputs[i]->type));
      for (int& dim : map.maps[i])
        dim = position_of(channels, dim) < 0 ? std::ssize(channels) : position_of(channels, dim);
    }
    map.body = s_.substitute(value, elements);
    table.shape = pick(step.shape, channels);
    table.shape.push_back(s_.size(1));
    const std::optional<std::string> bytes = mapped_bytes(table, Fidelity::close);
    if (!bytes) return {};
    std::vector<float> values(scale_.size());
    std::memcpy(values.data(), bytes->data(), bytes->size());
    return values;
  }

  Tensor vector_of(const std::vector<float>& values, const Shape& shape) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    return rewriter_.add(
        make_constant({first, values.size() * sizeof(float)}, Element::f32, shape, {last_.origin.at}));
  }

  Tensor scaled_sums() {
    const node::Contraction& op = *sums_->as<node::Contraction>();
    const Tensor factors = vector_of(scale_, pick(sums_->shape, channels_[0]));
    const auto scaled = [&](int operand) {
      const Tensor source = sums_->inputs[operand];
      IndexingMap dims;
      for (const int loop : pick(op.maps[2], channels_[0]))
        dims.push_back(position_of(op.maps[operand], loop));
      return make_map(s_, {source, factors},
                      {{identity_dims(source->rank()), dims}, s_.mul(input(0), input(1))}, source->shape,
                      source->origin);
    };
    const Node rhs = scaled(1);
    std::optional<std::string> bytes = mapped_bytes(rhs, Fidelity::close);
    if (!bytes) return nullptr;
    Node result = *sums_;
    const Scalar start = fill_value(s_, result.inputs[2]);
    if (!result.inputs[2]->as<node::Empty>() && !(start && start->is(0)))
      result.inputs[2] = rewriter_.add(scaled(2));
    result.inputs[1] = rewriter_.add(make_constant(std::move(*bytes), rhs.type, rhs.shape, rhs.origin));
    return rewriter_.add(std::move(result));
  }

  Rewriter& rewriter_;
  ScalarPool& s_;
  const Node& last_;
  Tensor sums_ = nullptr;
  std::vector<Tensor> steps_;   // from the first after the sums to the last map
  std::vector<Dims> channels_;  // of the sums, and then of each step
  std::vector<float> scale_;    // for each channel, in row-major order
  std::vector<float> shift_;
};

}  // namespace

Tensor fold_scale_into_weights(Rewriter& rewriter, const Node& node) {
  return computes(node) && node.type == Element::f32 ? ScaleFolder(rewriter, node).rewrite() : nullptr;
}

}  // namespace tilewright::gen
