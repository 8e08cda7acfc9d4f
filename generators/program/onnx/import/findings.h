// All that a model uses and that we do not support, so that its user learns of it at once.
#pragma once

#include <map>
#include <vector>

#include "program/graph/location.h"

namespace tilewright::gen::onnx {

class Findings {
 public:
  void note(const std::string& what, Location at);
  bool empty() const { return list_.empty(); }
  // Throws an InputError with a line for each, if there are any.
  void report(const LocationTable& places) const;

 private:
  struct Finding {
    std::string what;
    Location first;
    int count = 0;
  };

  std::vector<Finding> list_;
  std::map<std::string, std::size_t> numbers_;
};

}  // namespace tilewright::gen::onnx
