// The state of one call that its steps read: the plan, the sizes and the addresses.
#pragma once

#include <span>

#include "contract/cpu_family.h"
#include "contract/link.h"
#include "layout/move.h"
#include "tilewright/context.h"
#include "tilewright/program.h"

namespace tilewright::detail {

/// Its arrays are left uninitialized, since a call uses only their start.
struct Frame {  // NOLINT(*-member-init)
  /// Asks a library for its plan. False if it has none for this version and this CPU.
  bool open(tilewright_program library, const Context& given) {
    program = library;
    context = given;
    link.isas = usable_isas();
    link.cpu = static_cast<int32_t>(cpu_family());

    program(&link);
    if (link.plan == 0) return false;
    constants = (*this)[plan().constants].data();
    bases[kNowhere] = bases[kPrepared] = bases[kWorkspace] = 0;
    bases[kConstants] = link.constants;
    return true;
  }

  template <class T>
  const T& at(int32_t offset) const {
    return *pointer_to<const T>(link.plan + offset);
  }
  template <class T>
  std::span<const T> operator[](Array<T> array) const {
    return {&at<T>(array.offset), static_cast<std::size_t>(array.count)};
  }
  const char* text(Text characters) const { return &at<char>(characters.offset); }
  const Plan& plan() const { return at<Plan>(0); }

  int64_t operator[](Size size) const { return size < 0 ? constants[~size] : registers[size]; }
  Address operator[](Place place) const { return bases[place.base] + (*this)[place.offset]; }

  /// Writes the values of `sizes` to `values`, and returns that much of it.
  List evaluate(Array<Size> sizes, int64_t* values) const {
    for (int i = 0; i < sizes.count; ++i) values[i] = (*this)[(*this)[sizes][i]];
    return {values, static_cast<std::size_t>(sizes.count)};
  }

  /// The value of an instruction that reads no argument.
  int64_t arithmetic(const Instruction& instruction) const {
    const auto& [kind, op, bits, a, b, c] = instruction;
    const Frame& sizes = *this;
    switch (kind) {
      case Instruction::Kind::select: return sizes[sizes[a] != 0 ? b : c];
      case Instruction::Kind::add_bytes: return add_bytes(sizes[a], sizes[b]);
      case Instruction::Kind::times_bytes: return times_bytes(sizes[a], sizes[b]);
      default: return detail::evaluate(op, bits, sizes[a], sizes[b]);
    }
  }

  void get_kernels(int32_t group, Kernel* kernels) {
    link.group = group;
    link.kernels = address_of(kernels);
    program(&link);
  }

  /// Null if the library does not name it.
  const MoveTable* move_table(int element_bytes) const {
    return pointer_to<const MoveTable>(link.parts[kMove1 + __builtin_ctz(element_bytes)]);
  }

  /// What a later step reads is not streamed, so that it stays in the cache.
  Mover mover(int element_bytes, bool may_stream) const {
    Mover chosen = *select_mover(*move_table(element_bytes), link.isas);
    if (!may_stream) chosen.stream = nullptr;
    return chosen;
  }

  tilewright_program program;
  Link link;
  Context context;
  const int64_t* constants;
  std::byte* scratch;  // for the current step alone
  int64_t registers[kMaxRegisters];
  Address bases[kFirstTensor + kMaxPlanTensors];
};

/// The kernel that does the whole of a step in this call, or null.
const KernelStep* whole_kernel(const Frame& frame, const Step& step);
/// The most that any one of the steps needs for itself. It leaves the frame as it was.
int64_t scratch_bytes(Frame& frame, Array<Step> steps);
Status run_step(Frame& frame, const Step& step);

int64_t scratch_bytes(const Frame& frame, const MapStep& step);
void run_map(Frame& frame, const MapStep& step);

int64_t scratch_bytes(Frame& frame, const LoopStep& loop);
Status run_loop(Frame& frame, const LoopStep& loop);

/// What tilewright_part_matmul and tilewright_part_block_matmul each give the address of.
struct MatmulPart {
  int64_t (*scratch_bytes)(const Frame& frame, const MatmulStep& step);
  void (*run)(Frame& frame, const MatmulStep& step);
};

/// Evaluates a check whose sizes are in the registers.
Status run_check(const Frame& frame, const PlanCheck& check);
Status run_require(const Frame& frame, const RequireStep& step);

}  // namespace tilewright::detail
