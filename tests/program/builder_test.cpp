// Graphs that are made by the builder alone, with no text, as a reader of another format would make them.
#include "program/graph/builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "program/codegen/executable.h"
#include "program/lower/explain.h"
#include "program/lower/lower.h"

namespace tilewright::gen {
namespace {

using std::int64_t;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr int64_t kAny = StaticType::kDynamic;

// A location is the number of a named node.
class NodeNames : public LocationTable {
 public:
  Origin add(std::string name) {
    const Location at{names_.size()};
    return {at, names_.emplace_back(std::move(name))};
  }

  const std::string& path() const override { return path_; }
  std::string_view contents() const override { return {}; }
  std::string position(Location at) const override {
    return "node '" + names_[static_cast<std::size_t>(at)] + "'";
  }

 private:
  std::string path_ = "models/net.bin";
  std::deque<std::string> names_;
};

// The whole report, or "accepted".
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string error_at(const std::string& node, const std::string& message = "") {
  return "models/net.bin: node '" + node + "': error: " + message;
}

std::string shape_of(Tensor tensor) { return extents_text(static_extents(tensor->shape)); }

// A dense array of floats, which are small whole numbers so that sums are exact.
struct Array {
  explicit Array(std::vector<int64_t> extents)
      : shape(std::move(extents)),
        data(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())) {
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<float>(i * 5 % 11) - 5;
  }
  tilewright_view view() const {
    return {data.data(), static_cast<int>(ElementType::f32), static_cast<int>(shape.size()), shape.data(),
            nullptr};
  }
  float at(int64_t row, int64_t column) const { return data[row * shape[1] + column]; }

  std::vector<int64_t> shape;
  std::vector<float> data;
};

class Builder : public testing::Test {
 protected:
  Site node(std::string name) { return {names->add(std::move(name))}; }
  Tensor input(std::string name, std::vector<int64_t> extents, Element type = Element::f32,
               bool is_weight = false) {
    return b.parameter(names->add(std::move(name)), {type, true, std::move(extents)}, is_weight).tensor;
  }
  Shape sizes(const std::vector<int64_t>& values) {
    Shape shape;
    for (const int64_t value : values) shape.push_back(b.size(value));
    return shape;
  }
  Scalar zero() { return b.scalars().constant(Element::f32, 0); }
  GraphBuilder::Body zeros() {
    return [this](const auto&) { return zero(); };
  }
  GraphBuilder::Body applying(const Site& site, ScalarOp kind) {
    return [this, site, kind](const std::vector<Scalar>& elements) { return b.apply(site, kind, elements); };
  }
  Tensor matmul(const Site& site, Tensor lhs, Tensor rhs) {
    return b.contraction(site, {{lhs, {0, 2}}, {rhs, {2, 1}}, {0, 1}, Element::f32});
  }

