#include "library/file_tree.h"

#include <fmt/format.h>

#include <random>
#include <ranges>

#include "files/files.h"
#include "files/input_error.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;

void require_written(const fs::path& path, const std::error_code& error) {
  if (error) throw InputError(fmt::format("{}: error: cannot write it: {}", path.string(), error.message()));
}

bool holds(const fs::path& path, const std::string& bytes) {
  std::error_code error;
  return fs::file_size(path, error) == bytes.size() && read_file(path, SIZE_MAX) == bytes;
}

/// The first of `path` and the folders above it that does not exist yet, from the top; or else `path`.
fs::path first_missing(fs::path path) {
  for (std::error_code error; path.has_parent_path() && path.has_relative_path() &&
                              fs::status(path.parent_path(), error).type() == fs::file_type::not_found;)
    path = path.parent_path();
  return path;
}

/// The folders and links that a write has made so far. Unless it finishes, they are removed again.
class Scaffold {
 public:
  Scaffold() = default;
  Scaffold(const Scaffold&) = delete;
  Scaffold& operator=(const Scaffold&) = delete;
  ~Scaffold() {
    std::error_code ignored;
    for (const auto& [hidden, path] : links_) fs::remove(hidden, ignored);
    for (const fs::path& folder : std::views::reverse(folders_)) fs::remove(folder, ignored);
  }

  void add_folders_of(const fs::path& file) {
    fs::path folder;
    for (const fs::path& step : file.parent_path()) {
      folder /= step;
      std::error_code error;
      if (fs::is_directory(folder, error)) continue;
      if (fs::create_directory(folder, error)) folders_.push_back(folder);
      require_written(folder, error);
    }
  }

  /// A link cannot replace a file, so it gets a hidden name first.
  void add_link(const fs::path& path, const fs::path& target) {
    std::error_code error;
    if (fs::read_symlink(path, error) == target) return;
    const fs::path hidden =
        path.parent_path() / fmt::format(".tilewright-{:08x}.partial", std::random_device()());
    fs::create_symlink(target, hidden, error);
    require_written(path, error);
    links_.emplace(hidden, path);
  }

  void finish() {
    folders_.clear();
    for (const auto& [hidden, path] : links_) {
      std::error_code error;
      fs::rename(hidden, path, error);
      require_written(path, error);
    }
    links_.clear();
  }

 private:
  std::vector<fs::path> folders_;
  std::map<fs::path, fs::path> links_;
};

}  // namespace

void FileTree::read(const fs::path& prefix, const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(prefix / folder, error)) {
    const fs::path name = entry.path().lexically_relative(prefix);
    // A link that leaves its folder is how some package managers install a plain file.
    if (entry.is_symlink() && !fs::read_symlink(entry).has_parent_path()) {
      links[name] = fs::read_symlink(entry);
    } else if (!entry.is_directory()) {
      files[name] = read_file(entry, SIZE_MAX);
    }
  }
  if (error)
    throw InputError(
        fmt::format("{}: error: cannot read it: {}", (prefix / folder).string(), error.message()));
}

void FileTree::check_writable(const fs::path& prefix) const {
  const auto check = [&](const fs::path& name) { OutputFiles().write(first_missing(prefix / name), {""}); };
  for (const auto& [name, bytes] : files) check(name);
  for (const auto& [name, target] : links) check(name);
}

void FileTree::write(const fs::path& prefix) const {
  Scaffold scaffold;
  OutputFiles output;
  for (const auto& [name, bytes] : files) {
    scaffold.add_folders_of(prefix / name);
    if (!holds(prefix / name, bytes)) output.write(prefix / name, {bytes});
  }
  for (const auto& [name, target] : links) scaffold.add_link(prefix / name, target);
  output.commit();
  scaffold.finish();
}

}  // namespace tilewright::gen
