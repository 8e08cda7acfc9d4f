#include "library/tuned_library.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "files/files.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;

/// The kernels of the stock archives that are of use.
struct Reuse {
  std::set<std::string> symbols;
  /// These hold a kernel that is needed beside one that is not, which an app would get too.
  std::vector<std::string> dropped_members;
};

Reuse find_reuse(const std::vector<LibraryPart>& parts, const Tools& tools, const fs::path& archive) {
  const auto members = tools.symbols_by_member(archive);
  std::set<std::string> needed;
  for (const LibraryPart& part : parts) {
    // Otherwise the new table would go in behind the old one, and never be linked.
    if (!part.contents.table.empty() && !members.contains(part.built.table_member)) {
      throw std::runtime_error(
          fmt::format("{} lacks {}, so install tilewright again", archive.string(), part.built.table_member));
    }
    for (const UnitKernel& kernel : part.contents.kernels) needed.insert(kernel.symbol);
  }
  const auto is_needed = [&](const std::string& symbol) { return needed.contains(symbol); };
  Reuse reuse;
  for (const auto& [member, symbols] : members) {
    if (std::ranges::all_of(symbols, is_needed)) {
      reuse.symbols.insert(symbols.begin(), symbols.end());
    } else if (std::ranges::any_of(symbols, is_needed)) {
      reuse.dropped_members.push_back(member);
    }
  }
  return reuse;
}

/// Each kernel is an object of its own, so that a change to one rule compiles only that rule's kernels.
std::vector<NewObject> list_new_objects(const std::vector<LibraryPart>& parts, const Tools& tools,
                                        const Reuse& reuse) {
  std::vector<NewObject> objects;
  for (const LibraryPart& part : parts) {
    // Most tables have no tuned rule, and are in the archives already.
    if (read_file(part.built.table_source, SIZE_MAX).ends_with(part.contents.table)) continue;
    objects.push_back(table_object(part, tools));
  }
  for (const LibraryPart& part : parts) {
    for (const UnitKernel& kernel : part.contents.kernels) {
      if (reuse.symbols.contains(kernel.symbol)) continue;
      const fs::path object = tools.scratch(kernel.symbol + ".o");
      const auto compile = [&, object] { write_file(object, part.unit.compile({kernel}, kernel.machine)); };
      const auto fail = [&](const char* output) {
        const std::string reason = fmt::format("cannot compile the kernel {}: {}", kernel.symbol, output);
        if (kernel.rule) kernel.rule->place().fail(reason);
        throw std::runtime_error(reason);
      };
      objects.push_back({object, kernel.symbol, compile, fail});
    }
  }
  return objects;
}

}  // namespace

FileTree extend_stock_library(const StockTree& stock, const std::vector<LibraryPart>& parts,
                              const Tools& tools, const Progress& progress) {
  FileTree tree = stock.files();
  const Reuse reuse = find_reuse(parts, tools, stock.prefix / stock.archives.front());
  const std::vector<NewObject> objects = list_new_objects(parts, tools, reuse);
  make_objects(objects, stock, tools, progress);

  std::vector<fs::path> paths;
  for (const NewObject& object : objects) paths.push_back(object.path);
  for (const fs::path& archive : stock.archives) {
    const fs::path copy = tools.scratch(archive.filename());
    write_file(copy, read_file(stock.prefix / archive, SIZE_MAX));
    tools.edit_archive(copy, reuse.dropped_members, paths);
    tree.files[archive] = read_file(copy, SIZE_MAX);
  }
  for (const auto& [name, shared] : stock.shared_libraries) {
    std::vector<fs::path> inputs = shared.inputs;
    for (const fs::path& archive : shared.archives) {
      const bool is_edited = std::ranges::count(stock.archives, archive) != 0;
      inputs.push_back(is_edited ? tools.scratch(archive.filename()) : stock.prefix / archive);
    }
    tree.files[shared.file] = tools.link(shared.file.filename(), inputs, shared.link_options);
  }
  return tree;
}

}  // namespace tilewright::gen
