// Operators that reduce each window of an image. The global ones are in reductions.cpp.
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/reductions.h"
#include "program/onnx/operators/windows.h"

namespace tilewright::gen::onnx {
namespace {

class Pool {
 public:
  explicit Pool(Call& c) : c_(c), image_(c.input(0, 3)) {
    if (!c.has("kernel_shape")) c.fail("the attribute 'kernel_shape' is missing");
    taps_ = c.sizes(window_attribute(c, "kernel_shape", image_->rank() - 2, 1));
    sliding_ = sliding_over(c, image_, taps_);
    written_high_ = sliding_.high;
    if (!c.flag("ceil_mode") || c.text("auto_pad", "NOTSET") != "NOTSET") return;
    // More padding lets the last window hang over the end, as long as it starts before the padding there.
    for (const int d : space()) {
      const std::int64_t stride = sliding_.strides[d];
      const Expr span = window_span(c.expr(taps_[d]), sliding_.dilations[d]);
      const Expr end = c.extent(image_, d + 2) + sliding_.low[d];
      const Expr start = ceil_div(end + sliding_.high[d] - span, stride) * stride;
      sliding_.high[d] = max(select(start >= end, start - stride, start) + span - end, 0);
    }
  }

  Tensor reduce(const Operand& source, Scalar start, const BinaryFormula& combine) {
    return c_.b.pooling(c_.site, source.tensor, taps_, sliding_, start, [&](const std::vector<Scalar>& x) {
      return combine(c_.expr(x[0], source.is_unsigned), c_.expr(x[1], source.is_unsigned));
    });
  }

  Tensor sum(Tensor terms) { return reduce({terms}, c_.zero({terms->type}), std::plus()); }

  Tensor average() {
    const Tensor sums = sum(c_.widened(image_));
    std::vector<Read> reads = {{sums, identity_dims(sums->rank())}};
    Expr whole = c_.size(1);  // the taps along the dimensions where all of them count
    for (const int d : space()) {
      if (const Scalar count = counted_taps(d)) {
        const Formula entry = [&](const Exprs&) { return c_.expr(count).to(sums->type); };
        reads.push_back({c_.map({sums->shape[d + 2]}, {}, entry), {d + 2}});
      } else {
        whole = whole * taps_[d];
      }
    }
    return c_.map(sums->shape, reads, [&](const Exprs& x) {
      Expr count = whole.to(sums->type);
      for (const Expr& factor : part(x, 1)) count = count * factor;
      return (x[0] / count).to(image_->type);
    });
  }

  // Where in the whole image the first largest element of each window is. The loops are the dimensions of
  // `shape`, and then the taps.
  Tensor positions_of_largest(const Shape& shape) {
    const int rank = static_cast<int>(shape.size());
    const bool is_column_major = c_.flag("storage_order");
    Expr is_inside = ~c_.zero({Element::i1});
    Expr position = (c_.index(0) * image_->shape[1] + c_.index(1)) * c_.product(part(image_->shape, 2));
    for (const int d : space()) {
      const Expr at = c_.index(d + 2) * sliding_.strides[d] + c_.index(rank + d) * sliding_.dilations[d] -
                      sliding_.low[d];
      is_inside = is_inside & (at >= 0) & (at < image_->shape[d + 2]);
      position = position + at * c_.product(is_column_major ? part(image_->shape, 2, d + 2)
                                                            : part(image_->shape, d + 3));
    }
    IndexingMap map = other_dims({1}, rank + taps_.size());
    map.push_back(1);
    const Scalar lowest = c_.zero(c_.operand(0).type()).lowest();
    const Operand windows = {c_.b.sliding_windows(c_.site, image_, taps_, sliding_, lowest),
                             c_.operand(0).is_unsigned};
    const auto is_better = [&](Expr x, Expr best, Expr found) {
      return is_inside & ((x > best) | (found < 0));
    };
    return position_of_best(c_, {windows, map, shape, lowest, position, is_better, -1});
  }

 private:
  Dims space() const { return identity_dims(taps_.size()); }

  // How many taps along `d` count toward the average of the window at index 0. Null if all always do.
  Scalar counted_taps(int d) {
    const bool counts_padding = c_.flag("count_include_pad");
    const Expr skipped_low = counts_padding ? c_.size(0) : c_.expr(sliding_.low[d]);
    const Expr counted_high = counts_padding ? c_.expr(written_high_[d]) : c_.size(0);
    if (skipped_low->is(0) && (sliding_.high[d] <= counted_high).is_certain()) return nullptr;
    // PyTorch and ONNX Runtime do not count what `ceil_mode` adds, but ONNX's reference does. With dilations,
    // which PyTorch lacks, there is no telling which of them a model means.
    if (counts_padding && sliding_.dilations[d] > 1)
      c_.unsupported("with 'ceil_mode', 'count_include_pad' and 'dilations' together");
    const Expr start = c_.index(0) * sliding_.strides[d];
    const auto taps_before = [&](Expr end) {
      return min(ceil_div(max(end - start, 0), sliding_.dilations[d]), taps_[d]);
    };
    return taps_before(c_.extent(image_, d + 2) + sliding_.low[d] + counted_high) - taps_before(skipped_low);
  }

  Call& c_;
  Tensor image_;
  Shape taps_;
  GraphBuilder::Sliding sliding_;
  Shape written_high_;  // the padding at the end, without what `ceil_mode` adds
};

void build_max_pool(Call& c) {
  Pool pool(c);
  const Tensor largest = pool.reduce(c.operand(0), c.zero(c.operand(0).type()).lowest(),
                                     [](Expr so_far, Expr x) { return at_least(x, so_far); });
  c.give(largest);
  if (c.wants(1)) c.give(Operand{pool.positions_of_largest(largest->shape)});
}

void build_lp_pool(Call& c) {
  const auto p = static_cast<double>(c.integer("p", 2));
  const Tensor sums = Pool(c).sum(c.map(c.operand(0), [&](Expr x) { return power(abs(x.widened()), p); }));
  c.give(c.map({sums}, [&](Expr sum) { return power(sum, 1 / p).to(c.input(0)->type); }));
}

constexpr Operator kPoolingOperators[] = {
    {"MaxPool", "n", TILEWRIGHT_WINDOW_ATTRIBUTES " ceil_mode storage_order", build_max_pool},
    {"AveragePool", "f", TILEWRIGHT_WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     [](Call& c) { c.give(Pool(c).average()); }},
    {"LpPool", "f", TILEWRIGHT_WINDOW_ATTRIBUTES " ceil_mode p", build_lp_pool},
};

}  // namespace

std::span<const Operator> pooling_operators() { return kPoolingOperators; }

}  // namespace tilewright::gen::onnx
