// The named convolutions and poolings.
//
// Each is described as a loop nest, which says what it means and checks its shapes. Where it can be, it is
// then built as one of the builder's layers, whose layouts the kernels prefer.
#include <fmt/core.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/mlir/import/importer.h"

namespace tilewright::gen::mlir {
namespace {

// The letter of each loop.
std::string loop_letters(const Windowed& kind) {
  return kind.out + kind.taps + (kind.image.find('c') == std::string::npos ? "" : "c");
}

// Where each of `letters` is in `layout`, leaving out those that it lacks.
Dims places_in(std::string_view layout, std::string_view letters) {
  Dims places;
  for (const char letter : letters) {
    if (const std::size_t place = layout.find(letter); place != std::string_view::npos)
      places.push_back(static_cast<int>(place));
  }
  return places;
}

// Whether converting keeps every value, so that it does not matter when that is done.
bool only_widens(Element from, Element to) {
  return from == to || (is_float(from) == is_float(to) && bits_of(from) < bits_of(to));
}

// Turns the operands of one operation into those of a layer, and the layer's result back.
class LayerMaker {
 public:
  LayerMaker(GraphBuilder& builder, const Windowed& kind, const LoopNest& nest)
      : builder_(builder),
        kind_(kind),
        nest_(nest),
        part_{{nest.site.origin.at}, nest.site.operation},
        loops_(measure_loops(builder.graph(), builder.verifier(), nest)) {}

  // A layer needs a fixed number of groups, and a window that has taps and fits in the image.
  bool suits_a_layer() const { return is_static(extents("g" + kind_.taps)) && !is_statically_empty(loops_); }

  Shape extents(std::string_view letters) const {
    return pick(loops_, places_in(loop_letters(kind_), letters));
  }
  Scalar product(std::string_view letters) const { return builder_.scalars().product(extents(letters)); }

  Tensor image() const {
    const Tensor source = nest_.operands[0].tensor;
    const Shape space = pick(source->shape, places_in(kind_.image, kind_.space));
    return reshaped(transposed(source, places_in(kind_.image, "ngc" + kind_.space)),
                    concatenate({{product("n"), product("gc")}, space}));
  }

  Tensor weights(Tensor source) const {
    return reshaped(transposed(source, places_in(kind_.window, "gfc" + kind_.taps)),
                    concatenate({{product("gf"), product("c")}, extents(kind_.taps)}));
  }

  // The layer has every window that fits, but the out may ask for fewer.
  Tensor result(Tensor layer) const {
    ScalarPool& s = builder_.scalars();
    const Shape wanted = extents(kind_.space);
    const Shape fitting(layer->shape.begin() + 2, layer->shape.end());
    for (std::size_t d = 0; d < wanted.size(); ++d) {
      builder_.verifier().require(part_.origin.at, s.compare(IntPredicate::sle, wanted[d], fitting[d]),
                                  fmt::format("{0}: out has {1} windows, but only {1} fit in the image",
                                              part_.operation, shape_placeholder(wanted.size())),
                                  concatenate({wanted, fitting}));
    }
    if (wanted != fitting) {
      const auto all = [&](int value) { return Shape(layer->rank(), s.size(value)); };
      const Shape sizes = concatenate({{layer->shape[0], layer->shape[1]}, wanted});
      layer = builder_.slice(part_, layer, {all(0), sizes, all(1), identity_dims(layer->rank())});
    }
    const std::string order = "ngf" + kind_.space;
    return transposed(reshaped(layer, extents(order)), inverse(places_in(kind_.out, order)));
  }

 private:
  Tensor transposed(Tensor source, const Dims& order) const {
    return std::ranges::is_sorted(order) ? source : builder_.transpose(part_, source, order);
  }
  Tensor reshaped(Tensor source, const Shape& shape) const {
    return source->shape == shape ? source : builder_.reshape(part_, source, shape);
  }

