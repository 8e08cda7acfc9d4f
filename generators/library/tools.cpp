#include "library/tools.h"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

#include "files/files.h"
#include "host/system.h"

namespace tilewright::gen {
namespace {

using host::shell_word;

/// The flags of a cross build may come with the compiler. The archives must hold plain code whatever they
/// are.
constexpr const char* kCommonOptions = "-std=c++20 -fPIC -g0 -w -fno-lto -DNDEBUG";

template <class Text>
std::string shell_words(const std::vector<Text>& texts) {
  std::string words;
  for (const Text& text : texts) words += " " + shell_word(text);
  return words;
}

}  // namespace

Tools::Tools(const std::string& target, const std::string& command) : compiler_{command, command} {
  try {
    compiler_ = command.empty() ? host::find_compiler(target) : host::named_compiler(target, command);
  } catch (const std::runtime_error& error) {
    if (command.empty()) throw;
    throw failure(error.what());
  }
}

/// A tool that is killed leaves its own temporary files, and zig a copy of each object. So they go where ours
/// are removed.
host::Process::Body Tools::shell(const std::string& command) const {
  return host::shell(
      fmt::format("export TMPDIR={0} ZIG_LOCAL_CACHE_DIR={0}; {1}", shell_word(folder_.path()), command));
}

std::runtime_error Tools::failure(std::string_view output) const {
  return std::runtime_error(
      fmt::format("cannot build the library with '{}', which --cxx can replace: {}", compiler_.cxx, output));
}

/// Returns what it writes to stdout.
std::string Tools::run(const std::string& command) const {
  const Path output = scratch("output.txt");
  try {
    host::run_all({shell(fmt::format("{} >{}", command, shell_word(output)))}, INFINITY);
  } catch (const std::runtime_error& error) {
    throw failure(error.what());
  }
  return read_file(output, SIZE_MAX);
}

/// The compiler knows which one suits its target.
std::string Tools::companion(std::string_view name) const {
  return fmt::format("\"$({} -print-prog-name={})\"", compiler_.cxx, name);
}

host::Process::Body Tools::compilation(const Path& source, const Path& object, const Options& options) const {
  // With -c, zig would try to link a precompiled header.
  const char* action = source.extension() == ".h" ? "-xc++-header" : "-c";
  const Path runtime = host::tool_folder() / "runtime";
  return shell(fmt::format("{} {} -I{} -I{} -I{}{} {} {} -o {}", compiler_.cxx, kCommonOptions,
                           shell_word(runtime / "include"), shell_word(runtime / "src"), shell_word(runtime),
                           shell_words(options), action, shell_word(source), shell_word(object)));
}

std::map<std::string, std::vector<std::string>> Tools::symbols_by_member(const Path& archive) const {
  // Each line reads "ARCHIVE[MEMBER]: SYMBOL KIND ADDRESS SIZE".
  std::istringstream lines(
      run(fmt::format("{} -A -P -g --defined-only {}", companion("nm"), shell_word(archive))));
  std::map<std::string, std::vector<std::string>> symbols;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t close = line.rfind("]: ");
    if (close == std::string::npos) continue;
    const std::size_t open = line.rfind('[', close);
    std::istringstream(line.substr(close + 2)) >>
        symbols[line.substr(open + 1, close - open - 1)].emplace_back();
  }
  return symbols;
}

void Tools::edit_archive(const Path& archive, const std::vector<std::string>& removed,
                         const std::vector<Path>& objects) const {
  // D leaves out dates and owners, so the same members give the same bytes.
  if (!removed.empty())
    run(fmt::format("{} dD {}{}", companion("ar"), shell_word(archive), shell_words(removed)));
  // There may be more objects than fit on a command line.
  write_file(scratch("objects.txt"), shell_words(objects));
  run(fmt::format("{} rsD {} @{}", companion("ar"), shell_word(archive), shell_word(scratch("objects.txt"))));
}

std::string Tools::link(const Path& name, const std::vector<Path>& inputs, const Options& options) const {
  // The runtime needs no C++ library, which zig would first spend minutes building. GCC 12 lacks this option.
  run(fmt::format("{}{}{}{} -o {}", compiler_.cxx, compiler_.is_gcc() ? "" : " -nostdlib++",
                  shell_words(inputs), shell_words(options), shell_word(scratch(name))));
  return read_file(scratch(name), SIZE_MAX);
}

}  // namespace tilewright::gen
