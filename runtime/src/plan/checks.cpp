// The checks that the compiler could not decide. A refusal gives the reason, and the executor adds the place.
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "contract/shape_rules.h"
#include "plan/frame.h"

namespace tilewright::detail {
namespace {

[[gnu::cold]] Status refuse_with(const char* message, List sizes) {
  char text[Status::kMessageBytes];
  std::size_t used = 0;
  for (const int64_t size : sizes) {
    const char* hole = std::strstr(message, "{}");
    if (hole == nullptr || used >= sizeof text) break;
    used += std::snprintf(text + used, sizeof text - used, "%.*s%" PRId64, static_cast<int>(hole - message),
                          message, size);
    message = hole + 2;
  }
  return Status::error(StatusCode::invalid_argument, "%.*s%s",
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
  if (!is_layout) return refuse_with(frame.text(check.message), sizes);
  return check_layout(frame, check, sizes);
}

Status run_require(const Frame& frame, const RequireStep& step) {
  const int64_t count = frame[step.count];
  if (count == 0 || std::memchr(pointer_to(frame[step.truths]), 0, count) == nullptr) return {};
  return refuse_with(frame.text(step.message), {});
}

}  // namespace tilewright::detail
