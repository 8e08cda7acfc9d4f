// The C++ compiler, and the archiver and the symbol lister that come with it. Each runs in a child process.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "host/process.h"
#include "host/temporary_folder.h"
#include "host/toolchain.h"

namespace tilewright::gen {

/// Each function throws std::runtime_error, with the tool's output, if a tool fails.
class Tools {
 public:
  using Path = std::filesystem::path;
  using Options = std::vector<std::string>;

  /// `command` is the compiler's command line, or empty for the one that host::find_compiler finds.
  Tools(const std::string& target, const std::string& command);

  const host::Compiler& compiler() const { return compiler_; }

  /// Where a file of that name may be kept while this lives.
  Path scratch(const Path& name) const { return folder_.path() / name; }

  /// What tells this compiler from others.
  std::string version() const { return compiler_.cxx + compiler_.macros; }

  /// What a child runs to compile a source that includes the runtime's headers, or to precompile a header.
  host::Process::Body compilation(const Path& source, const Path& object, const Options& options) const;
  /// The error for a tool that has failed with that output.
  std::runtime_error failure(std::string_view output) const;

  /// The global symbols that each member of an archive defines.
  std::map<std::string, std::vector<std::string>> symbols_by_member(const Path& archive) const;
  /// An object replaces the member of the same name, if there is one.
  void edit_archive(const Path& archive, const std::vector<std::string>& removed,
                    const std::vector<Path>& objects) const;
  /// Returns the bytes of the result, whose file is `name` in the scratch folder.
  std::string link(const Path& name, const std::vector<Path>& inputs, const Options& options) const;

 private:
  host::Process::Body shell(const std::string& command) const;
  std::string run(const std::string& command) const;
  std::string companion(std::string_view name) const;

  host::TemporaryFolder folder_;
  host::Compiler compiler_;
};

}  // namespace tilewright::gen
