// Walks an elementwise operation: pieces for the threads, blocks in a piece, tiles in a block, and the kernel
// on each tile. An operand is copied into a padded buffer at the level that its rule names, if any.
#include <algorithm>

#include "contract/matmul_rule.h"
#include "plan/frame.h"
#include "plan/map_kernel.h"
#include "plan/stretches.h"

namespace tilewright::detail {
namespace {

constexpr int kTileLevel = static_cast<int>(PackLevel::tile);
constexpr int kBlockLevel = static_cast<int>(PackLevel::block);
constexpr int kWholeLevel = static_cast<int>(PackLevel::whole);

struct Box {
  int64_t first[kMaxRank];
  int64_t size[kMaxRank];
};

/// An operand in its current memory. `data` is where index 0 is, or would be.
struct Cursor {
  Address data;
  int64_t strides[kMaxRank];
};

class MapWalk {
 public:
  MapWalk(const Frame& frame, const MapStep& step)
      : frame_(frame), step_(step), operands_(frame[step.operands]), rank_(step.extents.count) {
    frame.evaluate(step.extents, all_.size);
    for (int d = 0; d < rank_; ++d) elements_ = times_bytes(elements_, all_.size[d]);
    if (elements_ == 0) return;
    for (int d = 0; d < rank_; ++d) {
      const int64_t tile = frame[step.tile][d];
      const int64_t block = frame[step.block][d];
      unit_[kTileLevel][d] = tile == 0 ? all_.size[d] : tile;
      unit_[kWholeLevel][d] = round_up(all_.size[d], unit_[kTileLevel][d]);
      unit_[kBlockLevel][d] = block == 0 ? unit_[kWholeLevel][d] : std::min(block, unit_[kWholeLevel][d]);
    }
    choose_pieces();
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      int64_t& used = operands_[i].level == kWholeLevel ? shared_bytes_ : worker_bytes_;
      offsets_[i] = used;
      if (operands_[i].level != 0) used = add_bytes(used, in_cache_lines(buffer_bytes(operands_[i])));
    }
  }

  int64_t scratch_bytes() const { return add_bytes(shared_bytes_, times_bytes(workers_, worker_bytes_)); }

  void run(Kernel kernel) {
    if (elements_ == 0) return;
    kernel_ = kernel;
    Cursor cursors[kMaxMapOperands];
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      cursors[i].data = frame_[operands_[i].view.place];
      frame_.evaluate(operands_[i].view.strides, cursors[i].strides);
    }
    const Address scratch = address_of(frame_.scratch);
    with_copies(kWholeLevel, all_, cursors, scratch, [&](const Cursor* copied) {
      run_in_stretches(frame_.context, workers_, ceil_div(all_.size[split_], piece_),
                       [&](int worker, int64_t piece) {
                         Box box = all_;
                         box.first[split_] = piece * piece_;
                         box.size[split_] = std::min(piece_, all_.size[split_] - box.first[split_]);
                         visit(kBlockLevel, box, copied, scratch + shared_bytes_ + worker * worker_bytes_);
                       });
    });
  }

 private:
  /// Threads split the outermost loop that has a part for each, or else the loop with the most parts.
  void choose_pieces() {
    const int64_t useful = times_bytes(elements_, frame_[step_.depth]) / step_.thread_grain;
    workers_ = useful > 1 ? static_cast<int>(std::min<int64_t>(useful, thread_limit(frame_.context))) : 1;
    piece_ = all_.size[0];
    if (workers_ == 1) return;
    int64_t most_parts = 0;
    for (int d = 0; d < rank_ && most_parts < workers_; ++d) {
      int64_t part = d == rank_ - 1 ? kCacheLine : 1;
      if (frame_[step_.tile][d] != 0) part = unit_[frame_[step_.block][d] != 0 ? kBlockLevel : kTileLevel][d];
      const int64_t parts =
          frame_[step_.tile][d] == 0 && step_.runs_full_tiles != 0 ? 1 : ceil_div(all_.size[d], part);
      if (parts <= most_parts) continue;
      most_parts = parts;
      split_ = d;
      piece_ = parts == 1 ? all_.size[d] : ceil_div(parts, useful) * part;
    }
  }

  static bool varies(const MapStep::Operand& operand, int d) { return (operand.indexed >> d & 1) != 0; }

  int64_t buffer_bytes(const MapStep::Operand& operand) const {
    int64_t bytes = operand.view.element_bytes;
    for (int d = 0; d < rank_; ++d)
      bytes = times_bytes(bytes, varies(operand, d) ? unit_[operand.level][d] : 1);
    return bytes;
  }

  Address address_in(const Cursor& cursor, const MapStep::Operand& operand, const int64_t* index) const {
    Address offset = 0;
    for (int d = 0; d < rank_; ++d) offset += static_cast<Address>(index[d]) * cursor.strides[d];
    return cursor.data + offset * operand.view.element_bytes;
  }

