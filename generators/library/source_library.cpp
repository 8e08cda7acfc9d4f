#include "library/source_library.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "contract/kernel.h"
#include "files/digest.h"
#include "files/files.h"
#include "host/system.h"
#include "library/package_files.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

Paths operator+(Paths first, const Paths& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The stock archive does not show a change to the code for another system.
std::string digest_of_sources() {
  FileTree tree;
  tree.read(host::tool_folder(), "runtime");
  std::string digests;
  for (const auto& [name, bytes] : tree.files) digests += digest(bytes);
  return digest(digests);
}

/// Lists objects, which all get names of their own in the scratch folder, and then makes them together.
class Objects {
 public:
  Objects(const StockTree& stock, const Tools& tools) : stock_(stock), tools_(tools) {}

  /// The stock library's. Kernels come first and the largest of them first, so that the CPUs end together.
  Paths add_runtime(const std::vector<LibraryPart>& parts) {
    std::multimap<std::size_t, NewObject, std::greater<>> kernels;
    for (const LibraryPart& part : parts) {
      for (const Machine& machine : part.machines) {
        const auto count = std::ranges::count(part.contents.kernels, machine.isa,
                                              [](const UnitKernel& kernel) { return kernel.machine.isa; });
        if (count != 0) kernels.emplace(count, kernels_object(part, machine));
      }
    }
    Paths paths;
    for (const auto& [count, object] : kernels) paths.push_back(add(object));
    for (const LibraryPart& part : parts) {
      if (!part.contents.table.empty()) paths.push_back(add(table_object(part, tools_, plain_options())));
    }
    return paths + add_sources("tilewright");
  }

  Paths add_sources(const std::string& library) {
    Paths paths;
    for (const StockTree::Source& source : stock_.sources.at(library)) {
      const bool is_plain = source.options == Tools::Options{"-O2"};
      const Tools::Options options = is_plain ? plain_options() : runtime_options(source.options);
      const fs::path folder = source.path.parent_path().filename();
      paths.push_back(add_source(
          source.path, fmt::format("{}_{}", folder.string(), source.path.stem().string()), options));
    }
    return paths;
  }

  /// A linker for ELF cannot export a hidden symbol, so the C interface is compiled again, as one unit.
  fs::path add_visible_entry_points() {
    std::string text;
    for (const StockTree::Source& source : stock_.sources.at("c")) text += read_file(source.path, SIZE_MAX);
    write_file(tools_.scratch("entry_points.cpp"), text);
    return add_source(tools_.scratch("entry_points.cpp"), "entry_points",
                      runtime_options({"-O2", "-fvisibility=default", "-fno-semantic-interposition"}));
  }

  void make(const Progress& progress) const {
    write_file(headers(), fmt::format("#include <{}>\n", fmt::join(stock_.headers, ">\n#include <")));
    const host::Process::Body precompile =
        tools_.compilation(headers(), headers() += ".gch", runtime_options({"-O2"}));
    make_objects(objects_, stock_, tools_, progress, precompile);
  }

 private:
  fs::path add(const NewObject& object) { return objects_.emplace_back(object).path; }

  fs::path add_source(const fs::path& source, const std::string& name, const Tools::Options& options) {
    const fs::path object = tools_.scratch(name + ".o");
    // The path of the precompiled headers is another in each run.
    std::string key = tools_.version() + sources_digest_ + name + read_file(source, SIZE_MAX);
    for (const std::string& option : options) key += option.starts_with('-') ? option : "";
    return add({object, key, tools_.compilation(source, object, options)});
  }

  NewObject kernels_object(const LibraryPart& part, const Machine& machine) const {
    const std::string name = fmt::format("{}_{}", part.unit.name, machine.isa_name());
    const fs::path object = tools_.scratch(name + "_kernels.o");
    std::string key = machine.target + " " + name;
    for (const UnitKernel& kernel : part.contents.kernels) {
      if (kernel.machine.isa == machine.isa) key += " " + kernel.symbol;
    }
    return {object, key,
            [&, object] { write_file(object, part.unit.compile(part.contents.kernels, machine)); },
            [name](const char* output) {
              throw std::runtime_error(fmt::format("cannot compile the kernels {}: {}", name, output));
            }};
  }

  Tools::Options runtime_options(const Tools::Options& own) const {
    Tools::Options options = stock_.options;
    if (tools_.compiler().is_gcc()) std::ranges::copy(stock_.gcc_options, std::back_inserter(options));
    options.emplace_back("-fvisibility=hidden");
    std::ranges::copy(own, std::back_inserter(options));
    return options;
  }

  /// For a source with no options of its own, which the precompiled headers serve.
  Tools::Options plain_options() const {
    return runtime_options(tools_.compiler().is_gcc()
                               ? Tools::Options{"-O2", "-include", headers()}
                               : Tools::Options{"-O2", "-include-pch", headers() += ".gch"});
  }

  fs::path headers() const { return tools_.scratch("precompiled.h"); }

  const StockTree& stock_;
  const Tools& tools_;
  std::string sources_digest_ = digest_of_sources();
  std::vector<NewObject> objects_;
};

/// Halide's LLVM can list the symbols of every target's objects, which the build machine's `ar` cannot.
fs::path make_archive(const Tools& tools, const std::string& name, const Paths& objects,
                      ObjectFormat format) {
  // Every linker but Apple's reads the kind of archive that Linux has.
  const Halide::Target kind(format == ObjectFormat::mach_o ? "arm-64-osx" : host_target());
  const fs::path path = tools.scratch(name);
  // It changes the current folder while it works.
  host::run_all({[&] { Halide::create_static_library({objects.begin(), objects.end()}, kind, path); }},
                INFINITY);
  return path;
}

/// With only options that zig's linker takes too.
void link_shared_object(const StockTree::SharedLibrary& library, const Paths& inputs, const Tools& tools,
                        FileTree& tree) {
  const fs::path name = library.file.filename();
  std::vector<std::string> exports = library.functions;
  exports.insert(exports.end(), library.data.begin(), library.data.end());
  write_file(tools.scratch("exports.map"),
             fmt::format("{{ global: {}; local: *; }};\n", fmt::join(exports, "; ")));
  tree.files[library.file] = tools.link(
      name, inputs,
      {"-shared", "-static-libgcc", "-Wl,--gc-sections,--as-needed,-soname=" + name.string(), "-Xlinker",
       "--version-script=" + tools.scratch("exports.map").string(), "-lpthread", "-lm"});
  tree.links[library.link] = name;
}

/// The list of exports is installed too. Microsoft's `lib` can make an import library from it.
void link_dll(const StockTree& stock, Paths inputs, const Tools& tools, FileTree& tree) {
  const StockTree::SharedLibrary& library = stock.shared_libraries.at("c");
  const std::string exports =
      fmt::format("LIBRARY {}\nEXPORTS\n{}\n{}\n{} DATA\n", kDllName, detail::kStackProbeSymbol,
                  fmt::join(library.functions, "\n"), fmt::join(library.data, " DATA\n"));
  inputs.insert(inputs.begin(), tools.scratch("tilewright_c.def"));
  write_file(inputs.front(), exports);
  const fs::path imports = tools.scratch(kImportLibraryName);
  Tools::Options options = {"-shared", "-s", "-Xlinker", "--out-implib", "-Xlinker", imports};
  // The DLL needs none of GCC's own, and the same inputs give the same bytes.
  if (tools.compiler().is_gcc())
    options.insert(options.end(), {"-static", "-Wl,--no-insert-timestamp,--disable-auto-image-base"});
  tree.files[fs::path("bin") / kDllName] = tools.link(kDllName, inputs, options);
  tree.files[stock.library_folder / kImportLibraryName] = read_file(imports, SIZE_MAX);
  tree.files[stock.library_folder / "tilewright_c.def"] = exports;
}

}  // namespace

