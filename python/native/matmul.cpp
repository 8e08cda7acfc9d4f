// Matmul with NumPy's shapes: it turns vectors into matrices, broadcasts the batches and makes the result.
#include <algorithm>
#include <array>
#include <list>

#include "batches.h"
#include "matrix.h"
#include "module.h"
#include "threads.h"

namespace tilewright::python {
namespace {

constexpr const char* kMatmul = "matmul";

/// A plain "gelu" is the exact one, as in PyTorch and ONNX.
constexpr std::pair<const char*, tilewright_activation> kActivations[] = {{"relu", TILEWRIGHT_RELU},
                                                                          {"gelu", TILEWRIGHT_GELU_ERF},
                                                                          {"gelu_erf", TILEWRIGHT_GELU_ERF},
                                                                          {"gelu_tanh", TILEWRIGHT_GELU_TANH},
                                                                          {"silu", TILEWRIGHT_SILU}};

std::optional<tilewright_activation> find_activation(nb::handle name) {
  if (name.is_none()) return TILEWRIGHT_NO_ACTIVATION;
  if (!PyUnicode_Check(name.ptr())) return std::nullopt;
  for (const auto& [text, activation] : kActivations) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), text) == 0) return activation;
  }
  return std::nullopt;
}

/// The arguments of a call, in the two structs that the runtime has for them. The package has checked the
/// names and the kinds of the values, and which of them go with an i8 rhs.
class Options {
 public:
  Options(nb::handle bias, nb::handle activation, nb::handle more) {
    floats_.epilogue.activation = find_activation(activation).value();
    if (!bias.is_none()) floats_.epilogue.bias = bias_.emplace(kMatmul, "bias", bias).view();
    if (!more.is_none()) read(nb::cast<nb::dict>(more));
  }
  Options(const Options&) = delete;

  tilewright_matmul_options for_matmul(const Batch& batch, int64_t call) const {
    tilewright_matmul_options options = floats_;
    if (residual) options.epilogue.residual = batch.part(*residual, call);
    if (gate) options.gate = batch.part(*gate, call);
    return options;
  }

  tilewright_quantized_options for_quantized(const Batch& batch, int64_t call) const {
    const tilewright_matmul_options shared = for_matmul(batch, call);
    tilewright_quantized_options options = integers_;
    options.epilogue = shared.epilogue;
    options.gate = shared.gate;
    return options;
  }

  void check_apart(const Batch& batch) const {
    if (bias_) batch.check_apart(*bias_);
    if (residual) batch.check_apart(*residual, true);
    if (gate) batch.check_apart(*gate, true);
    for (const Array& factors : quantization_) batch.check_apart(factors);
  }

  std::optional<Array> residual;
  std::optional<Array> gate;

 private:
  void read(const nb::dict& given) {
    const auto number = [&](const char* name, double& value) {
      return given.contains(name) ? &(value = nb::cast<double>(given[name])) : nullptr;
    };
    const auto factors = [&](const char* name) {
      return given.contains(name) ? quantization_.emplace_back(kMatmul, name, given[name]).view()
                                  : tilewright_view{};
    };
    const auto flag = [&](const char* name) { return given.contains(name) && nb::cast<bool>(given[name]); };
    if (given.contains("residual")) residual.emplace(kMatmul, "residual", given["residual"]);
    if (given.contains("gate")) gate.emplace(kMatmul, "gate", given["gate"]);
    floats_.alpha = number("alpha", alpha_);
    number("beta", floats_.beta);
    floats_.epilogue.min = number("min", min_);
    floats_.epilogue.max = number("max", max_);
    floats_.keep_float_lhs = flag("keep_float_lhs");
    integers_.lhs = {factors("lhs_scale"), factors("lhs_zero_point")};
    integers_.rhs = {factors("rhs_scale"), factors("rhs_zero_point")};
    integers_.out = {factors("out_scale"), factors("out_zero_point")};
    integers_.quantize_to_i8 = flag("quantize_to_i8");
    integers_.find_lhs_scale = flag("find_lhs_scale");
  }

  tilewright_matmul_options floats_ = {};
  tilewright_quantized_options integers_ = {};
  double alpha_ = 1;
  double min_ = 0;
  double max_ = 0;
  std::optional<Array> bias_;
  std::list<Array> quantization_;
};

/// One call of the runtime. Either `packed` or `rhs` is the rhs.
struct Product {
  tilewright_type rhs_type() const { return packed != nullptr ? packed->type() : rhs.type; }

