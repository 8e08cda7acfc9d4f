#include "layout/staging.h"

#include <algorithm>
#include <cstring>

#include "layout/blocks.h"
#include "layout/walk.h"
#include "os/store_fence.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// All that a thread's blocks hold. They lie on its stack.
constexpr int64_t kStageBytes = 32 << 10;

/// The first band of a piece is not fetched ahead, so a thread gets only a few.
constexpr int64_t kPiecesPerThread = 4;

/// A shorter stretch is mostly partial lines, which cannot stream.
constexpr int64_t kLeastStreamedBytes = 4 * kCacheLine;

/// Goes through some Stretches once, a few bytes at a time.
class Cursor {
 public:
  explicit Cursor(const Stretches& stretches)
      : stretches_(stretches), in_tensor_(stretches.start), left_(stretches.bytes()) {
    std::fill_n(index_, stretches.rank, 0);
  }

  /// What is left of the present stretch, which is 0 after the last.
  int64_t left() const { return left_; }
  Address in_tensor() const { return in_tensor_; }
  int64_t in_buffer() const { return in_buffer_; }

  void skip(int64_t bytes) {
    in_tensor_ += bytes;
    in_buffer_ += bytes;
    left_ -= bytes;
    if (left_ == 0) next_stretch();
  }

 private:
  void next_stretch() {
    for (int d = 1; d < stretches_.rank; ++d) {
      const Dim& dim = stretches_.dims[d];
      const int64_t steps = ++index_[d] < dim.extent ? 1 : 1 - dim.extent;
      in_tensor_ += steps * dim.from * stretches_.element_bytes;
      in_buffer_ += steps * dim.to * stretches_.element_bytes;
      if (steps == 1) {
        left_ = stretches_.bytes();
        in_tensor_ -= left_;
        in_buffer_ -= left_;
        return;
      }
      index_[d] = 0;
    }
  }

  const Stretches& stretches_;
  Address in_tensor_;
  int64_t in_buffer_ = 0;
  int64_t left_;
  int64_t index_[kMaxRank + 1];
};

Address line_above(Address address) { return (address + kCacheLine - 1) & -kCacheLine; }

class Staging {
 public:
  Staging(const Mover& mover, const Mover* converter, const Relayout& whole, const WalkRule& rule)
      : mover_(mover),
        converter_(converter),
        streams_(rule.streams),
        source_bytes_(converter != nullptr ? converter->source_bytes : mover.element_bytes),
        read_per_line_(static_cast<int>(kCacheLine) * source_bytes_ / mover.element_bytes),
        buffer_bytes_(converter != nullptr && streams_ ? kStageBytes / 2 : kStageBytes),
        blocks_(whole, rule, source_bytes_, mover.element_bytes, buffer_bytes_) {}

  int64_t bands() const { return blocks_.bands(); }

  bool has_long_stretches() const {
    Relayout block;
    Stretches written;
    blocks_.get_block({}, block);
    blocks_.find_stretches(block, Side::to, written);
    return written.bytes() >= kLeastStreamedBytes;
  }

  [[gnu::noinline]] void run(int64_t first, int64_t last) const {
    alignas(kCacheLine) std::byte buffers[Blocks::room_for(kStageBytes)];
    const Address made = address_of(buffers);
    const Address converted = streams_ ? made + Blocks::room_for(buffer_bytes_) : made;
    for (int64_t band = first; band < last; ++band) {
      Stretches next_source;
      find_source(std::min(band + 1, last - 1), next_source);
      Cursor ahead(next_source);
      Corner corner;
      blocks_.find_band(band, corner);
      do {
        Relayout block;
        const Overlap overlap = blocks_.get_block(corner, block);
        if (!block.packs && block.has_no_plain_elements()) continue;
        if (converter_ != nullptr && !block.has_no_plain_elements()) convert(block, converted);
        Stretches written;
        if (streams_) blocks_.move_to_buffer(block, Side::to, made, written);
        move_boxes(mover_, block, nullptr);
        if (streams_) stream(made, written, overlap, ahead);
      } while (blocks_.advance(corner));
    }
    if (streams_) os::fence_streaming_stores();
  }