  const Mover& mover(const MapStep::Operand& operand) const {
    return *select_mover(*frame_.move_table(operand.view.element_bytes), frame_.link.isas);
  }

  void copy_box(const MapStep::Operand& operand, const Box& box, const Cursor& from, const Cursor& to) const {
    Dim dims[kMaxRank];
    for (int d = 0; d < rank_; ++d)
      dims[d] = {varies(operand, d) ? box.size[d] : 1, from.strides[d], to.strides[d]};
    copy(mover(operand), pointer_to(address_in(from, operand, box.first)),
         pointer_to(address_in(to, operand, box.first)), dims, rank_);
  }

  /// Calls `inner` with the operands of `level` in their buffers.
  template <class Inner>
  void with_copies(int level, const Box& box, const Cursor* cursors, Address scratch,
                   const Inner& inner) const {
    if (std::ranges::count(operands_, level, &MapStep::Operand::level) == 0) return inner(cursors);
    Cursor copied[kMaxMapOperands];
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const MapStep::Operand& operand = operands_[i];
      copied[i] = cursors[i];
      if (operand.level != level) continue;
      Dim buffer = {1, 0, 1};
      for (int d = rank_; d-- > 0;) {
        copied[i].strides[d] = varies(operand, d) ? buffer.extent : 0;
        if (varies(operand, d)) buffer.extent *= unit_[level][d];
      }
      copied[i].data = 0;
      copied[i].data = scratch + offsets_[i] - address_in(copied[i], operand, box.first);
      if (i == 0) continue;
      if (!std::equal(box.size, box.size + rank_, unit_[level])) {
        fill(mover(operand), 0, pointer_to(scratch + offsets_[i]), &buffer, 1);
      }
      copy_box(operand, box, cursors[i], copied[i]);
    }
    inner(copied);
    if (operands_[0].level == level) copy_box(operands_[0], box, copied[0], cursors[0]);
  }

  /// Calls visit(part) for each part of `box` that has at most `unit` indices along the first `loops`.
  template <class Visit>
  static void for_each_part(const Box& box, const int64_t* unit, int loops, const Visit& visit) {
    Box part = box;
    for (int d = 0; d >= 0;) {
      for (int e = 0; e < loops; ++e)
        part.size[e] = std::min(unit[e], box.first[e] + box.size[e] - part.first[e]);
      visit(part);
      for (d = loops - 1; d >= 0 && (part.first[d] += unit[d]) >= box.first[d] + box.size[d]; --d) {
        part.first[d] = box.first[d];
      }
    }
  }

  void visit(int level, const Box& box, const Cursor* cursors, Address scratch) const {
    if (level == 0) return run_tile(box, cursors);
    for_each_part(box, unit_[level], rank_, [&](const Box& part) {
      with_copies(level, part, cursors, scratch,
                  [&](const Cursor* copied) { visit(level - 1, part, copied, scratch); });
    });
  }

  void run_tile(Box box, const Cursor* cursors) const {
    if (step_.runs_full_tiles != 0) std::copy_n(unit_[kTileLevel], rank_, box.size);
    MapArguments arguments;
    frame_.evaluate(step_.scalars, arguments.scalars);
    int64_t ones[kMaxRank];
    std::fill_n(ones, rank_, 1);
    for_each_part(box, ones, rank_ - 2, [&](const Box& plane) {
      MapRows rows[kMaxMapOperands];
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        rows[i] = {address_in(cursors[i], operands_[i], plane.first), cursors[i].strides[rank_ - 2],
                   cursors[i].strides[rank_ - 1], operands_[i].view.element_bytes};
      }
      std::reverse_copy(plane.first, plane.first + rank_, arguments.first);
      call_map_kernel(kernel_, arguments, rows, static_cast<int>(operands_.size()), plane.size[rank_ - 2],
                      plane.size[rank_ - 1]);
    });
  }

  const Frame& frame_;
  const MapStep& step_;
  std::span<const MapStep::Operand> operands_;
  int rank_;
  Box all_ = {};
  int64_t elements_ = 1;
  int64_t unit_[kWholeLevel + 1][kMaxRank] = {};  // by level
  int workers_ = 1;
  int split_ = 0;
  int64_t piece_ = 1;
  int64_t offsets_[kMaxMapOperands] = {};  // in the shared scratch, or in a worker's
  int64_t shared_bytes_ = 0;
  int64_t worker_bytes_ = 0;
  Kernel kernel_ = nullptr;
};

}  // namespace

int64_t scratch_bytes(const Frame& frame, const MapStep& step) {
  const bool copies = std::ranges::any_of(frame[step.operands], &MapStep::Operand::level);
  return copies ? MapWalk(frame, step).scratch_bytes() : 0;
}

void run_map(Frame& frame, const MapStep& step) {
  Kernel kernel = nullptr;
  frame.get_kernels(step.group, &kernel);
  MapWalk(frame, step).run(kernel);
}

}  // namespace tilewright::detail
