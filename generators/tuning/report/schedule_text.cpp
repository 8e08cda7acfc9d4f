#include "tuning/report/schedule_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <sstream>

#include "rules/schedule_file.h"
#include "tuning/report/text.h"
#include "tuning/search/choice.h"

namespace tilewright::tuning {
namespace {

/// What one more rule before its own costs a family: its share of the calls, times the part of a call that
/// one second would be.
double haste_of(const Summary& summary) {
  const Record& start = *summary.records.front();
  double calls_in_second = 0;
  for (const TimedShape& shape : start.shapes)
    calls_in_second += 1 / shape.rival_seconds / static_cast<double>(start.shapes.size());
  return start.share * calls_in_second;
}

/// The families that are not tuned, but whose old rule is worth writing again: their calls then skip the
/// rules after it, which saves more than it costs the later families to pass over one more.
std::set<const Summary*> worth_repeating(std::span<const Summary* const> in_order) {
  std::set<const Summary*> repeated;
  double later_rules = 0;
  double later_haste = 0;
  for (const Summary* summary : std::views::reverse(in_order)) {
    if (!summary->is_tuned() && haste_of(*summary) * later_rules > later_haste) repeated.insert(summary);
    later_rules += summary->is_tuned() || repeated.contains(summary) ? 1 : 0;
    later_haste += haste_of(*summary);
  }
  return repeated;
}

}  // namespace

std::string rules_of_schedule(std::string text, const std::string& path) {
  const int format_line = gen::parse_schedule(text, path).place("format").line;
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::istringstream lines(text);
  std::string rules;
  bool is_in_tables = false;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (number == format_line) continue;
    if (line.ends_with('\r')) line.pop_back();
    const char first = line[std::min(line.find_first_not_of(" \t"), line.size())];
    is_in_tables |= first == '[';
    if (!is_in_tables && first != '#' && first != '\0')
      gen::SourcePlace{path, number}.fail(
          "to start a search, a schedule must give each rule a header, such as [[matmul]]");
    rules += line + "\n";
  }
  return rules;
}

std::string schedule_text(const Setup& setup, std::span<const Summary> summaries, const std::string& start) {
  std::vector<const Summary*> in_order;
  for (const Summary& summary : summaries) {
    if (!summary.records.empty()) in_order.push_back(&summary);
  }
  std::ranges::stable_sort(in_order, {}, [](const Summary* summary) {
    const Record& first = *summary->records.front();
    return std::pair(first.share > 0, first.share > 0 ? -haste_of(*summary) : first.members);
  });
  const std::set<const Summary*> repeated = worth_repeating(in_order);

  std::string text =
      fmt::format("# Tuned on {}.\nformat = {}\n", one_line(setup.describe()), gen::kScheduleFormat);
  for (const Summary* summary : in_order) {
    text += fmt::format("\n# {}: ", summary->name);
    if (summary->is_tuned()) {
      text += fmt::format("{:.3f} times as fast\n{}", summary->speedup(), summary->race->rules);
    } else {
      text += summary->verdict() + "\n";
      if (repeated.contains(summary))
        text +=
            "# Its old rule is repeated, so that these quick calls need not pass over the rules below.\n" +
            summary->records.front()->rules;
    }
  }
  return start.empty() ? text : text + "\n# The starting schedule.\n" + start;
}

}  // namespace tilewright::tuning
