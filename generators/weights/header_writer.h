// Writes the header of a packed weights file. docs/weights.md has the format.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/status.h"

namespace tilewright::gen {

struct HeaderTensor {
  std::string_view name;
  std::string_view dtype;
  std::vector<std::int64_t> shape;
  std::int64_t bytes;
};

/// All that comes before the tensors, which then start on a cache line and follow in this order with no gaps.
/// The format's version is added to the metadata. A message gives only the cause, and callers name the file.
tilewright::Result<std::string> weights_file_header(std::map<std::string, std::string> metadata,
                                                    const std::vector<HeaderTensor>& tensors);

}  // namespace tilewright::gen
