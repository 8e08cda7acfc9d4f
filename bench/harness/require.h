// Ends a run when a call of tilewright fails.
#pragma once

#include <stdexcept>

#include "tilewright/status.h"

namespace tilewright::bench {

inline void require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

}  // namespace tilewright::bench
