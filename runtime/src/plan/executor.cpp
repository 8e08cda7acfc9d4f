#include "plan/executor.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "contract/types.h"
#include "os/float_state.h"
#include "support/scratch.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

constexpr StatusCode kInvalid = StatusCode::invalid_argument;

bool is_integer(ElementType type) { return !row_of(type).is_float(); }

/// A program's integers have no sign.
bool holds(const PlanTensor& tensor, tilewright_type given) {
  if (!is_element_type(given)) return false;
  const auto type = static_cast<ElementType>(given);
  return type == tensor.type ||
         (is_integer(type) && is_integer(tensor.type) && row_of(type).bits == row_of(tensor.type).bits);
}

bool is_dense(const tilewright_view& view) {
  if (view.strides == nullptr) return true;
  bool in_order = true;
  std::uint64_t stride = 1;
  for (int d = view.rank; d-- > 0;) {
    if (view.shape[d] == 0) return true;
    in_order &= view.shape[d] == 1 || view.strides[d] == static_cast<int64_t>(stride);
    stride *= view.shape[d];
  }
  return in_order;
}

[[gnu::cold]] Status refuse_version(std::uint32_t library) {
  const auto part = [](std::uint32_t version, int byte) { return version >> (8 * byte) & 255; };
  return Status::error(StatusCode::unsupported,
                       "the program was compiled by tilewright %u.%u.%u (plan format %u), but the runtime is "
                       "version " TILEWRIGHT_VERSION " (plan format %d); compile it again",
                       part(library, 3), part(library, 2), part(library, 1), part(library, 0), kPlanFormat);
}

}  // namespace

/// A caller's view with its strides spelt out, or a run of bytes.
class Executor::TensorRegion : public Region {
 public:
  TensorRegion(const Executor& call, int tensor) {
    const PlanTensor& planned = call.planned(tensor);
    const tilewright_view* given = call.view(tensor);
    name = call.frame_.text(planned.name);
    data = pointer_to(call.frame_.bases[kFirstTensor + tensor]);
    element_bytes = planned.element_bytes;
    rank = planned.shape.count;
    shape = given != nullptr ? given->shape : call.frame_.evaluate(planned.shape, shape_).data();
    strides = given != nullptr && given->strides != nullptr ? given->strides : dense_;
    std::uint64_t stride = 1;  // wraps only for a shape that check_region refuses
    for (int d = rank; d-- > 0; stride *= shape[d]) dense_[d] = static_cast<int64_t>(stride);
  }
  TensorRegion(const char* what, Address first, int64_t bytes)
      : Region{what, pointer_to(first), 1, 1, shape_, dense_}, shape_{bytes}, dense_{1} {}
  TensorRegion(const TensorRegion&) = delete;

 private:
  int64_t shape_[kMaxRank] = {};
  int64_t dense_[kMaxRank] = {};
};

const PlanTensor& Executor::planned(int tensor) const {
  return is_result(tensor) ? frame_[phase_->results][tensor - phase_->arguments.count]
                           : frame_[phase_->arguments][tensor];
}

const tilewright_view* Executor::view(int tensor) const {
  if (is_result(tensor)) return results_ != nullptr ? results_ + (tensor - phase_->arguments.count) : nullptr;
  return arguments_ != nullptr ? arguments_ + tensor : nullptr;
}

bool Executor::is_copied(int tensor) const {
  return has_copies_ && view(tensor) != nullptr && !is_dense(*view(tensor));
}

int64_t Executor::prepared_header_bytes() const {
  return in_cache_lines(sizeof(PreparedHeader) + frame_.plan().prepare.instructions.count * sizeof(int64_t));
}

Status Executor::open(Program program, Phase Plan::* phase, const Context& context) {
  if (program == nullptr) return Status::error(kInvalid, "the program is null");
  const Link& link = frame_.link;
  if (!frame_.open(program, context)) {
    return link.library_version != link.runtime_version ? refuse_version(link.library_version)
                                                        : no_usable_isa("the compiled program");
  }
  phase_ = &(frame_.plan().*phase);
  for (int bytes = 1; bytes <= 8; bytes *= 2) {
    const MoveTable* table = frame_.move_table(bytes);
    if (table != nullptr && select_mover(*table, link.isas) == nullptr) return no_usable_isa(name());
  }
  return check_context(name(), context);
}

