#include "support/scratch.h"

#include <atomic>
#include <cinttypes>
#include <cstdint>
#include <cstdlib>

namespace tilewright::detail {

/// The head of an allocation; the usable bytes follow it.
struct OwnedBuffer {
  int64_t bytes;
};

namespace {

/// A larger buffer belongs to a schedule that packs whole operands, and is not worth holding on to.
constexpr int64_t kMostBytesKept = int64_t{256} << 20;

// Slots are emptied and filled atomically, with no lock that a fork could leave held.
std::atomic<OwnedBuffer*> kept[8];

OwnedBuffer* take(int64_t bytes) {
  for (auto& slot : kept) {
    OwnedBuffer* buffer = slot.load(std::memory_order_relaxed) ? slot.exchange(nullptr) : nullptr;
    if (buffer == nullptr) continue;
    if (buffer->bytes >= bytes) return buffer;
    std::free(buffer);
    break;
  }
  if (bytes > PTRDIFF_MAX / 2) return nullptr;
  auto* buffer = static_cast<OwnedBuffer*>(std::malloc(sizeof(OwnedBuffer) + workspace_for(bytes)));
  if (buffer != nullptr) buffer->bytes = bytes;
  return buffer;
}

void give_back(OwnedBuffer* buffer) {
  if (buffer->bytes <= kMostBytesKept) {
    for (auto& slot : kept) {
      OwnedBuffer* empty = nullptr;
      if (slot.compare_exchange_strong(empty, buffer)) return;
    }
  }
  std::free(buffer);
}

}  // namespace

[[gnu::destructor]] void release_kept_scratch() {
  for (auto& slot : kept) std::free(slot.exchange(nullptr));
}

Scratch::~Scratch() {
  if (owned_ != nullptr) give_back(owned_);
}

Status Scratch::acquire(const char* operation, const Context& context, int64_t bytes) {
  if (bytes == 0) return {};
  if (context.workspace != nullptr) {
    if (context.workspace_bytes < static_cast<std::uint64_t>(workspace_for(bytes))) {
      return Status::error(StatusCode::workspace_too_small,
                           "%s: the workspace has %zu bytes but %" PRId64 " are needed", operation,
                           context.workspace_bytes, workspace_for(bytes));
    }
    data_ = align_to_cache_line(context.workspace);
    return {};
  }
  owned_ = take(bytes);
  if (owned_ == nullptr) {
    return Status::error(StatusCode::out_of_memory, "%s: cannot allocate a workspace of %" PRId64 " bytes",
                         operation, bytes);
  }
  data_ = align_to_cache_line(owned_ + 1);
  return {};
}

}  // namespace tilewright::detail