  GraphBuilder& builder_;
  const Windowed& kind_;
  const LoopNest& nest_;
  Site part_;
  Shape loops_;
};

}  // namespace

std::vector<std::int64_t> Importer::window_steps(const Operation& op, std::string_view key,
                                                 std::size_t count) {
  const std::optional<Offset> at = op.attribute(key);
  if (!at) return std::vector<std::int64_t>(count, 1);
  std::vector<std::int64_t> steps = read_integers(file_, *at);
  if (steps.size() == 1) steps.assign(count, steps[0]);
  if (steps.size() != count || std::ranges::min(steps) < 1)
    fail(*at, fmt::format("{}: {} must be {} positive integers", op.name, key, count));
  return steps;
}

GraphBuilder::Sliding Importer::sliding_of(const Operation& op, const Windowed& kind) {
  const Shape none(kind.space.size(), scalars_.size(0));
  return {none, none, window_steps(op, "strides", none.size()), window_steps(op, "dilations", none.size())};
}

Scalar Importer::pooled(const Operation& op, const Windowed& kind, Scalar so_far, Scalar element) {
  const Scalar converted = scalars_.convert(element, so_far->type, kind.pooling.ends_with("unsigned"));
  return apply_kind(op, kind.pooling, {so_far, converted}, so_far->type);
}

void Importer::describe_windowed(const Operation& op, const Windowed& kind, Description& description,
                                 LoopNest& nest) {
  const std::vector<Use>& ins = operands(op, kind.is_quantized ? 4 : 2);
  for (const Use& use : std::span(ins).first(2)) tensor(use);
  const std::string letters = loop_letters(kind);
  const GraphBuilder::Sliding sliding = sliding_of(op, kind);
  Access image = accesses_of(places_in(letters, kind.image));
  for (std::size_t d = 0; d < kind.space.size(); ++d) {
    Position& position = image[kind.image.find(kind.space[d])];
    position = {.terms = {{position.loop, sliding.strides[d]},
                          {static_cast<int>(kind.out.size() + d), sliding.dilations[d]}}};
  }
  description.loops = letters.size();
  description.accesses = {image, accesses_of(places_in(letters, kind.window))};
  description.accesses.resize(ins.size());
  description.accesses.push_back(accesses_of(places_in(letters, kind.out)));
  // A loop that indexes the result is parallel, whatever this says.
  nest.is_reduction.assign(description.loops, true);
  const std::vector<Scalar>& elements = description.elements;
  nest.bodies = {kind.pooling.empty() ? multiply_add(op, elements)
                                      : pooled(op, kind, elements.back(), elements[0])};
}

Tensor Importer::pooling_layer(const Operation& op, const Windowed& kind, const LoopNest& nest) {
  const LayerMaker layer(builder_, kind, nest);
  const Scalar start = fill_value(scalars_, nest.operands.back().tensor);
  if (!start || !layer.suits_a_layer()) return nullptr;
  const auto combine = [&](const std::vector<Scalar>& in) { return pooled(op, kind, in[0], in[1]); };
  return layer.result(builder_.pooling(nest.site, layer.image(), layer.extents(kind.taps),
                                       sliding_of(op, kind), start, combine));
}

Tensor Importer::convolution_layer(const Operation& op, const Windowed& kind, const Description& description,
                                   const LoopNest& nest) {
  const LayerMaker layer(builder_, kind, nest);
  const Site part = unnamed_site(op);
  Tensor weights = nest.operands[1].tensor;
  const Tensor out = nest.operands.back().tensor;
  const Element type = out->type;
  const bool is_half = is_float(type) && bits_of(type) == 16;
  const bool has_plain_types = type != Element::i1 && only_widens(nest.operands[0].tensor->type, type) &&
                               only_widens(weights->type, type);
  // A fourth tensor would be a zero point.
  if (!has_plain_types || nest.operands.size() > 3 || !layer.suits_a_layer()) return nullptr;

  const auto less = [&](Scalar zero_point) -> GraphBuilder::Body {
    return [=, this](const auto& in) {
      return scalars_.sub(scalars_.convert(in[0], type), scalars_.convert(zero_point, type));
    };
  };
  if (kind.is_quantized)
    weights = builder_.map(part, {{weights, identity_dims(weights->rank())}}, less(description.elements[3]));
  const Tensor sums = layer.result(builder_.convolution(
      nest.site, {.image = layer.image(),
                  .weights = layer.weights(weights),
                  .sliding = sliding_of(op, kind),
                  .groups = layer.product("g")->value,
                  .type = is_half ? Element::f32 : type,
                  .factor = kind.is_quantized ? less(description.elements[2]) : nullptr}));
  if (!is_half && fill_value(scalars_, out) == scalars_.constant(type, 0)) return sums;
  const Dims all = identity_dims(out->rank());
  return builder_.map(part, {{sums, all}, {out, all}}, [&](const auto& in) {
    return scalars_.convert(scalars_.add(in[0], scalars_.convert(in[1], sums->type)), type);
  });
}

}  // namespace tilewright::gen::mlir
