// Builds the probe for a target, and links it again whenever it needs more kernels.
#pragma once

#include <filesystem>
#include <map>

#include "kernels/matmul_kernels.h"

namespace tilewright::tuning {

class ProbeBuilder {
 public:
  /// `compiler` is a command line, or empty to find one. The files go in `folder`. For another target, or a
  /// compiler that cannot link our archive, this compiles the runtime too. Throws std::runtime_error.
  ProbeBuilder(const std::string& target, const std::string& compiler, bool is_static,
               std::filesystem::path folder);

  std::filesystem::path program() const { return folder_ / "tilewright-probe"; }
  bool has_built_runtime() const { return has_built_runtime_; }

  /// Its place in the probe's list, or one of the negative numbers of protocol.h.
  std::int32_t number_of(const gen::KernelRecipe& kernel) const;

  /// False if the deadline passed first. Throws std::runtime_error if a kernel does not compile. The probe
  /// has the kernels once it has been linked.
  bool compile(const std::vector<gen::KernelRecipe>& kernels, double deadline);
  /// Does nothing if the program is up to date.
  void link();

 private:
  void prefer_quick_linker();
  void build_runtime(const std::string& target);

  std::filesystem::path folder_;
  std::string compiler_;
  std::string link_flags_;
  std::vector<std::filesystem::path> runtime_;
  bool has_built_runtime_ = false;
  std::map<std::string, std::int32_t> numbers_;
  std::ptrdiff_t linked_ = -1;  // kernels
};

/// The release, and a digest of this program and of the runtime that it measures.
std::string kernel_version();

}  // namespace tilewright::tuning
