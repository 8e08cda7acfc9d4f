// Writes rules as the readers in rules/ take them.
#pragma once

#include "rules/matmul_keys.h"
#include "rules/move_rules.h"

namespace tilewright::tuning {

/// Each is a whole table, from its [[header]] to its last newline, with the keys that are set.
std::string rule_text(const gen::MatmulKeys& keys);
std::string rule_text(const gen::WalkKeys& keys);

/// As a TOML string.
std::string toml_string(std::string_view text);

/// The schedule that holds just these rules.
gen::Section parse_rules(const std::string& rules);

}  // namespace tilewright::tuning
