// An object of its own, so that an app with no block-quantized matrix links nothing for them.
#include "c_api/blocks.h"
#include "weights/file.h"

using tilewright::c_api::to_c;
namespace detail = tilewright::detail;

bool tilewright_weights_block_layout(const tilewright_weights* weights, const char* name,
                                     tilewright_block_layout* layout) {
  if (weights == nullptr || name == nullptr) return false;
  const std::optional<tilewright::BlockLayout> found = weights->weights.block_layout(name);
  if (found && layout != nullptr) *layout = to_c(*found);
  return found.has_value();
}

tilewright_status tilewright_weights_block_rhs(const tilewright_weights* weights,
                                               const tilewright_block_kernels* const* kernels,
                                               const char* name, tilewright_block_rhs* rhs) {
  if (const tilewright::Status status = detail::require_all(weights, name, rhs); !status.ok())
    return to_c(status);
  const auto found = detail::find_stored_blocks(weights->weights.file(), name);
  if (!found.ok()) return to_c(found.status());
  const tilewright_block_layout layout = to_c(found->layout);
  const tilewright_status viewed = tilewright_view_blocks(
      kernels, &layout, found->data, *tilewright::packed_block_bytes(found->layout), rhs);
  if (viewed.code == TILEWRIGHT_OK) return viewed;
  const auto code = static_cast<tilewright::StatusCode>(viewed.code);
  return to_c(detail::about(name, tilewright::Status::error(code, "%s", viewed.message)));
}
