// Rewrites a node's expressions in terms of what its kernel is given, as MapBody describes.
#pragma once

#include "program/lower/phase_builder.h"

namespace tilewright::gen {

class PhaseBuilder::BodyCloser {
 public:
  // It appends the tensors that the expressions extract from to `operands`, as views of no dimensions.
  BodyCloser(PhaseBuilder& phase, const Node& node, std::vector<View>& operands)
      : phase_(phase), scalars_(phase.scalars_), node_(node), operands_(operands) {}

  Scalar close(Scalar body);
  // Passes a size to the kernel, even if it is a constant.
  Scalar argument(Scalar size);
  // `body` has been closed.
  MapBody finish(Scalar body) const;

 private:
  Scalar pass(Scalar size);
  Scalar extract(const ScalarNode& read);
  void limit(std::size_t count, std::size_t most, std::string_view what) const;

  PhaseBuilder& phase_;
  ScalarPool& scalars_;
  const Node& node_;
  std::vector<View>& operands_;
  Shape passed_;
  std::unordered_map<Tensor, std::int64_t> tables_;
};

}  // namespace tilewright::gen
