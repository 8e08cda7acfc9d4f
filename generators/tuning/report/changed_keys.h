// What tuning did to a job's rules, in the words of a schedule.
#pragma once

#include <string>
#include <vector>

namespace tilewright::tuning {

/// For each key that differs, as in "block = [96, 64, 256] (was [528, 128, 1024])". Where rules name an
/// operation, that comes first. Both texts are rules as the tuner writes them; nothing comes of any that is
/// not TOML.
std::vector<std::string> changed_keys(const std::string& before, const std::string& after);

}  // namespace tilewright::tuning
