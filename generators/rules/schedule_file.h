// Finds and opens schedule files. Each kind of rule has its own reader, which takes the Section from here.
//
// A schedule folder holds ISA.toml, with the matmul and map rules of one instruction set, and layout/ISA.toml
// with its rules for moving data. defaults.toml gives the value of every matmul key that a rule leaves out.
// The files in tuned/ hold rules that go before those, each for the CPUs that it names.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/section.h"

namespace tilewright::gen {

inline constexpr int kScheduleFormat = 1;
inline constexpr std::size_t kMaxScheduleBytes = std::size_t{4} << 20;

/// Parses a schedule, and checks its format and the kinds of rule in it.
Section parse_schedule(std::string_view text, const std::string& file);

Section read_schedule(const std::filesystem::path& path);

/// The schedule that holds just these rules, which are TOML with no `format` line. Errors call it
/// "candidate".
Section parse_rules(std::string_view rules);

/// Opens a file of the schedule folder by name, such as "avx2.toml".
struct ScheduleFolder : std::function<Section(const std::string& name)> {
  using function::function;

  /// Schedules whose rules come before those of the instruction sets, in this order.
  std::vector<Section> tuned;
};

/// A file of the schedule folder, such as "avx2.toml", as it was when this program was built. Link
/// tilewright_stock_schedules for it.
Section stock_schedule(const std::string& name);

/// The same folder, with its tuned schedules.
ScheduleFolder stock_folder();

}  // namespace tilewright::gen
