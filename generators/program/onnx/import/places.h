// The locations of a model: its graph, inputs, initializers, nodes and outputs, each known by its name.
#pragma once

#include <deque>

#include "program/graph/graph.h"
#include "program/onnx/file/model.h"

namespace tilewright::gen::onnx {

class Places : public LocationTable {
 public:
  Places(std::string path, std::string_view bytes);

  // `kind` is a word such as "input".
  Origin add(std::string_view kind, std::string_view name);
  Origin add(const NodeProto& node);

  const std::string& path() const override { return path_; }
  // Only a digest, since the graph has its own copy of the weights.
  std::string_view contents() const override { return digest_; }
  std::string position(Location at) const override { return entries_[static_cast<std::size_t>(at)].words; }

 private:
  struct Entry {
    std::string words;
    std::string name;
  };

  std::string path_;
  std::string digest_;
  std::deque<Entry> entries_;
};

// "Conv", or "com.microsoft.Attention". One that is not a plain word is quoted.
std::string operator_name(const NodeProto& node);

}  // namespace tilewright::gen::onnx
