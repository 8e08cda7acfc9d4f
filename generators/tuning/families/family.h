// A family is a box of shapes that gets one tuned rule.
//
// The library's own rules decide where families end: all shapes of one take the same rule, and a packed rhs
// has the same layout for all. So that rule is both where the search starts and what its winner must beat,
// and the winner hides no other rule, apart from one for aliased strides, which it has to beat too. The
// families of one range or one machine never overlap.
#pragma once

#include "tuning/families/box.h"
#include "tuning/library_rules.h"

namespace tilewright::tuning {

/// --machine tunes the sizes from 1 to this.
inline constexpr std::int64_t kLargestMachineSize = 4096;

/// With block-quantized weights, that holds for m, but n and k are those of the layers of language models.
inline constexpr std::int64_t kSmallestLayerSide = 256;
inline constexpr std::int64_t kLargestLayerSide = 16384;

struct Family {
  Box box;
  /// Has the types, the batch and the strides of its shapes.
  MatmulShape pattern;
  /// As in Job.
  double share = 0;

  /// As in "f32 (17-64)x768x768 rhs=packed".
  std::string name() const;
  /// The number of different sizes in it that its types allow.
  double members() const;
  /// `variety` picks among the forms.
  MatmulShape member(const Sizes& sizes, unsigned variety = 0) const;
  MatmulShape largest() const { return member(box.most); }
  /// The largest part that has none of these shapes, nor any within a factor of two of one along the cut.
  /// Nothing if that is only a small part of it.
  std::optional<Family> without(std::span<const MatmulShape> shapes) const;
  gen::MatmulKeys::When conditions(const LibraryRules& library) const;
};

/// The parts of a shape file's row that has a range, from the smallest up.
std::vector<Family> range_families(const MatmulShape& range, const LibraryRules& library);

/// Those of every size, with each input plain or transposed, and with a plain lhs and a packed rhs. The ones
/// with the largest share come first, where every octave of a size counts the same. Block-quantized weights
/// have only a few families, which differ in m.
std::vector<Family> machine_families(const gen::MatmulTypes& types, const LibraryRules& library);

}  // namespace tilewright::tuning
