#include "tuning/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "files/files.h"
#include "files/input_error.h"

namespace tilewright::tuning {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimedShape, name, flops, threads, rival_seconds, speedup)

namespace {

using nlohmann::json;

constexpr std::size_t kMaxLogBytes = std::size_t{1} << 32;
constexpr std::string_view kKinds[] = {"start", "trial", "race"};
constexpr std::string_view kLineStart = R"({"format":)";

[[noreturn]] void refuse_log(const std::filesystem::path& path, std::string_view reason) {
  throw gen::InputError(fmt::format("{}: error: cannot write it: {}", path.string(), reason));
}

/// Calls visit(name, member) for each field that is stored as it is.
void for_each_field(auto& record, const auto& visit) {
  visit("target", record.setup.target);
  visit("cpu", record.setup.cpu);
  visit("family", record.setup.family);
  visit("isa", record.setup.isa);
  visit("threads", record.setup.threads);
  visit("version", record.setup.version);
  visit("start", record.setup.start);
  visit("job", record.job);
  visit("name", record.name);
  visit("change", record.change);
  visit("rules", record.rules);
  visit("signature", record.signature);
  visit("rival", record.rival);
  visit("times", record.timings.candidate);
  visit("rival_times", record.timings.rival);
  visit("won", record.won);
  visit("failure", record.failure);
  visit("seconds", record.seconds);
  visit("compile_seconds", record.compile_seconds);
}

/// The same for those that a line may lack.
void for_each_optional_field(auto& record, const auto& visit) {
  visit("shapes", record.shapes);
  visit("cpu_shares", record.cpu_shares);
  visit("members", record.members);
  visit("share", record.share);
  visit("peak", record.peak);
}

Record parse_record(std::string_view line) {
  const json object = json::parse(line);
  if (const int format = object.at("format"); format != kLogFormat)
    throw std::runtime_error(
        fmt::format("it has log format {}, but this tilewright reads format {}", format, kLogFormat));
  Record record;
  for_each_field(record, [&](const char* name, auto& member) { object.at(name).get_to(member); });
  for_each_optional_field(record,
                          [&](const char* name, auto& member) { member = object.value(name, member); });
  const auto* kind = std::ranges::find(kKinds, object.at("kind").get<std::string>());
  if (kind == std::end(kKinds)) throw std::runtime_error("its kind is not start, trial or race");
  record.kind = static_cast<Record::Kind>(kind - kKinds);
  const auto& [rival, candidate] = record.timings;
  const auto is_time = [](double seconds) { return seconds > 0; };
  if (rival.size() != candidate.size() || !std::ranges::all_of(rival, is_time) ||
      !std::ranges::all_of(candidate, is_time) || record.seconds < 0 ||
      rival.empty() == record.failure.empty() || (record.won && rival.empty())) {
    throw std::runtime_error("it must have pairs of positive times, or else a failure");
  }
  const auto is_timed = [](const TimedShape& shape) {
    return shape.rival_seconds > 0 && shape.speedup > 0 && shape.threads > 0;
  };
  if (!std::ranges::all_of(record.shapes, is_timed))
    throw std::runtime_error("each of its shapes must have a positive time, speedup and number of threads");
  return record;
}

/// Leaves in `text` what follows the last whole record.
std::vector<Record> parse_log(std::string_view& text, const std::filesystem::path& path) {
  std::vector<Record> records;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = text.find('\n');
    const std::string_view line = text.substr(0, end);
    try {
      if (line.find_first_not_of(" \t\r") != std::string_view::npos) records.push_back(parse_record(line));
    } catch (const std::exception& error) {
      const bool is_cut_short = end == std::string_view::npos &&
                                line.starts_with(kLineStart.substr(0, line.size())) && !json::accept(line);
      if (is_cut_short) break;
      throw gen::InputError(fmt::format("{}:{}:1: error: this is not a line of a tuning log: {}",
                                        path.string(), number, error.what()));
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return records;
}

}  // namespace

std::vector<Record> read_log(const std::filesystem::path& path) {
  const std::string bytes = gen::read_file(path, kMaxLogBytes);
  std::string_view text = bytes;
  return parse_log(text, path);
}

Log::Log(const std::filesystem::path& path) try : path_(path), file_(path) {
  if (!std::filesystem::is_regular_file(path)) refuse_log(path, "a log must be an ordinary file");
  // The children of a run that was killed take a moment to let go.
  for (int attempt = 0; !file_.try_lock(); ++attempt) {
    if (attempt == 10) refuse_log(path, "another run is using it; give each run its own --output or --log");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const std::string bytes = gen::read_file(path, kMaxLogBytes);
  std::string_view rest = bytes;
  records = parse_log(rest, path);
  file_.truncate(bytes.size() - rest.size());
  if (rest.empty() && !bytes.empty() && bytes.back() != '\n') file_.append("\n");
} catch (const std::system_error& error) {
  refuse_log(path, error.code().message());
}

Log::~Log() {
  std::error_code ignored;
  if (file_.is_empty()) std::filesystem::remove(path_, ignored);
}

void Log::append(const Record& record) {
  json object = {{"kind", kKinds[static_cast<int>(record.kind)]}};
  const auto store = [&](const char* name, const auto& member) { object[name] = member; };
  for_each_field(record, store);
  for_each_optional_field(record, store);
  // The format goes first, by which a line that was cut short is known for ours.
  const std::string line = fmt::format("{}{},{}\n", kLineStart, kLogFormat,
                                       object.dump(-1, ' ', false, json::error_handler_t::replace).substr(1));
  try {
    file_.append(line);
  } catch (const std::system_error& error) {
    refuse_log(path_, error.code().message());
  }
}

}  // namespace tilewright::tuning
