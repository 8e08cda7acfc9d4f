// `tilewright pack --join`: makes one entry of several, in every layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weights/entry.h"

namespace tilewright::gen::packing {

/// Each string stands for one or more whole words of a tensor's name, where dots separate the words.
struct Join {
  std::string joined;
  std::vector<std::string> parts;

  /// As parse_join reads it.
  std::string text() const;
};

/// Reads NEW=A,B,C. Nothing unless there are at least two parts, and they differ.
std::optional<Join> parse_join(const std::string& text);

/// Joins the entries whose names differ only as the join's parts do. Those that cannot be joined stay as they
/// are, with a warning. Throws InputError if the join fits no names.
void apply_join(const Model& model, const Join& join, std::map<std::string, Entry>& entries);

}  // namespace tilewright::gen::packing
