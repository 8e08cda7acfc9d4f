// Rewrite 19: the 3x3 convolutions of a model that a [[convolution]] rule picks out take Winograd's form,
// which is four small reductions around a batch of matmuls.
#pragma once

#include "program/rewrite/rewriter.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {

// Transformed weights, by the bytes and the shape that they were made from and the size of a tile. Each
// machine would otherwise make its own copy.
using TransformedWeights =
    std::map<std::tuple<const void*, Shape, Dims, int>, std::shared_ptr<const std::string>>;

std::vector<FiredRewrite> transform_convolutions(Graph& graph, const Rules& rules, TransformedWeights& known);

}  // namespace tilewright::gen
