#include "cli/tune_options.h"

#include <fmt/format.h>

#include <charconv>
#include <ranges>

#include "files/files.h"
#include "files/input_error.h"
#include "tuning/shapes.h"
#include "tuning/spaces/space.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

/// In lower case, and with no spaces.
std::vector<std::string> words_of(const std::string& list) {
  std::vector<std::string> words;
  const std::string lower = gen::to_lower(list);
  for (const auto word : std::views::split(lower, ','))
    std::erase(words.emplace_back(word.begin(), word.end()), ' ');
  return words;
}

std::vector<std::string> read_keys(const std::string& list) {
  std::vector<std::string> keys = words_of(list);
  for (const std::string& key : keys) {
    if (std::ranges::count(tuning::kKeyNames, key) == 0)
      throw UsageError(fmt::format("--keys has '{}', but takes {}", key, fmt::join(tuning::kKeyNames, ", ")));
  }
  std::ranges::sort(keys);
  return keys;
}

std::vector<gen::MatmulTypes> read_types(const std::string& list) {
  std::vector<gen::MatmulTypes> all;
  for (const std::string& word : words_of(list)) {
    const std::optional<gen::MatmulTypes> types = tuning::types_named(word);
    if (!types)
      throw UsageError(fmt::format("--types has '{}', but takes {}", word, tuning::all_types_names()));
    if (std::ranges::count(all, tuning::types_name(*types), tuning::types_name) == 0) all.push_back(*types);
  }
  return all;
}

}  // namespace

std::vector<Option> TuneOptions::table() {
  // The probe runs on no system but those of these. Rules hold for every system with the same CPU.
  std::set<std::string> targets;
  for (const gen::Machine& machine : gen::all_machines()) targets.insert(machine.target);
  return {{"files", &files,
           "An MLIR or ONNX file, and optionally a .npy file for each argument; or the logs to merge"},
          {"--shapes", &shapes, "A CSV file of shapes for the stock library, with the columns m, n and k"},
          {"--machine", &tunes_machine,
           "Tune the stock library's general rules for this CPU, over families of shapes"},
          {"--types", &type_list, "The types that --machine tunes, as in f32,bf16,u8xi8 (f32)"},
          {"-o,--output", &output, "The schedule file to write", true},
          {"--budget", &budget, "Seconds for the whole search, including what the log has used (60)"},
          {"--seed", &seed, "For the order in which candidates are tried (0)"},
          {"--schedule", &schedule_path, "A schedule to start from, in place of the stock one"},
          {"--keys", &key_list, fmt::format("Change only some of {}", fmt::join(tuning::kKeyNames, ","))},
          {"--threads", &threads, "The threads to tune for (as the library would choose)"},
          {"--function", &function, "The MLIR function, if it is not the only public one"},
          dimension_option(),
          activations_option(),
          {"--size", &size, "Every dynamic extent of a program that is given no .npy files (128)"},
          {"--log", &log, "The JSON Lines log, from which a run resumes (the output, as .jsonl)"},
          {"--report", &report, "The plot of the search, as .html or .svg (the output, as .html)"},
          {"--target",
           &target,
           "The target, if it is not this machine's",
           false,
           {targets.begin(), targets.end()}},
          {"--isa", &isa, "The instruction set to tune for (the best that the CPU has)"},
          {"--runner", &runner,
           "A command that runs the measuring program, whose path replaces {} or is appended"},
          {"--cxx", &compiler, "The C++ compiler that builds the measuring program"},
          {"--shard", &shard, "I/N: do only part I, from 1, of N"},
          {"--merge", &merges, "Measure nothing, and write the schedule that the logs give"}};
}

