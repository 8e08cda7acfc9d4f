// library: writes the stock library, with tuned rules in front of the stock ones, as an install tree.
#include <fmt/format.h>

#include <set>

#include "cli/command.h"
#include "cli/progress.h"
#include "files/input_error.h"
#include "library/package_files.h"
#include "library/source_library.h"
#include "library/tuned_library.h"
#include "rules/map_rules.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

struct LibraryOptions {
  std::string prefix;
  std::vector<std::string> schedules;
  std::string target = gen::host_target();
  std::vector<std::string> isas;
  std::string compiler;
};

/// Warns of each rule that the library leaves out, since its author expects it to matter. Returns the number
/// of the others.
std::size_t count_held_rules(const std::vector<gen::Section>& schedules,
                             const std::vector<gen::LibraryPart>& parts) {
  const auto spell = [](const gen::SourcePlace& place) {
    return fmt::format("{}:{}:{}", place.file, place.line, place.column);
  };
  std::set<std::string> held;
  for (const gen::LibraryPart& part : parts) {
    for (const gen::Section& rule : part.contents.tuned_rules) held.insert(spell(rule.place()));
  }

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

void print_how_to_link(const LibraryOptions& options, const gen::StockTree& stock, const gen::Tools& tools,
                       std::size_t rules) {
  const auto word = [&](const fs::path& path) {
    return host::shell_word(fs::canonical(options.prefix) / path);
  };
  fmt::print("Wrote the library to {}, with {} tuned rule{}. To use it:\n", options.prefix, rules,
             rules == 1 ? "" : "s");
  const bool is_wasm = gen::object_format(options.target) == gen::ObjectFormat::wasm;
  fmt::print(
      "  pkg-config: {} -std=c++20 app.cpp $(PKG_CONFIG_PATH={} pkg-config --cflags --libs tilewright){}\n",
      tools.compiler().cxx, word(stock.library_folder / "pkgconfig"),
      is_wasm ? fmt::format(" -fno-exceptions {}", host::toolchain_of(options.target).link_flags) : "");
  fmt::print("  CMake:      cmake -B build -Dtilewright_DIR={}{}\n",
             word(stock.library_folder / "cmake/tilewright"),
             options.target == gen::host_target() ? "" : " --toolchain FILE");
  if (options.target != gen::host_target()) return;
  if (stock.shared_libraries.contains("c"))
    fmt::print("  Shared:     LD_LIBRARY_PATH={} ./app\n", word(stock.library_folder));
  if (stock.shared_libraries.contains("cblas"))
    fmt::print("  BLAS:       LD_PRELOAD={} ./app\n", word(stock.shared_libraries.at("cblas").file));
}

void write_library(const LibraryOptions& options) {
  if (options.prefix.empty()) throw UsageError("--output takes a folder's name");
  const gen::StockTree stock;
  const bool has_stock_machines = options.target == gen::host_target() && options.isas.empty();
  const std::vector<gen::Machine> machines =
      has_stock_machines ? stock.machines : gen::chosen_machines(options.target, options.isas);
  std::vector<gen::Section> schedules;
  for (const std::string& path : options.schedules) {
    // No unit reads these rules, but a mistake in one is still an error.
    gen::read_map_rules(schedules.emplace_back(gen::read_schedule(path)));
  }
  const std::vector<gen::LibraryPart> parts = [&] {
    Progress progress("Putting the rules into tables", 2);
    return gen::plan_parts(stock, machines, schedules, std::ref(progress));
  }();
  const std::size_t rules = count_held_rules(schedules, parts);
  check_apart_from_stock(options.prefix, stock);
  gen::check_target_of_prefix(stock, options.prefix, options.target);
  stock.files().check_writable(options.prefix);

  host::catch_interrupts();
  try {
    const gen::Tools tools(options.target, options.compiler);
    const bool extends = has_stock_machines && tools.compiler().links_our_archives();
    {
      Progress progress(extends ? "Compiling tables and kernels" : "Compiling kernels and sources", 0);
      const auto build = extends ? gen::extend_stock_library : gen::build_library;
      build(stock, parts, tools, std::ref(progress)).write(options.prefix);
    }
    print_how_to_link(options, stock, tools, rules);
  } catch (const host::Interrupted& interrupted) {
    fmt::print(stderr, "Stopped, so nothing was written to {}.\n", options.prefix);
    host::end_by(interrupted);
  }
}

}  // namespace

Command library_command() {
  const auto options = std::make_shared<LibraryOptions>();
  return {"library",
          "Write the stock library for any target, with tuned rules in front of the stock ones",
          {{"-o,--output", &options->prefix, "The folder that gets include/ and lib/", true},
           {"--schedule", &options->schedules,
            "A schedule file. Repeat it for several, the most important first"},
           {"--target", &options->target, "The machine to write it for; the default is this one", false,
            gen::target_names()},
           {"--isa", &options->isas,
            "The instruction sets to hold, with commas; the default is all of the target's"},
           {"--cxx", &options->compiler,
            "The C++ compiler's command line; the default is the target's usual one, or zig"}},
          [options] { write_library(*options); },
          "# Write prefix/include and prefix/lib, with the rules that `tilewright tune` found.\n"
          "tilewright library --schedule tuned.toml -o prefix"};
}

}  // namespace tilewright::cli
