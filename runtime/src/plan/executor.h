// One call of a compiled program. Each entry point takes as many of these calls as it needs, in this order.
// All but execute() write nothing outside this object.
#pragma once

#include "contract/program_calls.h"
#include "plan/frame.h"
#include "support/region.h"

namespace tilewright::detail {

/// Whether dense tensors pass check_memory, as far as the two ends of each show. That is the common case.
inline bool is_plainly_apart(const Frame& frame, const Phase& phase, int64_t prepared_bytes) {
  constexpr int kMostTensors = 16;
  if (phase.arguments.count + phase.results.count > kMostTensors) return false;
  Address first[kMostTensors + 1];
  Address end[kMostTensors + 1];
  first[0] = frame.bases[kPrepared];
  end[0] = first[0] + prepared_bytes;
  int count = 1;
  bool is_apart = true;
  const auto take = [&](const PlanTensor& tensor) {
    first[count] = frame.bases[kFirstTensor + count - 1];
    end[count] = first[count] + frame[tensor.bytes];
    is_apart &= first[count] != 0 && (first[count] & (tensor.element_bytes - 1)) == 0 &&
                frame[tensor.bytes] < PTRDIFF_MAX / 16;
  };
  const auto test = [&](Address from, Address to) {
    for (int i = 0; i < count; ++i) is_apart &= to <= first[i] || end[i] <= from;
  };
  for (const PlanTensor& argument : frame[phase.arguments]) {
    take(argument);
    ++count;
  }
  for (const PlanTensor& result : frame[phase.results]) {
    take(result);
    test(first[count], end[count]);
    ++count;
  }
  const Address workspace = address_of(frame.context.workspace);
  if (workspace != 0) test(workspace, workspace + frame.context.workspace_bytes);
  return is_apart;
}

class Executor {
 public:
  /// If there is a `failed`, it learns which check refuses the call.
  explicit Executor(FailedCheck* failed = nullptr) : failed_(failed) {}  // NOLINT(*-member-init): see Frame

  /// Finds the plan for this CPU, and takes one of its phases.
  Status open(Program program, Phase Plan::* phase, const Context& context);
  /// For the run phase. Takes the prepared weights, or the constants of a program that has a weights file.
  Status use_prepared(const void* prepared);
  /// Computes every size and makes every size check. With `dense` in place of views, the shapes are static
  /// and it holds the address of each argument and result.
  Status measure(const tilewright_view* arguments, const void* const* dense = nullptr);
  Status take_results(const tilewright_view* results);
  /// From a cache line boundary. Refuses a size that no memory could hold.
  Status workspace_bytes(int64_t& bytes);
  /// Refuses data that is null, misaligned, or shared with something that is written.
  Status check_memory() const;
  Status execute(const StepObserver* observer = nullptr);

  /// These two are for the prepare phase, and the second takes the place of check_memory and execute.
  Status prepared_bytes(int64_t& bytes) const;
  Status prepare(void* memory, std::size_t bytes);

  Frame& frame() { return frame_; }
  const Phase& phase() const { return *phase_; }
  const char* name() const { return frame_.text(frame_.plan().function); }

 private:
  class TensorRegion;

  int tensor_count() const { return phase_->arguments.count + phase_->results.count; }
  bool is_result(int tensor) const { return tensor >= phase_->arguments.count; }
  const PlanTensor& planned(int tensor) const;
  /// Null if the caller gave none, which means that it is dense.
  const tilewright_view* view(int tensor) const;
  int64_t dense_bytes(int tensor) const { return frame_[planned(tensor).bytes]; }
  bool is_copied(int tensor) const;
  int64_t prepared_header_bytes() const;

  Status use_weights_file(const void* constants);
  Status refuse(FailedCheck check, Text place, const Status& reason) const;
  Status check_view(int tensor) const;
  Status evaluate(const Instruction& instruction, int64_t& value) const;
  Status load(int tensor, int64_t position, int64_t& value) const;

  Status check_apart(const Region& written, int tensor) const;
  Status copy_tensor(int tensor) const;

  Frame frame_;
  FailedCheck* failed_;
  const Phase* phase_ = nullptr;
  const tilewright_view* arguments_ = nullptr;
  const tilewright_view* results_ = nullptr;
  int64_t prepared_bytes_ = 0;
  bool has_copies_ = false;
};

}  // namespace tilewright::detail