TuneOptions settled(const TuneOptions& given) {
  TuneOptions options = given;
  options.given = std::make_shared<TuneOptions>(given);
  const auto require = [](bool holds, const char* message) { holds ? void() : throw UsageError(message); };
  require(!options.merges || (options.shapes.empty() && !options.tunes_machine && !options.files.empty()),
          "--merge takes logs, and nothing to tune");
  require(std::ranges::count(
              std::array{!options.files.empty(), !options.shapes.empty(), options.tunes_machine}, true) == 1,
          "tune takes one of a program, --shapes and --machine");
  require(options.tunes_machine || options.type_list.empty(),
          "--types goes with --machine; a shape file has a column of types");
  require(options.dimensions.empty() || !options.files.empty(), "--dim goes with a model");
  require(!options.quantizes_activations || !options.files.empty(),
          "--quantize-activations goes with a model");
  require(options.budget > 0 && options.budget <= kMaxBudget, "--budget takes a positive number of seconds");
  require(options.threads >= 0 && options.threads <= 1024, "--threads takes 1 to 1024, or 0 for the default");
  require(options.size > 0 && options.size <= INT32_MAX, "--size takes a positive extent");
  require(options.target == gen::host_target() || !options.runner.empty(),
          "another --target needs a --runner");
  require(!options.output.empty(), "--output takes a file's name");
  const char* end = options.shard.data() + options.shard.size();
  const char* slash = std::from_chars(options.shard.data(), end, options.shard_number).ptr;
  require(*slash == '/' && std::from_chars(slash + 1, end, options.shard_count).ptr == end &&
              options.shard_number >= 1 && options.shard_number <= options.shard_count,
          "--shard takes I/N, with I from 1 to N");
  options.keys = read_keys(options.key_list);
  options.types = read_types(options.type_list.empty() ? "f32" : options.type_list);

  std::error_code ignored;
  require(!fs::is_other(options.output, ignored) || (!options.log.empty() && !options.report.empty()),
          "an --output that is a device or a pipe needs a --log and a --report");
  if (options.log.empty()) options.log = fs::path(options.output).replace_extension(".jsonl");
  if (options.report.empty()) options.report = fs::path(options.output).replace_extension(".html");
  const char* cap = std::getenv("TILEWRIGHT_ISA");
  if (options.isa.empty() && cap != nullptr) options.isa = cap;
  options.isa = gen::to_lower(options.isa);
  if (!options.isa.empty() && options.isa != "generic") gen::find_machine(options.target, options.isa);
  if (options.threads == 0 && std::getenv("TILEWRIGHT_NUM_THREADS") != nullptr)
    options.threads = default_threads();
  return options;
}

void check_outputs(const TuneOptions& options) {
  gen::OutputFiles unfinished;
  std::vector<std::string> inputs = options.files;
  inputs.push_back(options.shapes);
  for (const std::string& output : {options.output, options.report, options.log}) {
    std::error_code ignored;
    if (!fs::is_other(output, ignored)) unfinished.write(output, {""});
    const bool is_input = std::ranges::any_of(
        inputs, [&](const std::string& input) { return fs::equivalent(input, output, ignored); });
    if (is_input && !(options.merges && output == options.log))
      throw gen::InputError(output + ": error: cannot write it: it is one of the inputs");
  }
}

std::vector<std::string> command_words(TuneOptions options) {
  TuneOptions defaults;
  const std::vector<Option> unset = defaults.table();
  const std::vector<Option> table = options.table();
  std::vector<std::string> words = {"tilewright", "tune"};
  for (std::size_t i = 0; i < table.size(); ++i) {
    const std::string name = table[i].names.substr(0, table[i].names.find(','));
    const auto add = [&]<class T>(const T* value) {
      if (*value == *std::get<T*>(unset[i].value)) return;
      if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        for (const std::string& word : *value) {
          if (name.starts_with('-')) words.push_back(name);
          words.push_back(name.starts_with('-') ? word : positional_word(word));
        }
      } else {
        words.push_back(name);
        if constexpr (!std::is_same_v<T, bool>) words.push_back(fmt::to_string(*value));
      }
    };
    std::visit(add, table[i].value);
  }
  return words;
}

std::string positional_word(const std::string& path) {
  return path.size() > 1 && path[0] == '-' ? "./" + path : path;
}

}  // namespace tilewright::cli
