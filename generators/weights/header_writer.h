// Writes the header of a packed weights file. docs/weights.md has the format.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/block_rhs.h"
#include "tilewright/packed_rhs.h"

namespace tilewright::gen {

struct HeaderTensor {
  std::string_view name;
  std::string_view dtype;
  std::vector<std::int64_t> shape;
  std::int64_t bytes;
  // At most one of these is set.
  std::optional<PackedLayout> packed = {};
  std::optional<BlockLayout> blocks = {};
};

/// All that comes before the tensors, which then start on a cache line and follow in this order with no gaps.
/// The layouts and the format's version are added to the metadata. A message gives only the cause, and
/// callers name the file.
tilewright::Result<std::string> weights_file_header(std::map<std::string, std::string> metadata,
                                                    const std::vector<HeaderTensor>& tensors);

}  // namespace tilewright::gen
