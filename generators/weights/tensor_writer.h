// Writes an entry of a packed file, a piece at a time. So memory does not grow with the tensor.
#pragma once

#include <iosfwd>

#include "weights/entry.h"
#include "weights/value_error.h"

namespace tilewright::gen::packing {

/// Writes the bytes that docs/weights.md describes. Throws InputError.
ValueError write_entry(Model& model, const Entry& entry, std::ostream& stream);

}  // namespace tilewright::gen::packing
