// The checks that the compiler could not decide. Each refusal starts with the place in the program.
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "contract/shape_rules.h"
#include "plan/frame.h"

namespace tilewright::detail {
namespace {

[[gnu::cold]] Status refuse_at(const char* place, const char* message, List sizes) {
  char text[Status::kMessageBytes];
  std::size_t used = 0;
  for (const int64_t size : sizes) {
    const char* hole = std::strstr(message, "{}");
    if (hole == nullptr || used >= sizeof text) break;
    used += std::snprintf(text + used, sizeof text - used, "%.*s%" PRId64, static_cast<int>(hole - message),
                          message, size);
    message = hole + 2;
  }
  return Status::error(StatusCode::invalid_argument, "%s: %.*s%s", place,
                       static_cast<int>(std::min(used, sizeof text - 1)), text, message);
}

Status check_layout(const Frame& frame, const PlanCheck& check, List sizes) {
  if (check.kind == PlanCheck::Kind::pad) {
    const std::size_t rank = sizes.size() / 4;
    return check_pad_shapes(sizes.first(rank), sizes.subspan(rank, rank), sizes.subspan(2 * rank, rank),
                            sizes.last(rank));
  }
  const List plain = sizes.first(check.permutation.count);
  const TilingLists tiling = {frame[check.positions], sizes.subspan(plain.size(), check.positions.count),
                              frame[check.permutation]};
  const List packed = sizes.subspan(plain.size() + tiling.tiles.size());
  if (check.kind == PlanCheck::Kind::unpack) return check_unpack_shapes(plain, tiling, packed);
  return check_pack_shapes(plain, tiling, packed, check.has_padding != 0);
}

}  // namespace

Status run_check(const Frame& frame, const PlanCheck& check) {
  const bool is_layout = check.kind >= PlanCheck::Kind::pad;
  if (!is_layout && frame[check.condition] != 0) return {};
  int64_t values[4 * kMaxRank];
  const List sizes = frame.evaluate(check.sizes, values);
  if (!is_layout) return refuse_at(frame.text(check.place), frame.text(check.message), sizes);
  const Status status = check_layout(frame, check, sizes);
  return status.ok() ? status : refuse_at(frame.text(check.place), status.message(), {});
}

Status run_require(const Frame& frame, const RequireStep& step) {
  const int64_t count = frame[step.count];
  if (count == 0 || std::memchr(pointer_to(frame[step.truths]), 0, count) == nullptr) return {};
  return refuse_at(frame.text(step.place), frame.text(step.message), {});
}

}  // namespace tilewright::detail
