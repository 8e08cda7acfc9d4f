#pragma once

#include "rules/map_rules.h"
#include "rules/matmul_keys.h"
#include "rules/move_keys.h"
#include "rules/reduce_rules.h"

namespace tilewright::gen {

/// Calls `visit` with the table of keys of each kind of rule.
template <class Visit>
void for_each_table(const Visit& visit) {
  visit(matmul_key_table());
  visit(map_key_table());
  visit(reduce_key_table());
  visit(convolution_key_table());
  visit(copy_key_table());
  visit(fill_key_table());
  visit(transpose_key_table());
  visit(walk_key_table());
}

}  // namespace tilewright::gen
