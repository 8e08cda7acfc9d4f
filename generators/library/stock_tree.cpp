#include "library/stock_tree.h"

#include <fmt/format.h>

#include <sstream>

#include "files/files.h"
#include "host/system.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {

namespace fs = std::filesystem;

namespace {

/// Each line of the listing, which is nm's, starts with a symbol and a letter for its kind.
void read_exports(const fs::path& listing, StockTree::SharedLibrary& library) {
  std::istringstream lines(read_file(listing, SIZE_MAX));
  for (std::string symbol, kind, rest; std::getline(lines >> symbol >> kind, rest);)
    (kind == "T" ? library.functions : library.data).push_back(symbol);
}

}  // namespace

StockTree::StockTree() {
  const fs::path folder = host::tool_folder() / "stock" / host_target();
  const fs::path path = folder / "parts.toml";
  const Section parts = Section::parse(read_file(path, kMaxScheduleBytes), path);
  const auto list = [](const Section& table, std::string_view key) {
    const std::vector<std::string> words = table.texts(key).value_or(std::vector<std::string>());
    if (words.empty()) table.place().fail(fmt::format("{} is missing, so install tilewright again", key));
    return words;
  };
  const auto paths = [&](const Section& table, std::string_view key, const fs::path& parent) {
    std::vector<fs::path> result;
    for (const std::string& name : list(table, key)) result.push_back(parent / name);
    return result;
  };

  prefix = folder / "prefix";
  include_folder = list(parts, "include").front();
  library_folder = list(parts, "lib").front();
  archives = paths(parts, "archives", library_folder);
  for (const Section& shared : parts.tables("shared")) {
    const std::string name = list(shared, "name").front();
    shared_libraries[name] = {.file = paths(shared, "file", library_folder).front(),
                              .link = paths(shared, "link", library_folder).front(),
                              .inputs = paths(shared, "inputs", folder / "shared" / name),
                              .archives = paths(shared, "archives", library_folder),
                              .link_options = list(shared, "options"),
                              .functions = {},
                              .data = {}};
    read_exports(folder / "shared" / name / "exports.txt", shared_libraries[name]);
  }
  machines = chosen_machines(host_target(), list(parts, "isas"));
  for (const Section& unit : parts.tables("unit")) {
    const std::string name = list(unit, "name").front();
    units.push_back({name, list(unit, "isas").front(), list(unit, "table").front(),
                     folder / "tables" / (name + "_table.cpp")});
  }
  options = list(parts, "options");
  gcc_options = list(parts, "gcc_options");
  headers = list(parts, "headers");
  for (const Section& source : parts.tables("source")) {
    const fs::path root =
        source.flag("is_generated").value_or(false) ? folder / "sources" : host::tool_folder() / "runtime";
    sources[list(source, "library").front()].push_back(
        {paths(source, "path", root).front(), list(source, "options")});
  }
}

FileTree StockTree::files() const {
  FileTree tree;
  tree.read(prefix, include_folder);
  tree.read(prefix, library_folder);
  // A wheel holds no links. In their place it has nothing, or copies that would keep the stock rules.
  for (const auto& [name, shared] : shared_libraries) {
    tree.files.erase(shared.link);
    tree.links[shared.link] = shared.file.filename();
  }
  return tree;
}

}  // namespace tilewright::gen