  std::shared_ptr<NodeNames> names = std::make_shared<NodeNames>();
  GraphBuilder b{names, "net", names->add("net").at};
  const Site op = node("op");
};

TEST_F(Builder, InfersStaticShapesAndLeavesNoCheck) {
  const Tensor x = input("x", {13, 15});
  EXPECT_EQ(shape_of(matmul(op, x, input("w", {15, 4}))), "13x4");
  EXPECT_EQ(shape_of(b.map(op, {{input("row", {7}), {2}}, {x, {1, 0}}}, applying(op, ScalarOp::addf))),
            "15x13x7");
  EXPECT_EQ(shape_of(b.transpose(op, input("cube", {2, 3, 4}), {2, 0, 1})), "4x2x3");
  EXPECT_EQ(shape_of(b.pad(op, x, {sizes({1, 0}), sizes({2, 5}), zeros()})), "16x20");

  const Tiling tiling = {{0, 1}, {1, 0}};
  const Tensor packed = b.pack(op, x, tiling, sizes({8, 2}), zero());
  EXPECT_EQ(shape_of(packed), "8x2x8x2");
  EXPECT_EQ(shape_of(b.unpack(op, packed, tiling, sizes({8, 2}), x->shape)), "13x15");

  const node::Window row = {sizes({2, 1}), sizes({1, 5}), sizes({1, 3}), {1}};
  const Tensor part = b.slice(op, x, row);
  EXPECT_EQ(shape_of(part), "5");
  EXPECT_EQ(shape_of(b.insert(op, part, x, row)), "13x15");
  EXPECT_EQ(shape_of(b.collapse(op, packed, {{0}, {1, 2, 3}})), "8x32");
  EXPECT_EQ(shape_of(b.expand(op, x, {{0}, {1, 2}}, {x->shape[0], nullptr, b.size(3)})), "13x5x3");
  EXPECT_EQ(shape_of(b.constant(op, {Element::i8, true, {2, 3}}, "abcdef").tensor), "2x3");
  EXPECT_THAT(std::move(b).finish().checks, testing::IsEmpty());
}

TEST_F(Builder, InfersDynamicShapesAsExpressions) {
  ScalarPool& s = b.scalars();
  const Tensor x = input("x", {kAny, 6});
  const Scalar rows = x->shape[0];
  EXPECT_EQ(matmul(op, x, input("w", {6, 4}))->shape, Shape({rows, b.size(4)}));
  EXPECT_EQ(b.transpose(op, x, {1, 0})->shape, Shape({b.size(6), rows}));
  EXPECT_EQ(b.pad(op, x, {sizes({0, 1}), sizes({3, 1}), zeros()})->shape,
            Shape({s.add(rows, b.size(3)), b.size(8)}));
  EXPECT_EQ(b.pack(op, x, {{0}, {}}, sizes({4}), zero())->shape,
            Shape({s.ceil_div(rows, b.size(4)), b.size(6), b.size(4)}));
  EXPECT_EQ(b.collapse(op, x, {{0, 1}})->shape, Shape({s.mul(rows, b.size(6))}));

  // An extent that one operand knows is known for the result.
  const Tensor sum = b.map(op, {{x, {0, 1}}, {input("y", {5, kAny}), {0, 1}}}, applying(op, ScalarOp::addf));
  EXPECT_EQ(shape_of(sum), "5x6");
  b.result({x});
  b.result({sum});
  const Graph graph = std::move(b).finish();
  EXPECT_EQ(graph.results[0].type.extents, std::vector<int64_t>({kAny, 6}));
  EXPECT_EQ(graph.results[1].type.extents, std::vector<int64_t>({5, 6}));
}

TEST_F(Builder, FindsTheElementsOfAShape) {
  ScalarPool& s = b.scalars();
  const Tensor x = input("x", {kAny, kAny});
  const auto wide = [&](Scalar size) { return s.convert(size, Element::i64); };
  const Tensor shape = b.from_elements(op, {Element::i64, true, {3}},
                                       {wide(x->shape[0]), wide(x->shape[1]), wide(b.size(32))});
  const Tensor leading = b.slice(op, shape, {sizes({1}), sizes({2}), sizes({-1}), {0}});
  const Tensor rows = b.reduce(op, leading, {0}, wide(b.size(1)), applying(op, ScalarOp::muli));
  const Tensor given = input("given", {1}, Element::i64);
  const Tensor joined =
      b.concat(op, {b.reshape(op, rows, sizes({1})), b.scan(op, leading, 0, ScalarOp::addi), given}, 0);
  EXPECT_EQ(b.elements(joined),
            Shape({wide(s.product(x->shape)), wide(x->shape[1]), wide(s.add(x->shape[0], x->shape[1])),
                   b.extract(op, given, sizes({0}))}));
  EXPECT_EQ(b.extract(op, leading, sizes({1})), wide(x->shape[0]));
  EXPECT_EQ(b.elements(x), std::nullopt);
  EXPECT_EQ(b.elements(b.map(op, {{input("floats", {2}), {0}}}, applying(op, ScalarOp::negf))), std::nullopt);
}

TEST_F(Builder, GivesEqualSizesOneExpressionButKeepsAWeightsOwn) {
  const Tensor x = input("x", {kAny});
  const Tensor y = input("y", {kAny});
  const Tensor w = input("w", {kAny}, Element::f32, true);
  b.assertion(op.origin.at, b.scalars().equal(x->shape[0], y->shape[0]), "x and y");
  b.assertion(op.origin.at, b.scalars().equal(w->shape[0], y->shape[0]), "w and y");
  for (const Tensor each : {x, y, w}) b.result({b.map(op, {{each, {0}}}, applying(op, ScalarOp::negf))});
  const Program program(std::move(b).finish());
  for (const Result& result : program.graph.results) EXPECT_EQ(result.value.tensor->shape, w->shape);
  EXPECT_EQ(program.graph.checks.size(), 2);
}

TEST_F(Builder, FoldsAModelsScaleIntoItsWeights) {
  b.graph().is_model = true;
  const auto constant = [&](const Array& array) {
    const std::string bytes(reinterpret_cast<const char*>(array.data.data()),
                            array.data.size() * sizeof(float));
    return b.constant(op, {Element::f32, true, array.shape}, bytes).tensor;
  };
  const Array rows({5, 7});
  const Array weights({7, 6});
  const Array bias({6});
  const Array scale({3, 2});
  // The channels are split in two and transposed between the bias and the scale.
  Tensor y = matmul(op, input("x", {kAny, 7}), constant(weights));
  y = b.map(op, {{constant(bias), {1}}, {y, {0, 1}}}, applying(op, ScalarOp::subf));
  y = b.transpose(op, b.expand(op, y, {{0}, {1, 2}}, {y->shape[0], b.size(2), b.size(3)}), {2, 0, 1});
  y = b.map(op, {{y, {0, 1, 2}}, {constant(scale), {0, 2}}}, applying(op, ScalarOp::mulf));
  b.result({b.map(op, {{y, {0, 1, 2}}, {constant(Array({3})), {0}}}, applying(op, ScalarOp::addf))});
  Program program(std::move(b).finish());
  std::vector<ScalarOp> arithmetic;
  for (const Tensor each : program.graph.live_nodes()) {
    if (const auto* map = each->as<node::Map>(); map && !map->body->operands.empty())
      arithmetic.push_back(map->body->op);
  }
  EXPECT_THAT(arithmetic, testing::ElementsAre(ScalarOp::addf));

  const std::vector arguments = {rows.view()};
  Executable executable(program, {}, arguments);
  const Array out({3, 5, 2});
  executable.prepare(arguments);
  executable.run(arguments, std::vector{out.view()});
  for (int i = 0; i < 30; ++i) {
    const int n = i % 2 * 3 + i / 10;
    float sum = 0;
    for (int k = 0; k < 7; ++k) sum += rows.at(i / 2 % 5, k) * weights.at(k, n);
    EXPECT_EQ(out.data[i], (bias.data[n] - sum) * scale.at(i / 10, i % 2) + Array({3}).data[i / 10]) << i;
  }
}

TEST_F(Builder, RefusesAnInvalidOperationAtItsNode) {
  const Tensor x = input("x", {3, 5});
  const Tensor whole = input("whole", {3, 5}, Element::i32);
  const Shape ones = sizes({1, 1});
  const node::Window all = {sizes({0, 0}), x->shape, ones, {0, 1}};
  const auto sum = applying(op, ScalarOp::addf);
  const std::pair<std::string, std::function<void()>> cases[] = {
      {"contraction: lhs is 3x5 but rhs is 3x5", [&] { matmul(op, x, x); }},
      {"Gemm: lhs is 3x5 but rhs is 3x5", [&] { matmul({op.origin, "Gemm"}, x, x); }},
      {"contraction: out has a loop",
       [&] { b.contraction(op, {{x, {0, 1}}, {x, {0, 1}}, {2}, Element::f32}); }},
      {"contraction: the sums are f32, but start from i32",
       [&] { b.contraction(op, {{x, {0, 1}}, {x, {0, 1}}, {0, 1}, Element::f32, whole}); }},
      {"map: input 0 is tensor<3x5xf32>, but must have rank 1", [&] { b.map(op, {{x, {0}}}, sum); }},
      {"map: one of its loops indexes no operand", [&] { b.map(op, {{x, {0, 2}}}, sum); }},
      {"map: there is no loop -1", [&] { b.map(op, {{x, {0, -1}}}, sum); }},
      {"map: it may have at most 16 loops", [&] { b.map(op, {{x, {0, INT_MAX}}}, sum); }},
      {"addf takes 2 operands, not 1", [&] { b.map(op, {{x, {0, 1}}}, sum); }},
      {"addf cannot make i32 from f32, i32", [&] { b.map(op, {{x, {0, 1}}, {whole, {0, 1}}}, sum); }},
      {"extf cannot make f16 from f32", [&] { b.apply(op, ScalarOp::extf, {zero()}, Element::f16); }},
      {"division by zero", [&] { b.apply(op, ScalarOp::divsi, sizes({1, 0})); }},
      {"extract: an index is out of bounds", [&] { b.extract(op, x, sizes({3, 0})); }},
      {"extract: tensor<3x5xf32> needs 2 indices", [&] { b.extract(op, x, sizes({0})); }},
      {"transpose: permutation = [1, 1] is not a permutation", [&] { b.transpose(op, x, {1, 1}); }},
      {"pad: low = [1] does not have one amount for each",
       [&] { b.pad(op, x, {sizes({1}), ones, zeros()}); }},
      {"pad: high = [0, -1] has a negative amount", [&] { b.pad(op, x, {ones, sizes({0, -1}), zeros()}); }},
      {"pad: out is 4x?", [&] { b.pad(op, input("v", {3, kAny}), {ones, ones, zeros(), false, {4, kAny}}); }},
      {"pad: padding_value is f32, but the elements are i32",
       [&] { b.pad(op, whole, {ones, ones, zeros()}); }},
      {"pack: padding_value is needed", [&] { b.pack(op, x, {{0}, {}}, sizes({2})); }},
      {"pack: inner_dims_pos = [7] has a position that is out",
       [&] { b.pack(op, x, {{7}, {}}, sizes({2})); }},
      {"expected an index, but a tile is f32", [&] { b.pack(op, x, {{0}, {}}, {zero()}); }},
      {"unpack: the packed shape 3x5 is too small",
       [&] { b.unpack(op, x, {{0}, {}}, sizes({5}), sizes({16})); }},
      {"slice: the slice [1, 1] [3, 5] [1, 1] is not inside 3x5",
       [&] { b.slice(op, x, {ones, x->shape, ones, {0, 1}}); }},
      {"slice needs 2 offsets", [&] { b.slice(op, x, {sizes({0}), ones, ones, {}}); }},
      {"slice: a slice keeps its dimensions", [&] { b.slice(op, x, {all.offsets, x->shape, ones, {1}}); }},
      {"insert: tensor<3x5xf32> is not a slice", [&] { b.insert(op, x, whole, all); }},
      {"collapse: the groups must list 2 dimensions in order", [&] { b.collapse(op, x, {{1, 0}}); }},
      {"expand: 3x5 cannot become 3x2x2",
       [&] { b.expand(op, x, {{0}, {1, 2}}, {b.size(3), nullptr, b.size(2)}); }},
      {"expand: only one extent", [&] { b.expand(op, x, {{0}, {1, 2}}, {b.size(3), nullptr, nullptr}); }},
      {"fill: the shape 2x-1 has a negative extent", [&] { b.fill(op, sizes({2, -1}), zero()); }},
      {"the value of a fill cannot depend on", [&] { b.fill(op, ones, b.scalars().index(0)); }},
      {"a tensor's rank may be at most 16", [&] { b.empty(op, Element::f32, Shape(17, b.size(1))); }},
      {"tensor<-2xf32> has a negative extent", [&] { input("op", {-2}); }},
      {"this constant has 3 bytes, but tensor<2xi16> needs 4",
       [&] { b.constant(op, {Element::i16, true, {2}}, "abc"); }},
      {"the shape is 3x5, but the type says",
       [&] { b.refine(op.origin.at, {x}, {Element::f32, true, {kAny, 4}}); }},
  };
  for (const auto& [message, action] : cases)
    EXPECT_THAT(refusal(action), StartsWith(error_at("op", message)));
}

TEST_F(Builder, ExplainAndThePlanNameTheNodes) {
  b.result({matmul(node("dense"), input("x", {4, kAny}), input("w", {kAny, 4}))});
  Program program(std::move(b).finish());
  const Schedule schedule;
  Rules rules(schedule, host_machine());
  ConstantPool constants;
  const LoweredProgram steps = lower(program.graph, rules, {&rules, 1}, constants);
  const WrittenPlan plan = write_plan(steps);
  EXPECT_THAT(explain(steps, plan, 1), AllOf(HasSubstr("  node 'dense': refuses with \"contraction: lhs is"),
                                             HasSubstr("  node 'dense': matmul of %x and %w")));
  EXPECT_THAT(plan.bytes, AllOf(HasSubstr("net.bin: node 'dense'"), testing::Not(HasSubstr("models/"))));
}

TEST_F(Builder, ALayerMatchesAPlainLoopAndReportsAFailedCheckAtItsNode) {
  const Tensor x = input("x", {kAny, kAny});
  const Tensor w = b.transpose(node("turn"), input("w", {3, 7}, Element::f32, true), {1, 0});
  const Array bias({3});
  const std::string bytes(reinterpret_cast<const char*>(bias.data.data()), 3 * sizeof(float));
  const Tensor biases = b.constant(node("bias"), {Element::f32, true, {3}}, bytes).tensor;
  const Site relu = node("relu");
  const Tensor layer =
      b.map(relu, {{matmul(node("dense"), x, w), {0, 1}}, {biases, {1}}}, [&](const auto& in) {
        return b.apply(relu, ScalarOp::maximumf, {b.apply(relu, ScalarOp::addf, in), zero()});
      });
  const Tensor padded = b.pad(node("pad"), layer, {sizes({0, 1}), sizes({0, 0}), zeros()});
  b.result({b.collapse(node("flatten"), padded, {{0, 1}})});
  Program program(std::move(b).finish());

  const Array rows({5, 7});
  const Array weights({3, 7});
  const std::vector arguments = {rows.view(), weights.view()};
  Executable executable(program, {}, arguments);
  executable.prepare(arguments);
  const Array out(executable.result_shapes(arguments)[0]);
  executable.run(arguments, std::vector{out.view()});

  std::vector<float> wanted;
  for (int m = 0; m < 5; ++m) {
    wanted.push_back(0);
    for (int n = 0; n < 3; ++n) {
      float sum = bias.data[n];
      for (int k = 0; k < 7; ++k) sum += rows.at(m, k) * weights.at(n, k);
      wanted.push_back(std::max(sum, 0.0F));
    }
  }
  EXPECT_EQ(out.data, wanted);

  // The check stops this call before it needs a kernel that was not compiled.
  const Array narrow({5, 6});
  const std::vector wrong = {narrow.view(), weights.view()};
  EXPECT_EQ(refusal([&] { executable.run(wrong, std::vector{out.view()}); }),
            error_at("dense", "contraction: lhs is 5x6 but rhs is 7x3"));
}

// The words for a location are no way to find it again: they may not fit in a Status, and those of one may
// start with those of another.
TEST_F(Builder, AFailedCheckIsFoundWhateverItsNodeIsCalled) {
  const std::string long_name(2 * Status::kMessageBytes, 'n');
  const auto length_is_not = [&](Tensor tensor, int64_t length) {
    return b.compare(op, IntPredicate::ne, tensor->shape[0], b.size(length));
  };
  const Tensor x = input("x", {kAny});
  const Tensor w = input("w", {kAny}, Element::f32, true);
  b.assertion(node("a").origin.at, length_is_not(x, 2), "two");
  b.assertion(node("a': b").origin.at, length_is_not(x, 3), "three");
  b.assertion(node(long_name).origin.at, length_is_not(x, 4), "four");
  b.assertion(node("weights").origin.at, length_is_not(w, 2), "early");
  // Only a kernel compares floats, so this one is a step.
  const Scalar first = b.extract(node("first"), x, sizes({0}));
  b.assertion(node(long_name + " sign").origin.at, b.compare(op, FloatPredicate::olt, first, zero()), "sign");
  Program program(std::move(b).finish());
  Executable executable(program, {});

  const Array weights({1});
  const auto call = [&](const Array& argument, const Array& weight) {
    const std::vector arguments = {argument.view(), weight.view()};
    return refusal([&] {
      executable.prepare(arguments);
      executable.run(arguments, {});
    });
  };
  Array one({1});
  EXPECT_EQ(call(one, weights), "accepted");
  EXPECT_EQ(call(Array({2}), weights), error_at("a", "two"));
  EXPECT_EQ(call(Array({3}), weights), error_at("a': b", "three"));
  EXPECT_EQ(call(Array({4}), weights), error_at(long_name, "four"));
  EXPECT_EQ(call(Array({0}), weights), error_at("first", "extract: an index is out of bounds"));
  EXPECT_EQ(call(one, Array({2})), error_at("weights", "early"));
  EXPECT_EQ(call(Array({1, 1}), weights), error_at("net", "net: %x has rank 2, but must have rank 1"));
  one.data[0] = 1;
  EXPECT_EQ(call(one, weights), error_at(long_name + " sign", "sign"));
}

}  // namespace
}  // namespace tilewright::gen
