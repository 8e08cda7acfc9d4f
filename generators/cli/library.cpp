// library: writes the stock library, with tuned rules in front of the stock ones, as an install tree.
#include <fmt/format.h>

#include <set>

#include "cli/command.h"
#include "files/input_error.h"
#include "host/process.h"
#include "host/system.h"
#include "library/tuned_library.h"
#include "rules/map_rules.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

struct LibraryOptions {
  std::string prefix;
  std::vector<std::string> schedules;
  std::string target = gen::host_target();
  std::string compiler;
};

/// Warns of each rule that the library leaves out, since its author expects it to matter. Returns the number
/// of the others.
std::size_t count_held_rules(const std::vector<gen::Section>& schedules, const gen::TunedLibrary& library) {
  const auto spell = [](const gen::SourcePlace& place) {
    return fmt::format("{}:{}:{}", place.file, place.line, place.column);
  };
  std::set<std::string> held;
  for (const gen::Section& rule : library.tuned_rules()) held.insert(spell(rule.place()));

  constexpr const char* kForPrograms =
      "it is for programs, which take it from `tilewright compile --schedule`";
  constexpr const char* kNoMatch = "its `when` fits none of the library's types and instruction sets";
  constexpr const char* kFixed = "the kernels that move data are fixed when tilewright is built";
  constexpr std::pair<const char*, const char*> kReasons[] = {
      {"matmul", kNoMatch},          {"walk", kNoMatch}, {"map", kForPrograms}, {"reduce", kForPrograms},
      {"convolution", kForPrograms}, {"copy", kFixed},   {"fill", kFixed},      {"transpose", kFixed}};
  for (const gen::Section& schedule : schedules) {
    for (const auto& [kind, reason] : kReasons) {
      for (const gen::Section& rule : schedule.tables(kind)) {
        if (held.contains(spell(rule.place()))) continue;
        const std::optional<gen::Section> when = rule.table("when");
        fmt::print(stderr, "{}: warning: the library leaves out this [[{}]] rule: {}\n", spell(rule.place()),
                   kind, when && when->text("name") ? kForPrograms : reason);
      }
    }
  }
  return held.size();
}

/// Rules that got into the tool's own copy would stay in every later library.
void check_apart_from_stock(const fs::path& prefix, const gen::StockTree& stock) {
  std::error_code ignored;
  const fs::path written = fs::weakly_canonical(fs::absolute(prefix / stock.archives.front()), ignored);
  const fs::path own = fs::weakly_canonical(stock.prefix, ignored);
  if (std::ranges::mismatch(own, written).in1 == own.end())
    throw gen::InputError(prefix.string() +
                          ": error: cannot write it: it is the command's own stock library");
}

/// A terminal gets one line that is drawn again and again, and anything else a line every few seconds. Work
/// that is over within `delay` seconds shows nothing.
class Progress {
 public:
  Progress(const char* what, double delay) : what_(what), next_(host::clock_seconds() + delay) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { std::fputs(is_terminal_ ? "\r\x1b[K" : "", stderr); }

  void operator()(std::size_t done, std::size_t all) {
    if (host::clock_seconds() < next_) return;
    next_ = host::clock_seconds() + (is_terminal_ ? 0 : 3);
    fmt::print(stderr, "{}{}: {} of {}{}", is_terminal_ ? "\r" : "", what_, done, all,
               is_terminal_ ? "" : "\n");
  }

 private:
  const char* what_;
  double next_;
  bool is_terminal_ = host::stderr_is_terminal();
};

void print_how_to_link(const fs::path& prefix, const gen::StockTree& stock, std::size_t rules) {
  const auto word = [&](const fs::path& path) { return host::shell_word(fs::canonical(prefix) / path); };
  fmt::print("Wrote the library to {}, with {} tuned rule{}. To use it:\n", prefix.string(), rules,
             rules == 1 ? "" : "s");
  fmt::print(
      "  pkg-config: c++ -std=c++20 app.cpp $(PKG_CONFIG_PATH={} pkg-config --cflags --libs tilewright)\n",
      word(stock.library_folder / "pkgconfig"));
  fmt::print("  CMake:      cmake -B build -Dtilewright_DIR={}\n",
             word(stock.library_folder / "cmake/tilewright"));
  if (stock.shared_libraries.contains("c"))
    fmt::print("  Shared:     LD_LIBRARY_PATH={} ./app\n", word(stock.library_folder));
  if (stock.shared_libraries.contains("cblas"))
    fmt::print("  BLAS:       LD_PRELOAD={} ./app\n", word(stock.shared_libraries.at("cblas").file));
}

void write_library(const LibraryOptions& options) {
  if (options.prefix.empty()) throw UsageError("--output takes a folder's name");
  const gen::StockTree stock(options.target);
  std::vector<gen::Section> schedules;
  for (const std::string& path : options.schedules) {
    // No unit reads these rules, but a mistake in one is still an error.
    gen::read_map_rules(schedules.emplace_back(gen::read_schedule(path)));
  }
  const gen::TunedLibrary library = [&] {
    Progress progress("Putting the rules into tables", 2);
    return gen::TunedLibrary(stock, schedules, std::ref(progress));
  }();
  const std::size_t rules = count_held_rules(schedules, library);
  check_apart_from_stock(options.prefix, stock);
  library.stock_files().check_writable(options.prefix);

  host::catch_interrupts();
  try {
    Progress progress("Compiling tables and kernels", 0);
    library.build(options.compiler, std::ref(progress)).write(options.prefix);
  } catch (const host::Interrupted& interrupted) {
    fmt::print(stderr, "Stopped, so nothing was written to {}.\n", options.prefix);
    host::end_by(interrupted);
  }
  print_how_to_link(options.prefix, stock, rules);
}

}  // namespace

Command library_command() {
  const auto options = std::make_shared<LibraryOptions>();
  return {"library",
          "Write the stock library, with tuned rules in front of the stock ones",
          {{"-o,--output", &options->prefix, "The folder that gets include/ and lib/", true},
           {"--schedule", &options->schedules,
            "A schedule file. Repeat it for several, the most important first"},
           {"--target", &options->target, "The machine to write it for; the default is this one", false,
            gen::target_names()},
           {"--cxx", &options->compiler, "The C++ compiler's command line (c++)"}},
          [options] { write_library(*options); },
          "# Write prefix/include and prefix/lib, with the rules that `tilewright tune` found.\n"
          "tilewright library --schedule tuned.toml -o prefix"};
}

}  // namespace tilewright::cli