  tilewright_view lhs;
  tilewright_view rhs;
  const Matrix* packed;
  tilewright_view out;
};

/// The type of the rhs must be one that a rhs may have.
tilewright_status multiply(const Product& product, const Options& given, const Batch& batch, int64_t call,
                           const tilewright_context& context) {
  const auto& [lhs, rhs, packed, out] = product;
  if (packed != nullptr && packed->blocks) {
    const tilewright_matmul_options options = given.for_matmul(batch, call);
    return tilewright_matmul_blocks(&lhs, &*packed->blocks, &out, &options, &context);
  }
  switch (product.rhs_type()) {
#define TILEWRIGHT_ROW(name, kind, ...)                                                           \
  case types::name: {                                                                             \
    const auto options = given.for_##kind(batch, call);                                           \
    return packed != nullptr                                                                      \
               ? tilewright_matmul_packed_##name(&lhs, &*packed->tiles, &out, &options, &context) \
               : tilewright_matmul_##name(&lhs, &rhs, &out, &options, &context);                  \
  }
    TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
    default: __builtin_unreachable();
  }
}

/// The shape that numpy.matmul gives.
class ProductShape {
 public:
  /// Throws ValueError, in the runtime's words.
  ProductShape(Extents lhs, Extents rhs)  // NOLINT(*-member-init)
      : has_rows(lhs.size() > 1), has_columns(rhs.size() > 1), lhs_(lhs), rhs_(rhs) {
    if (lhs.empty() || rhs.empty()) refuse_value("matmul: %s is a scalar", lhs.empty() ? "lhs" : "rhs");
    bool agree = lhs.back() == rhs[rhs.size() - (has_columns ? 2 : 1)];
    batch_rank_ = std::max<int>({0, static_cast<int>(lhs.size()) - 2, static_cast<int>(rhs.size()) - 2});
    for (rank_ = 0; rank_ < batch_rank_; ++rank_) {
      const std::size_t from_end = batch_rank_ + 2 - rank_;
      const int64_t left = from_end <= lhs.size() ? lhs[lhs.size() - from_end] : 1;
      const int64_t right = from_end <= rhs.size() ? rhs[rhs.size() - from_end] : 1;
      agree &= left == right || left == 1 || right == 1;
      extents_[rank_] = left == 1 ? right : left;
    }
    if (!agree)
      refuse_value("matmul: lhs is %s but rhs is %s", shape_text(lhs).c_str(), shape_text(rhs).c_str());
    if (has_rows) extents_[rank_++] = lhs[lhs.size() - 2];
    if (has_columns) extents_[rank_++] = rhs.back();
  }

  /// Whether the result has those dimensions, which it lacks where an operand is a vector.
  const bool has_rows;
  const bool has_columns;

  Extents all() const { return {extents_, extents_ + rank_}; }
  Extents batch() const { return all().first(batch_rank_); }

  void check_out(const Array& out) const {
    if (std::ranges::equal(out.extents(), all())) return;
    refuse_value("matmul: lhs is %s and rhs is %s but out is %s", shape_text(lhs_).c_str(),
                 shape_text(rhs_).c_str(), shape_text(out.extents()).c_str());
  }

  /// Repeats an array to this shape, and gives it back the dimensions that vectors left out.
  void stack(Array& array) const {
    if (!array.broadcast(all())) {
      refuse_value("matmul: %s is %s but out is %s", array.name, shape_text(array.extents()).c_str(),
                   shape_text(all()).c_str());
    }
    if (!has_columns) array.insert_dimension(array.rank);
    if (!has_rows) array.insert_dimension(array.rank - 1);
  }

 private:
  Extents lhs_;
  Extents rhs_;
  int64_t extents_[Array::kMostRank];
  int batch_rank_;
  int rank_;
};

/// The runtime has one code for every bad argument. The types are at fault if it also refuses them for a
/// product of no rows, with no options.
[[noreturn]] void refuse_product(const tilewright_status& status, Product product, const Batch& batch) {
  const int64_t k = product.packed != nullptr ? product.packed->k() : 0;
  const int64_t n = product.packed != nullptr ? product.packed->n() : 0;
  const int64_t shapes[][2] = {{0, k}, {k, n}, {0, n}};
  const auto* shape = shapes;
  for (tilewright_view* view : {&product.lhs, &product.rhs, &product.out})
    *view = {nullptr, view->type, 2, *shape++, nullptr};
  const Options none{nb::none(), nb::none(), nb::none()};
  const tilewright_status of_types = multiply(product, none, batch, 0, {});
  if (of_types.code == TILEWRIGHT_INVALID_ARGUMENT) refuse_type("%s", of_types.message);
  refuse(status);
}