Status Executor::use_weights_file(const void* constants) {
  const char* fault = nullptr;
  if (constants == nullptr) {
    fault = "are null";
  } else if (address_of(constants) % kCacheLine != 0) {
    fault = "do not start at a multiple of 64";
  } else if (static_cast<const WeightsFileMark*>(constants)->identity != frame_.plan().weights_identity) {
    fault = "are not from the file that was compiled with this library";
  }
  if (fault != nullptr) return Status::error(kInvalid, "%s: the weights %s", name(), fault);
  frame_.bases[kConstants] = address_of(constants) + sizeof(WeightsFileMark);
  return {};
}

Status Executor::use_prepared(const void* prepared) {
  const Plan& plan = frame_.plan();
  if (plan.weights_identity != 0) return use_weights_file(prepared);
  if (plan.prepare.arguments.count == 0) return {};
  if (prepared == nullptr) return Status::error(kInvalid, "%s: the prepared weights are null", name());
  const std::byte* memory = align_to_cache_line(const_cast<void*>(prepared));
  if (reinterpret_cast<const PreparedHeader*>(memory)->identity != plan.identity) {
    return Status::error(
        kInvalid, "%s: these weights were not prepared by this library for this instruction set", name());
  }
  std::memcpy(frame_.registers, memory + sizeof(PreparedHeader),
              plan.prepare.instructions.count * sizeof(int64_t));
  frame_.bases[kPrepared] = address_of(memory) + prepared_header_bytes();
  prepared_bytes_ = frame_[plan.prepared_bytes];
  return {};
}

/// Says where a check of the program has failed: by its index if the caller asked, and otherwise in the
/// message.
[[gnu::cold]] Status Executor::refuse(FailedCheck check, Text place, const Status& reason) const {
  if (failed_ == nullptr) return Status::error(kInvalid, "%s: %s", frame_.text(place), reason.message());
  *failed_ = check;
  return reason;
}

/// An argument's dynamic extents are not yet known, and may be any that are not negative.
Status Executor::check_view(int tensor) const {
  const PlanTensor& wanted = planned(tensor);
  const tilewright_view& given = *view(tensor);
  const std::span<const Size> shape = frame_[wanted.shape];
  const auto extent = [&](int d) { return shape[d] < 0 || is_result(tensor) ? frame_[shape[d]] : kDynamic; };
  const char* what = frame_.text(wanted.name);
  if (!holds(wanted, given.type)) [[unlikely]] {
    return Status::error(kInvalid, "%s: %s has elements of %s, but must have %s", name(), what,
                         name_of(static_cast<ElementType>(given.type)), name_of(wanted.type));
  }
  if (given.rank != wanted.shape.count) [[unlikely]] {
    return Status::error(kInvalid, "%s: %s has rank %d, but must have rank %d", name(), what, given.rank,
                         wanted.shape.count);
  }
  if (given.rank > 0 && given.shape == nullptr)
    return Status::error(kInvalid, "%s: the shape of %s is null", name(), what);
  bool fits = true;
  for (int d = 0; d < given.rank; ++d)
    fits &= extent(d) == kDynamic ? given.shape[d] >= 0 : given.shape[d] == extent(d);
  if (fits) [[likely]]
    return {};
  int64_t extents[kMaxRank];
  for (int d = 0; d < given.rank; ++d) extents[d] = extent(d);
  return Status::error(kInvalid, "%s: %s is %s, but must be %s", name(), what,
                       ListText(given.shape, given.rank).c_str(), ListText(extents, given.rank).c_str());
}

Status Executor::load(int tensor, int64_t position, int64_t& value) const {
  const TensorRegion region(*this, tensor);
  TILEWRIGHT_TRY(check_region(name(), region));
  value = 0;
  if (position < 0 || region.empty()) return {};
  int64_t offset = 0;
  for (int d = region.rank; d-- > 0; position /= region.shape[d])
    offset += position % region.shape[d] * region.strides[d];
  if (position != 0) return {};
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(region.data) + offset * region.element_bytes,
              region.element_bytes);
  value = planned(tensor).is_truth != 0 ? (bits != 0 ? -1 : 0) : sign_extend(bits, 8 * region.element_bytes);
  return {};
}

Status Executor::evaluate(const Instruction& instruction, int64_t& value) const {
  const auto& [kind, op, bits, a, b, c] = instruction;
  if (kind == Instruction::Kind::load) return load(a, frame_[b], value);
  value = kind == Instruction::Kind::extent ? arguments_[a].shape[b] : frame_.arithmetic(instruction);
  return {};
}

