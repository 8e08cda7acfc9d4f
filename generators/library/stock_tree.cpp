#include "library/stock_tree.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/files.h"
#include "host/system.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {

namespace fs = std::filesystem;

StockTree::StockTree(const std::string& target_name) : target(target_name) {
  const fs::path folder = host::tool_folder() / "stock" / target;
  if (std::error_code error; target != host_target() && !fs::exists(folder, error)) {
    throw std::runtime_error(fmt::format(
        "this command writes libraries only for {}. For {}, cross-compile tilewright, and name your "
        "schedules in the CMake option TILEWRIGHT_TUNED",
        host_target(), target));
  }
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
                              .link_options = list(shared, "options")};
  }
  for (const Section& unit : parts.tables("unit")) {
    std::vector<Machine> machines;
    for (const std::string& isa : list(unit, "isas")) machines.push_back(find_machine(target, isa));
    std::ranges::sort(machines, {}, &Machine::isa);
    const std::string name = list(unit, "name").front();
    units.push_back({name, machines, list(unit, "table").front(), folder / "tables" / (name + "_table.cpp")});
  }
}

}  // namespace tilewright::gen
