// The C++ compiler, and the archiver and the symbol lister that come with it. Each runs in a child process.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "host/process.h"
#include "host/temporary_folder.h"

namespace tilewright::gen {

/// Each function throws std::runtime_error, with the tool's output, if a tool fails.
class Tools {
 public:
  using Path = std::filesystem::path;

  /// `compiler` is a command line.
  explicit Tools(std::string compiler);

  /// Where a file of that name may be kept while this lives.
  Path scratch(const Path& name) const { return folder_.path() / name; }

  /// What tells this compiler from others.
  const std::string& version() const { return version_; }

  /// What a child runs to compile a unit's table.
  host::Process::Body table_compilation(const Path& source, const Path& object) const;
  /// The error for a tool that has failed with that output.
  std::runtime_error failure(std::string_view output) const;

  /// The global symbols that each member of an archive defines.
  std::map<std::string, std::vector<std::string>> symbols_by_member(const Path& archive) const;
  /// An object replaces the member of the same name, if there is one.
  void edit_archive(const Path& archive, const std::vector<std::string>& removed,
                    const std::vector<Path>& objects) const;
  void link_shared(const Path& library, const std::vector<Path>& inputs,
                   const std::vector<std::string>& options) const;

 private:
  host::Process::Body shell(const std::string& command) const;
  std::string run(const std::string& command) const;
  std::string companion(std::string_view name) const;

  host::TemporaryFolder folder_;
  std::string compiler_;
  std::string version_;
};

}  // namespace tilewright::gen
