#include "library/tuned_library.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "files/digest.h"
#include "files/files.h"
#include "host/system.h"
#include "host/toolchain.h"
#include "kernels/decoder_unit.h"
#include "kernels/matmul_unit.h"
#include "kernels/move_unit.h"
#include "kernels/pack_unit.h"
#include "library/object_cache.h"
#include "library/tools.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;
using Part = TunedLibrary::Part;

/// An object file that the stock archives lack.
struct NewObject {
  fs::path path;
  std::string cache_key;
  host::Process::Body compile;
  /// Null for a table.
  const UnitKernel* kernel = nullptr;
};

/// The kernels of the stock archives that are of use.
struct Reuse {
  std::set<std::string> symbols;
  /// These hold a kernel that is needed beside one that is not, which an app would get too.
  std::vector<std::string> dropped_members;
};

Reuse find_reuse(const std::vector<Part>& parts, const Tools& tools, const fs::path& archive) {
  const auto members = tools.symbols_by_member(archive);
  std::set<std::string> needed;
  for (const Part& part : parts) {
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
std::vector<NewObject> list_new_objects(const std::vector<Part>& parts, const Tools& tools,
                                        const Reuse& reuse) {
  std::vector<NewObject> objects;
  for (const Part& part : parts) {
    // Most tables have no tuned rule, and are in the archives already.
    if (read_file(part.built.table_source, SIZE_MAX).ends_with(part.contents.table)) continue;
    const fs::path source = tools.scratch(part.unit.name + "_table.cpp");
    const fs::path object = tools.scratch(part.built.table_member);
    write_file(source, part.contents.table);
    objects.push_back(
        {object, tools.version() + part.contents.table, tools.table_compilation(source, object)});
  }
  for (const Part& part : parts) {
    for (const UnitKernel& kernel : part.contents.kernels) {
      if (reuse.symbols.contains(kernel.symbol)) continue;
      const fs::path object = tools.scratch(kernel.symbol + ".o");
      objects.push_back({object, kernel.symbol,
                         [&, object] { write_file(object, part.unit.compile({kernel}, kernel.machine)); },
                         &kernel});
    }
  }
  return objects;
}

void make_objects(const std::vector<NewObject>& objects, const Tools& tools, const ObjectCache& cache,
                  const TunedLibrary::Progress& progress) {
  std::vector<const NewObject*> missing;
  std::vector<host::Process::Body> compilations;
  for (const NewObject& object : objects) {
    if (const std::optional<std::string> bytes = cache.find(object.cache_key)) {
      write_file(object.path, *bytes);
    } else {
      missing.push_back(&object);
      compilations.push_back(object.compile);
    }
  }
  if (missing.empty()) return;
  std::size_t done = 0;
  progress(done, missing.size());
  try {
    // Each is kept at once, so a run that is stopped loses little.
    host::run_all(compilations, INFINITY, [&] {
      cache.keep(missing[done]->cache_key, read_file(missing[done]->path, SIZE_MAX));
      progress(++done, missing.size());
    });
  } catch (const std::runtime_error& error) {
    const UnitKernel* kernel = missing.at(done)->kernel;
    if (kernel == nullptr) throw tools.failure(error.what());
    const std::string reason = fmt::format("cannot compile the kernel {}: {}", kernel->symbol, error.what());
    if (kernel->rule) kernel->rule->place().fail(reason);
    throw std::runtime_error(reason);
  }
}

}  // namespace

TunedLibrary::TunedLibrary(StockTree stock, const std::vector<Section>& schedules, const Progress& progress)
    : stock_(std::move(stock)) {
  ScheduleFolder folder = stock_folder();
  folder.tuned.insert(folder.tuned.begin(), schedules.begin(), schedules.end());
  std::vector<Unit> units = matmul_units();
  std::ranges::copy(move_units(), std::back_inserter(units));
  std::ranges::copy(pack_units(), std::back_inserter(units));
  units.push_back(decoder_unit());
  progress(0, stock_.units.size());
  for (const StockTree::BuiltUnit& built : stock_.units) {
    const Unit& unit = find_unit(units, built.name);
    parts_.push_back({unit, built, unit.contents(built.machines, folder)});
    progress(parts_.size(), stock_.units.size());
  }
}

std::vector<Section> TunedLibrary::tuned_rules() const {
  std::vector<Section> rules;
  for (const Part& part : parts_) std::ranges::copy(part.contents.tuned_rules, std::back_inserter(rules));
  return rules;
}

FileTree TunedLibrary::stock_files() const {
  FileTree tree;
  tree.read(stock_.prefix, stock_.include_folder);
  tree.read(stock_.prefix, stock_.library_folder);
  // A wheel holds no links. In their place it has nothing, or copies that would keep the stock rules.
  for (const auto& [name, shared] : stock_.shared_libraries) {
    tree.files.erase(shared.link);
    tree.links[shared.link] = shared.file.filename();
  }
  return tree;
}

FileTree TunedLibrary::build(const std::string& compiler, const Progress& progress) const {
  FileTree tree = stock_files();
  const Tools tools(compiler.empty() ? host::toolchain_of(stock_.target).compiler : compiler);
  const fs::path runtime = stock_.archives.front();
  const Reuse reuse = find_reuse(parts_, tools, stock_.prefix / runtime);
  const std::vector<NewObject> objects = list_new_objects(parts_, tools, reuse);
  // This program decides what a kernel is, and the runtime what a table is.
  const ObjectCache cache(digest(read_file(host::this_program(), SIZE_MAX)) + digest(tree.files.at(runtime)));
  make_objects(objects, tools, cache, progress);

  std::vector<fs::path> paths;
  for (const NewObject& object : objects) paths.push_back(object.path);
  for (const fs::path& archive : stock_.archives) {
    const fs::path copy = tools.scratch(archive.filename());
    write_file(copy, read_file(stock_.prefix / archive, SIZE_MAX));
    tools.edit_archive(copy, reuse.dropped_members, paths);
    tree.files[archive] = read_file(copy, SIZE_MAX);
  }
  for (const auto& [name, shared] : stock_.shared_libraries) {
    std::vector<fs::path> inputs = shared.inputs;
    for (const fs::path& archive : shared.archives) {
      const bool is_edited = std::ranges::count(stock_.archives, archive) != 0;
      inputs.push_back(is_edited ? tools.scratch(archive.filename()) : stock_.prefix / archive);
    }
    const fs::path library = tools.scratch(shared.file.filename());
    tools.link_shared(library, inputs, shared.link_options);
    tree.files[shared.file] = read_file(library, SIZE_MAX);
  }
  return tree;
}

}  // namespace tilewright::gen
