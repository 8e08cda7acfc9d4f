#include "library/package_files.h"

#include <fmt/format.h>

#include "files/files.h"
#include "files/input_error.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPackageFolder = "cmake/tilewright";
constexpr const char* kMachineFile = "tilewright-machine.cmake";
constexpr std::string_view kMachineStart = "set(TILEWRIGHT_TARGET ";

/// An imported target of CMake, as the build exports it.
struct Imported {
  std::string name;
  const char* kind;
  fs::path file;  // from the prefix
  std::string properties;
};

std::vector<Imported> list_imported(const StockTree& stock, bool is_windows) {
  const fs::path& lib = stock.library_folder;
  const std::string system = is_windows ? "" : "pthread;m";
  const auto links = [](const std::string& others) {
    return fmt::format("INTERFACE_LINK_LIBRARIES \"{}\"", others);
  };
  const auto soname = [](const fs::path& file) { return "IMPORTED_SONAME " + file.filename().string(); };
  const std::string headers = fmt::format("INTERFACE_INCLUDE_DIRECTORIES \"${{tilewright_root}}/{}\" ",
                                          stock.include_folder.string());
  std::vector<Imported> all = {
      {"tilewright", "STATIC", lib / "libtilewright.a",
       headers + links(system) + " INTERFACE_COMPILE_FEATURES cxx_std_20"},
      {"weights", "STATIC", lib / "libtilewright_weights.a", links("tilewright::tilewright")},
      {"cblas_static", "STATIC", lib / "libtilewright_cblas.a", links(system)},
      {"c", "SHARED", fs::path("bin") / kDllName,
       headers +
           fmt::format("IMPORTED_IMPLIB \"${{tilewright_root}}/{}\"", (lib / kImportLibraryName).string())}};
  for (const auto& [name, shared] : stock.shared_libraries)
    all.push_back(
        {name, "SHARED", shared.file, (name == "c" ? headers + links("m") + " " : "") + soname(shared.file)});
  return all;
}

std::string targets_file(const StockTree& stock, const FileTree& tree, bool is_windows) {
  std::string text = fmt::format(
      "# Written by `tilewright library`.\n"
      "if(TARGET tilewright::tilewright)\n  return()\nendif()\n"
      "get_filename_component(tilewright_root \"${{CMAKE_CURRENT_LIST_DIR}}/{}\" ABSOLUTE)\n",
      fs::path("/").lexically_relative("/" / stock.library_folder / kPackageFolder).string());
  for (const Imported& each : list_imported(stock, is_windows)) {
    if (!tree.files.contains(each.file)) continue;
    text += fmt::format(
        "add_library(tilewright::{0} {1} IMPORTED)\n"
        "set_target_properties(tilewright::{0} PROPERTIES IMPORTED_LOCATION \"${{tilewright_root}}/{2}\"\n  "
        "{3})\n",
        each.name, each.kind, each.file.string(), each.properties);
  }
  return text;
}

/// Whether the library that a pkg-config file is named after is there.
bool has_library(const StockTree& stock, const FileTree& tree, const std::string& name) {
  const auto has = [&](const std::string& file) {
    return tree.files.contains(stock.library_folder / file) ||
           tree.links.contains(stock.library_folder / file);
  };
  return has("lib" + name + ".a") || has("lib" + name + ".so") || has(name + ".lib");
}

}  // namespace

void add_package_files(const StockTree& stock, const std::string& target, FileTree& tree) {
  const bool is_windows = object_format(target) == ObjectFormat::coff;
  const fs::path package = stock.library_folder / kPackageFolder;
  FileTree text;
  text.read(stock.prefix, stock.include_folder);
  text.read(stock.prefix, package);
  text.read(stock.prefix, stock.library_folder / "pkgconfig");
  for (auto& [path, bytes] : text.files) {
    if (path.filename().string().starts_with("tilewright-targets")) continue;
    if (path.extension() == ".pc") {
      if (!has_library(stock, tree, path.stem())) continue;
      constexpr std::string_view kThreads = " -lpthread";
      if (const std::size_t at = bytes.find(kThreads); is_windows && at != std::string::npos)
        bytes.erase(at, kThreads.size());
    }
    tree.files[path] = bytes;
  }
  tree.files[package / kMachineFile] = fmt::format("{}{})\n", kMachineStart, target);
  tree.files[package / "tilewright-targets.cmake"] = targets_file(stock, tree, is_windows);
}

void check_target_of_prefix(const StockTree& stock, const fs::path& prefix, const std::string& target) {
  const fs::path path = prefix / stock.library_folder / kPackageFolder / kMachineFile;
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return;
  const std::string text = read_file(path, 1 << 10);
  if (!text.starts_with(kMachineStart)) return;
  const std::string other = text.substr(kMachineStart.size(), text.find(')') - kMachineStart.size());
  if (other != target) {
    throw InputError(
        fmt::format("{}: error: cannot write it: it holds the libraries for {}; use another folder for {}",
                    prefix.string(), other, target));
  }
}

}  // namespace tilewright::gen