 private:
  void find_source(int64_t number, Stretches& read) const {
    Corner corner;
    Relayout band;
    blocks_.find_band(number, corner);
    blocks_.get_band(corner, band);
    blocks_.find_stretches(band, Side::from, read);
    if (band.has_no_plain_elements()) read.dims[0].extent = 0;
  }

  void convert(Relayout& block, Address buffer) const {
    Stretches read;
    blocks_.move_to_buffer(block, Side::from, buffer, read);
    copy(*converter_, pointer_to(read.start), pointer_to(buffer), read.dims, read.rank);
  }

  /// Only a whole line can stream, so the bytes before the first and after the last are stored as usual.
  void stream(Address buffer, const Stretches& written, const Overlap& overlap, Cursor& ahead) const {
    for (Cursor at(written); at.left() > 0; at.skip(at.left())) {
      const Address start = at.in_tensor();
      const Address to_buffer = buffer + at.in_buffer() - start;
      const Address end = std::min(line_above(start + overlap.own_bytes), start + at.left());
      const Address first_line = std::min(line_above(start), end);
      const Address lines_end = std::max(end & -kCacheLine, first_line);
      if (first_line != start && !overlap.leaves_first_line)
        std::memcpy(pointer_to(start), pointer_to(start + to_buffer), first_line - start);
      stream_lines(first_line + to_buffer, first_line, lines_end, ahead);
      if (lines_end != end)
        std::memcpy(pointer_to(lines_end), pointer_to(lines_end + to_buffer), end - lines_end);
    }
  }

  /// Memory would have no reads to serve meanwhile, so each line asks for as much of the next band.
  void stream_lines(Address from, Address to, Address end, Cursor& ahead) const {
    while (to != end) {
      auto lines = static_cast<int32_t>((end - to) / kCacheLine);
      StreamArguments arguments = {from, to, from, 0, lines};
      if (const int64_t left = ahead.left(); left > 0) {
        if (left < int64_t{lines} * read_per_line_)
          lines = static_cast<int32_t>(ceil_div(left, read_per_line_));
        arguments = {from, to, ahead.in_tensor(), read_per_line_, lines};
        ahead.skip(std::min(left, int64_t{lines} * read_per_line_));
      }
      mover_.stream(&arguments);
      from += lines * kCacheLine;
      to += lines * kCacheLine;
    }
  }

  const Mover& mover_;
  const Mover* converter_;
  bool streams_;
  int source_bytes_;
  int read_per_line_;  // the bytes of the source that make one line of the result
  int64_t buffer_bytes_;
  Blocks blocks_;
};

/// False, with nothing done, if the rule streams but the result lies in pieces too short for that.
bool run_staged(const Mover& mover, const Mover* converter, const Relayout& relayout, const WalkRule& rule,
                int64_t bytes, const Context& context) {
  const Staging staging(mover, converter, relayout, rule);
  if (rule.streams && !staging.has_long_stretches()) return false;
  const int64_t useful = std::clamp<int64_t>(bytes / rule.thread_bytes, 1, staging.bands());
  const int64_t workers = useful > 1 ? std::min<int64_t>(useful, thread_limit(context)) : 1;
  const int64_t each = ceil_div(staging.bands(), workers > 1 ? workers * kPiecesPerThread : 1);
  run_pieces(context, static_cast<int>(workers), ceil_div(staging.bands(), each), [&](int, int64_t piece) {
    staging.run(piece * each, std::min((piece + 1) * each, staging.bands()));
  });
  return true;
}

}  // namespace

void run_relayout(const Mover& mover, const Mover* converter, const Relayout& relayout,
                  const Context& context) {
  const int64_t bytes = relayout.written_elements() * mover.element_bytes;
  const WalkRule& rule = select_walk(mover, bytes, mover.stream != nullptr);
  if (rule.streams) {
    if (converter == nullptr && stream_boxes(mover, relayout, rule, context)) return;
    const bool may_stage = rule.stages || converter != nullptr;
    if (may_stage && run_staged(mover, converter, relayout, rule, bytes, context)) return;
  }
  if (converter == nullptr) return move_boxes(mover, relayout, &context);
  run_staged(mover, converter, relayout, select_walk(mover, bytes, false), bytes, context);
}

}  // namespace tilewright::detail
