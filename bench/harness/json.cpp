// A report as JSON, which bench/run.py gathers and plots.
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "harness/machine.h"
#include "harness/report.h"

namespace tilewright::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

Json json_of(const Row& row) {
  constexpr const char* kRoles[] = {"ours", "peer", "shown", "limit"};
  Json json = {{"group", row.group}, {"name", row.name},
               {"work", row.work},   {"workspace_bytes_per_thread", row.workspace_bytes},
               {"ratio", nullptr},   {"contenders", Json::array()}};
  if (const auto ratio = row.ratio_to(row.fastest(Role::peer))) json["ratio"] = *ratio;
  if (const auto share = row.ratio_to(row.fastest(Role::limit))) json["share_of_limit"] = *share;
  for (const Timing& timing : row.timings) {
    json["contenders"].push_back({{"name", timing.name},
                                  {"role", kRoles[static_cast<int>(timing.role)]},
                                  {"kernel", timing.kernel},
                                  {"correct", timing.correct},
                                  {"seconds", timing.seconds},
                                  {"fastest_seconds", timing.fastest_seconds},
                                  {"slowest_seconds", timing.slowest_seconds}});
  }
  return json;
}

}  // namespace

void write_json(const Report& report, const std::string& path) {
  Json json = {{"format", kFormat},
               {"suite", report.suite.name},
               {"title", report.suite.title},
               {"unit", report.suite.unit},
               {"cpu", cpu_name()},
               {"threads", report.conditions.threads},
               {"cap", report.conditions.cap},
               {"turns", report.turn_taking.turns},
               {"fma_peak", report.peak > 0 ? Json(report.peak) : Json()},
               {"libraries", Json::object()},
               {"cases", Json::array()},
               {"summaries", Json::array()}};
  for (const Library& library : report.libraries) json["libraries"][library.name] = library.description;
  for (const Row& row : report.rows) json["cases"].push_back(json_of(row));
  for (const Summary& summary : summarize(report)) {
    json["summaries"].push_back({{"against", summary.label.substr(summary.label.find_first_not_of(' '))},
                                 {"cases", summary.cases},
                                 {"geometric_mean", summary.mean},
                                 {"fifth_percentile", summary.fifth_percentile},
                                 {"worst", summary.worst},
                                 {"worst_case", summary.worst_case}});
  }
  const std::string partial = path + ".partial";
  std::ofstream file(partial);
  file << json.dump(1, ' ', false, Json::error_handler_t::replace) << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  std::filesystem::rename(partial, path);
}

}  // namespace tilewright::bench
