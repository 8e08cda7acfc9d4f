#include "library/tools.h"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

#include "files/files.h"
#include "host/system.h"

namespace tilewright::gen {
namespace {

using host::shell_word;

/// A table is only constant data, so few of the runtime's options matter to it.
constexpr const char* kTableOptions =
    "-std=c++20 -O2 -fPIC -fvisibility=hidden -fdata-sections -fno-exceptions";

template <class Text>
std::string shell_words(const std::vector<Text>& texts) {
  std::string words;
  for (const Text& text : texts) words += " " + shell_word(text);
  return words;
}

}  // namespace

Tools::Tools(std::string compiler) : compiler_(std::move(compiler)) {
  version_ = compiler_ + "\n" + run(compiler_ + " --version");
}

/// A tool that is killed leaves its own temporary files, so they go where ours are removed.
host::Process::Body Tools::shell(const std::string& command) const {
  return host::shell(fmt::format("export TMPDIR={}; {}", shell_word(folder_.path()), command));
}

std::runtime_error Tools::failure(std::string_view output) const {
  return std::runtime_error(
      fmt::format("cannot build the library with '{}', which --cxx can replace: {}", compiler_, output));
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
  return fmt::format("\"$({} -print-prog-name={})\"", compiler_, name);
}

host::Process::Body Tools::table_compilation(const Path& source, const Path& object) const {
  const Path runtime = host::tool_folder() / "runtime";
  return shell(fmt::format("{} {} -I{} -I{} -c {} -o {}", compiler_, kTableOptions,
                           shell_word(runtime / "include"), shell_word(runtime / "src"), shell_word(source),
                           shell_word(object)));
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

void Tools::link_shared(const Path& library, const std::vector<Path>& inputs,
                        const std::vector<std::string>& options) const {
  run(fmt::format("{} -shared{}{} -o {}", compiler_, shell_words(inputs), shell_words(options),
                  shell_word(library)));
}

}  // namespace tilewright::gen