FileTree build_library(const StockTree& stock, const std::vector<LibraryPart>& parts, const Tools& tools,
                       const Progress& progress) {
  const std::string target = parts.front().machines.front().target;
  const ObjectFormat format = object_format(target);
  // These are the choices of runtime/blas/blas.cmake and runtime/shared/shared.cmake.
  const bool is_linux = format == ObjectFormat::elf;
  const bool has_blas = stock.sources.contains("cblas") && (is_linux || format == ObjectFormat::wasm);
  const bool has_shared_c = stock.sources.contains("c");

  Objects objects(stock, tools);
  const Paths entry_points = is_linux && has_shared_c ? Paths{objects.add_visible_entry_points()} : Paths();
  const Paths runtime = objects.add_runtime(parts);
  const Paths weights = objects.add_sources("weights");
  const Paths blas = has_blas ? objects.add_sources("cblas") : Paths();
  objects.make(progress);

  FileTree tree;
  const auto add_archive = [&](const std::string& name, const Paths& members) {
    const fs::path path = make_archive(tools, name, members, format);
    tree.files[stock.library_folder / name] = read_file(path, SIZE_MAX);
    return path;
  };
  const Paths archives = {add_archive("libtilewright_weights.a", weights),
                          add_archive("libtilewright.a", runtime)};
  if (has_blas) add_archive("libtilewright_cblas.a", blas + runtime);
  if (has_blas && is_linux)
    link_shared_object(stock.shared_libraries.at("cblas"), blas + archives, tools, tree);
  if (has_shared_c && is_linux)
    link_shared_object(stock.shared_libraries.at("c"), entry_points + archives, tools, tree);
  if (has_shared_c && format == ObjectFormat::coff) link_dll(stock, archives, tools, tree);
  add_package_files(stock, target, tree);
  return tree;
}

fs::path build_runtime_archive(const StockTree& stock, const std::vector<LibraryPart>& parts,
                               const Tools& tools, const Progress& progress) {
  Objects objects(stock, tools);
  const Paths runtime = objects.add_runtime(parts);
  objects.make(progress);
  return make_archive(tools, "libtilewright.a", runtime,
                      object_format(parts.front().machines.front().target));
}

}  // namespace tilewright::gen
