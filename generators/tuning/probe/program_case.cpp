// A compiled program, run by the executor. The first candidate that is checked gives the right results.
#include <cmath>

#include "case.h"
#include "contract/link.h"
#include "contract/program_calls.h"
#include "contract/types.h"

namespace tilewright::probe {
namespace {

constexpr double kFloats[] = {-0.5, -0.125, 0.25, 0.375};
constexpr double kIntegers[] = {1, 2, 1, 3};
constexpr double kTruths[] = {0, 1, 1, 1};

/// Another order of summation may move a result by this much of the largest.
double tolerance_of(ElementType type) {
  switch (type) {
    case ElementType::f64: return 1e-11;
    case ElementType::f32: return 1e-4;
    case ElementType::f16: return 2e-3;
    case ElementType::bf16: return 2e-2;
    default: return detail::row_of(type).is_float() ? std::ldexp(2, -detail::row_of(type).fraction_bits) : 0;
  }
}

int64_t bytes_of(const Tensor& tensor) {
  int64_t bytes = size_of(tensor.type);
  for (int d = 0; d < tensor.rank; ++d) bytes = detail::times_bytes(bytes, tensor.shape[d]);
  return bytes;
}

/// Those of the one case that is open.
const Candidate* open_seats = nullptr;

/// What a compiled library's own function does.
template <int Seat>
int link_candidate(void* address) {
  detail::Link& link = *static_cast<detail::Link*>(address);
  const Candidate& candidate = open_seats[Seat];
  link.library_version = link.runtime_version;
  if (link.group == detail::kAskForPlan) {
    link.plan = detail::address_of(candidate.parts[kPlan].data());
    link.constants = detail::address_of(candidate.parts[kConstants].data());
    for (int i = 0; i < 4; ++i) link.parts[detail::kMove1 + i] = detail::address_of(kMoveTables[i]);
    link.parts[detail::kMatmul] = detail::tilewright_part_matmul();
    link.parts[detail::kBlockMatmul] = detail::tilewright_part_block_matmul();
    return 0;
  }
  const std::span places = candidate.parts[kPlaces].as<const KernelPlace>();
  for (const KernelPlace& place : std::ranges::equal_range(places, link.group, {}, &KernelPlace::group))
    detail::pointer_to<detail::Kernel>(link.kernels)[place.place] = candidate.kernels[&place - places.data()];
  return 0;
}

class ProgramCase : public Case {
 public:
  explicit ProgramCase(Parts tensors) : tensors_(std::move(tensors)) {
    open_seats = seats;
    for (std::size_t i = 0; i < tensors_.size(); i += 2) {
      Tensor& tensor = tensors_[i].as<Tensor>()[0];
      Bytes& data = tensors_[i + 1];
      const bool is_given = data.size() != 0;
      if (!is_given && tensor.role != Tensor::Role::result) {
        data = Bytes(bytes_of(tensor));
        fill_elements(data, tensor.type,
                      tensor.is_truth != 0            ? kTruths
                      : tolerance_of(tensor.type) > 0 ? kFloats
                                                      : kIntegers,
                      [&](std::uint64_t index) { return scatter(index + (std::uint64_t{i} << 40)) >> 62; });
      }
      if (tensor.role == Tensor::Role::result) results_.push_back({&tensor, Bytes(), Bytes()});
      views_[static_cast<int>(tensor.role)].push_back({data.data(), static_cast<int>(tensor.type),
                                                       tensor.rank, tensor.shape,
                                                       is_given ? tensor.strides : nullptr});
    }
  }

  Status prepare(int seat) override {
    const std::vector<tilewright_view>& weights = views(Tensor::Role::weight);
    if (!weights.empty()) {
      std::size_t bytes = 0;
      TILEWRIGHT_TRY(detail::prepared_bytes(program(seat), weights.data(), &bytes, nullptr));
      prepared_[seat] = Bytes(static_cast<int64_t>(bytes));
      TILEWRIGHT_TRY(detail::prepare(program(seat), weights.data(), prepared_[seat].data(), bytes, context));
    }
    std::vector<int64_t*> shapes;
    for (const Output& result : results_) shapes.push_back(result.tensor->shape);
    TILEWRIGHT_TRY(detail::result_shapes(program(seat), prepared_[seat].data(),
                                         views(Tensor::Role::argument).data(), shapes.data()));
    for (std::size_t i = 0; i < results_.size(); ++i) {
      Bytes& found = results_[i].found;
      if (found.size() == 0) found = Bytes(bytes_of(*results_[i].tensor));
      std::memset(found.data(), 0x7b, found.size());
      views(Tensor::Role::result)[i].data = found.data();
    }
    return {};
  }

  Status call(int seat) override {
    return detail::run(program(seat), prepared_[seat].data(), views(Tensor::Role::argument).data(),
                       views(Tensor::Role::result).data(), context);
  }

  Status check() override {
    for (Output& result : results_) {
      if (result.expected.size() == 0) {
        result.expected = Bytes(static_cast<int64_t>(result.found.size()));
        std::memcpy(result.expected.data(), result.found.data(), result.found.size());
      }
      if (!result.is_right())
        return Status::error(StatusCode::invalid_argument, "result %td differs from the stock schedule's",
                             &result - results_.data());
    }
    return {};
  }

 private:
  struct Output {
    Tensor* tensor;
    Bytes found;
    Bytes expected;

    bool is_right() const {
      if (std::memcmp(found.data(), expected.data(), found.size()) == 0) return true;
      double largest = 0;
      double error = 0;
      for (std::size_t at = 0; at < found.size(); at += size_of(tensor->type)) {
        const double right = decode(tensor->type, expected.data() + at);
        const double value = decode(tensor->type, found.data() + at);
        if (std::isfinite(right) && std::isfinite(value)) {
          largest = std::max(largest, std::abs(right));
          error = std::max(error, std::abs(value - right));
        } else if (value != right && !(std::isnan(value) && std::isnan(right))) {
          return false;
        }
      }
      return error < largest * tolerance_of(tensor->type) || (error == 0 && tolerance_of(tensor->type) > 0);
    }
  };

  static tilewright_program program(int seat) { return seat == 0 ? link_candidate<0> : link_candidate<1>; }
  std::vector<tilewright_view>& views(Tensor::Role role) { return views_[static_cast<int>(role)]; }

  Parts tensors_;
  std::vector<tilewright_view> views_[3];
  std::vector<Output> results_;
  Bytes prepared_[kSeats];
};

}  // namespace

std::unique_ptr<Case> program_case(Parts tensors) {
  return std::make_unique<ProgramCase>(std::move(tensors));
}

}  // namespace tilewright::probe