/// `result` is the array to write, or the dtype of a new one.
nb::object matmul(nb::handle left, nb::handle right, nb::handle result, nb::handle bias,
                  nb::handle activation, nb::handle more, const Threads* threads) {
  Array lhs(kMatmul, "lhs", left);
  const Matrix* packed = PyArray_Check(right.ptr()) ? nullptr : &nb::cast<const Matrix&>(right);
  std::optional<Array> rhs;
  if (packed == nullptr) rhs_functions(kMatmul, rhs.emplace(kMatmul, "rhs", right).type);
  const std::array packed_shape = {packed != nullptr ? packed->k() : 0, packed != nullptr ? packed->n() : 0};
  const ProductShape shape(lhs.extents(), rhs ? rhs->extents() : packed_shape);
  Options options(bias, activation, more);

  nb::object written = PyArray_Check(result.ptr()) ? nb::borrow(result) : new_array(result, shape.all());
  Array out(kMatmul, "out", written, Array::kWritten);
  shape.check_out(out);

  std::array<Array*, 5> stacks = {&out};
  std::size_t count = 1;
  if (options.residual) stacks[count++] = &*options.residual;
  if (options.gate) stacks[count++] = &*options.gate;
  for (Array* like_out : std::span(stacks).first(count)) shape.stack(*like_out);
  if (!shape.has_rows) lhs.insert_dimension(0);
  if (!shape.has_columns) rhs->insert_dimension(1);
  stacks[count++] = &lhs;
  if (rhs) stacks[count++] = &*rhs;
  lhs.broadcast(shape.batch(), 2);
  if (rhs) rhs->broadcast(shape.batch(), 2);

  const Batch batch({stacks.data(), count});
  batch.check_out();
  batch.check_apart(lhs);
  if (rhs) batch.check_apart(*rhs);
  options.check_apart(batch);

  const tilewright_context context = context_of(threads);
  const auto product = [&](int64_t call) {
    return Product{batch.part(lhs, call), rhs ? batch.part(*rhs, call) : tilewright_view{}, packed,
                   batch.part(out, call)};
  };
  const tilewright_status status = without_gil([&] {
    tilewright_status last = multiply(product(0), options, batch, 0, context);
    for (int64_t call = 1; call < batch.calls() && last.code == TILEWRIGHT_OK; ++call)
      last = multiply(product(call), options, batch, call, context);
    return last;
  });
  if (status.code != TILEWRIGHT_OK) refuse_product(status, product(0), batch);
  return written;
}

/// Takes the arguments of tilewright.matmul as they are. It multiplies if they need no reading by the
/// package: they are NumPy's own arrays, a rhs of floats, an activation's name and a small positive number of
/// threads. Otherwise it returns None.
nb::object plain_matmul(nb::handle lhs, nb::handle rhs, nb::handle out, nb::handle bias,
                        nb::handle activation, nb::handle count) {
  const auto array = [](nb::handle value) {
    return PyArray_CheckExact(value.ptr()) ? reinterpret_cast<PyArrayObject*>(value.ptr()) : nullptr;
  };
  const bool has_float_rhs =
      array(rhs) != nullptr ? PyArray_TYPE(array(rhs)) != NPY_INT8
                            : nb::isinstance<Matrix>(rhs) && nb::cast<const Matrix&>(rhs).type() != types::i8;
  Threads threads = {};
  if (array(lhs) == nullptr || !has_float_rhs || !(out.is_none() || array(out) != nullptr) ||
      !(bias.is_none() || array(bias) != nullptr) || !find_activation(activation) ||
      !(count.is_none() || (nb::try_cast(count, threads.count, false) && threads.count > 0)))
    return nb::none();
  const nb::handle result = out.is_none() ? reinterpret_cast<PyObject*>(PyArray_DESCR(array(lhs))) : out;
  return matmul(lhs, rhs, result, bias, activation, nb::none(), count.is_none() ? nullptr : &threads);
}

}  // namespace

void define_matmul(nb::module_& module) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::list names;
  for (const auto& [name, activation] : kActivations) names.append(name);
  module.attr("activations") = nb::tuple(names);
  module.def("matmul", matmul, given, given, given, optional, optional, optional, optional);
  module.def("plain_matmul", plain_matmul, optional, optional, optional, optional, optional, optional);
}

}  // namespace tilewright::python