Status Executor::measure(const tilewright_view* arguments, const void* const* dense) {
  arguments_ = arguments;
  if (dense != nullptr) {
    std::transform(dense, dense + tensor_count(), frame_.bases + kFirstTensor, address_of);
  } else if (arguments == nullptr && phase_->arguments.count != 0) {
    return Status::error(kInvalid, "%s: the list of arguments is null", name());
  }
  for (int tensor = 0; dense == nullptr && tensor < phase_->arguments.count; ++tensor) {
    TILEWRIGHT_TRY(check_view(tensor));
    frame_.bases[kFirstTensor + tensor] = address_of(arguments[tensor].data);
    has_copies_ |= !is_dense(arguments[tensor]);
  }
  int64_t* next =
      frame_.registers + (phase_ == &frame_.plan().run ? frame_.plan().prepare.instructions.count : 0);
  for (const Instruction& instruction : frame_[phase_->instructions])
    TILEWRIGHT_TRY(evaluate(instruction, *next++));
  for (int32_t index = 0; index < phase_->checks.count; ++index) {
    const PlanCheck& check = frame_[phase_->checks][index];
    if (const Status status = run_check(frame_, check); !status.ok()) [[unlikely]]
      return refuse({FailedCheck::List::checks, index}, check.place, status);
  }
  return {};
}

Status Executor::take_results(const tilewright_view* results) {
  results_ = results;
  for (int tensor = phase_->arguments.count; tensor < tensor_count(); ++tensor) {
    if (results == nullptr) return Status::error(kInvalid, "%s: the list of results is null", name());
    TILEWRIGHT_TRY(check_view(tensor));
    frame_.bases[kFirstTensor + tensor] = address_of(view(tensor)->data);
    has_copies_ |= !is_dense(*view(tensor));
  }
  return {};
}

// The workspace holds the plan's buffers, then dense copies of the views that are not dense, and then the
// scratch memory of one step at a time.
Status Executor::workspace_bytes(int64_t& bytes) {
  bytes = frame_[phase_->buffer_bytes];
  bool too_large = bytes >= kTooManyBytes;
  for (int tensor = 0; tensor < tensor_count() && (has_copies_ || frame_.plan().is_static == 0); ++tensor) {
    too_large |= dense_bytes(tensor) >= kTooManyBytes;
    if (is_copied(tensor)) bytes = add_bytes(bytes, in_cache_lines(dense_bytes(tensor)));
  }
  if (!too_large) bytes = add_bytes(bytes, scratch_bytes(frame_, phase_->steps));
  if (!too_large && bytes < std::min<int64_t>(kTooManyBytes, PTRDIFF_MAX / 2)) return {};
  return Status::error(StatusCode::out_of_memory,
                       "%s: with these sizes, a tensor is too large for any memory", name());
}

/// Refuses a region that shares memory with the prepared weights, or with any tensor before number `tensor`.
Status Executor::check_apart(const Region& written, int tensor) const {
  for (int other = 0; other < tensor; ++other) {
    const TensorRegion region(*this, other);
    const bool is_in_place =
        planned(other).may_be_result == tensor - phase_->arguments.count && region.data == written.data &&
        region.element_bytes == written.element_bytes &&
        std::ranges::equal(List(region.shape, region.rank), List(written.shape, written.rank)) &&
        std::ranges::equal(List(region.strides, region.rank), List(written.strides, written.rank));
    if (!is_in_place) TILEWRIGHT_TRY(check_disjoint(name(), written, region));
  }
  return check_disjoint(name(), written,
                        TensorRegion("the prepared weights", frame_.bases[kPrepared], prepared_bytes_));
}

Status Executor::check_memory() const {
  if (!has_copies_ && is_plainly_apart(frame_, *phase_, prepared_bytes_)) return {};
  for (int tensor = 0; tensor < tensor_count(); ++tensor) {
    const TensorRegion region(*this, tensor);
    TILEWRIGHT_TRY(check_region(name(), region));
    if (!is_result(tensor)) continue;
    TILEWRIGHT_TRY(check_distinct_elements(name(), region));
    TILEWRIGHT_TRY(check_apart(region, tensor));
  }
  const auto bytes =
      static_cast<int64_t>(std::min<std::uint64_t>(frame_.context.workspace_bytes, kTooManyBytes));
  return check_apart(TensorRegion("the workspace", address_of(frame_.context.workspace), bytes),
                     tensor_count());
}

