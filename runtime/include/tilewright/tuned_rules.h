// Lists the tuned rules that the library holds. An app links only the types that it asks about, as with every
// other function. docs/library.md has an example.
#pragma once

#include <span>

#include "tilewright/block_rhs.h"
#include "tilewright/layout.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/rule.h"

namespace tilewright {

namespace detail {
std::span<const tilewright_rule> tuned_rules(const MatmulTable& table) noexcept;
std::span<const tilewright_rule> tuned_rules(const BlockTable& table) noexcept;
std::span<const tilewright_rule> tuned_rules(const MoveTable& table) noexcept;
}  // namespace detail

/// The tuned `[[matmul]]` rules for a rhs of type T, in the order in which they are tried. Those for other
/// CPUs and instruction sets of this target are listed too. The C reference describes tilewright_rule.
template <class T>
std::span<const tilewright_rule> tuned_matmul_rules() noexcept {
  return detail::tuned_rules(detail::table_for<T>());
}

/// The same for block-quantized weights of one format.
template <BlockFormat Format>
std::span<const tilewright_rule> tuned_matmul_rules() noexcept {
  return detail::tuned_rules(*detail::block_table_of<Format>());
}

/// The same for the tuned `[[walk]]` rules, which pack, unpack and pad use for elements of T's size.
template <class T>
std::span<const tilewright_rule> tuned_walk_rules() noexcept {
  static_assert(detail::Output<View<std::remove_const_t<T>, 1>>, "pack does not take this type of element");
  return detail::tuned_rules(detail::move_table<sizeof(T)>());
}

}  // namespace tilewright