/// Copies an argument into its dense copy, or a result out of it.
Status Executor::copy_tensor(int tensor) const {
  const tilewright_view& given = *view(tensor);
  const Strided strided = {given.data, List(given.shape, given.rank), List(given.strides, given.rank)};
  const Strided dense = {pointer_to(frame_.bases[kFirstTensor + tensor]), strided.shape, {}};
  int64_t identity[kMaxRank];
  for (int d = 0; d < given.rank; ++d) identity[d] = d;
  const Mover mover = frame_.mover(size_of(planned(tensor).type), is_result(tensor));
  return transpose({{&mover, 1}}, is_result(tensor) ? dense : strided, is_result(tensor) ? strided : dense,
                   List(identity, given.rank), frame_.context);
}

Status Executor::execute(const StepObserver* observer) {
  int64_t bytes = 0;
  TILEWRIGHT_TRY(workspace_bytes(bytes));
  Scratch workspace;
  if (bytes != 0) TILEWRIGHT_TRY(workspace.acquire(name(), frame_.context, bytes));
  Address next = frame_.bases[kWorkspace] = address_of(workspace.data());
  next += frame_[phase_->buffer_bytes];
  for (int tensor = 0; has_copies_ && tensor < tensor_count(); ++tensor) {
    if (!is_copied(tensor)) continue;
    frame_.bases[kFirstTensor + tensor] = next;
    next += in_cache_lines(dense_bytes(tensor));
    if (!is_result(tensor)) TILEWRIGHT_TRY(copy_tensor(tensor));
  }
  frame_.scratch = pointer_to<std::byte>(next);
  const os::RoundingToNearest rounding;  // which MLIR's operations mean
  for (int32_t index = 0;; ++index) {
    if (observer != nullptr) [[unlikely]]
      observer->reached(observer->state, index);
    if (index == phase_->steps.count) break;
    const Step& step = frame_[phase_->steps][index];
    if (const Status status = run_step(frame_, step); !status.ok()) [[unlikely]] {
      if (step.kind != Step::Kind::require) return status;
      return refuse({FailedCheck::List::steps, index}, frame_.at<RequireStep>(step.offset).place, status);
    }
  }
  for (int tensor = phase_->arguments.count; has_copies_ && tensor < tensor_count(); ++tensor) {
    if (is_copied(tensor)) TILEWRIGHT_TRY(copy_tensor(tensor));
  }
  return {};
}

Status Executor::prepared_bytes(int64_t& bytes) const {
  bytes = workspace_for(prepared_header_bytes() + frame_[frame_.plan().prepared_bytes]);
  if (bytes < std::min<int64_t>(kTooManyBytes, PTRDIFF_MAX / 2)) return {};
  return Status::error(StatusCode::out_of_memory, "%s: the prepared weights are too large for any memory",
                       name());
}

Status Executor::prepare(void* memory, std::size_t bytes) {
  int64_t needed = 0;
  TILEWRIGHT_TRY(prepared_bytes(needed));
  if (memory == nullptr || bytes < static_cast<std::uint64_t>(needed)) {
    return Status::error(kInvalid, "%s: the prepared weights need %" PRId64 " bytes, but have %zu", name(),
                         needed, memory == nullptr ? 0 : bytes);
  }
  TILEWRIGHT_TRY(check_memory());
  const TensorRegion region("the prepared weights", address_of(memory), needed);
  TILEWRIGHT_TRY(check_apart(region, tensor_count()));
  const auto given =
      static_cast<int64_t>(std::min<std::uint64_t>(frame_.context.workspace_bytes, kTooManyBytes));
  TILEWRIGHT_TRY(check_disjoint(name(), region,
                                TensorRegion("the workspace", address_of(frame_.context.workspace), given)));
  std::byte* header = align_to_cache_line(memory);
  frame_.bases[kPrepared] = address_of(header) + prepared_header_bytes();
  TILEWRIGHT_TRY(execute());
  reinterpret_cast<PreparedHeader*>(header)->identity = frame_.plan().identity;
  std::memcpy(header + sizeof(PreparedHeader), frame_.registers,
              phase_->instructions.count * sizeof(int64_t));
  return {};
}

}  // namespace tilewright::detail
