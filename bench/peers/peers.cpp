#include "peers/peers.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <stdexcept>

#include "harness/machine.h"
#include "tilewright/context.h"
#include "tilewright/version.h"

#if TILEWRIGHT_BENCH_ONEDNN
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#endif

namespace tilewright::bench {
namespace {

std::filesystem::path path_of(const char* library) {
  return std::filesystem::path(TILEWRIGHT_BENCH_PEERS) / "lib" / library;
}

std::string describe_openblas() {
  const auto config = find_function<const char*()>(kOpenBlas, "openblas_get_config");
  const auto core = find_function<const char*()>(kOpenBlas, "openblas_get_corename");
  return config != nullptr ? fmt::format("{}; kernels: {}", config(), core()) : kMissing;
}

std::string describe_blis() {
  const auto version = find_function<const char*()>(kBlis, "bli_info_get_version_str");
  if (version == nullptr) return kMissing;
  find_function<void()>(kBlis, "bli_init")();
  const int architecture = find_function<int()>(kBlis, "bli_arch_query_id")();
  return fmt::format("{}; kernels: {}", version(),
                     find_function<const char*(int)>(kBlis, "bli_arch_string")(architecture));
}

std::string describe_mkl() {
  struct Version {  // MKLVersion
    int major, minor, update, patch;
    const char *status, *build, *processor, *platform;
  } version{};
  const auto get = find_function<void(Version*)>(kMkl, "MKL_Get_Version");
  if (get == nullptr) return kMissing;
  get(&version);
  return fmt::format("{}.{}; kernels: {}", version.major, version.update, version.processor);
}

std::string describe_onednn() {
#if TILEWRIGHT_BENCH_ONEDNN
  const dnnl_version_t& version = *dnnl_version();
  return fmt::format("{}.{}.{}; kernels: {}", version.major, version.minor, version.patch,
                     dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()));
#else
  return kMissing;
#endif
}

std::string describe_libxsmm() {
  const auto init = find_function<void()>(kLibxsmm, "libxsmm_init");
  if (init == nullptr) return kMissing;
  init();
  return fmt::format("{}; kernels: {}", std::filesystem::canonical(path_of(kLibxsmm)).filename().string(),
                     find_function<const char*()>(kLibxsmm, "libxsmm_get_target_arch")());
}

std::vector<Library> usual_peers() {
  return {{"OpenBLAS", describe_openblas()},
          {"BLIS", describe_blis()},
          {"MKL", describe_mkl()},
          {"oneDNN", describe_onednn()},
          {"libxsmm", describe_libxsmm()}};
}

/// An empty value stands for a variable that must not be set.
std::map<std::string, std::string> environment_for(const Conditions& conditions) {
  std::map<std::string, std::string> variables = {
      {"OPENBLAS_CORETYPE", ""},
      {"OPENBLAS_L2_SIZE", ""},
      {"ORT_DISABLE_TELEMETRY", "1"},
      // Idle threads spin for a few milliseconds: far longer than the gap between two calls of a turn, but
      // short enough to wait out between turns.
      {"KMP_BLOCKTIME", "3"},
      {"OPENBLAS_THREAD_TIMEOUT", "23"},
  };
  for (const char* library : {"TILEWRIGHT", "OPENBLAS", "BLIS", "MKL", "OMP"}) {
    variables[std::string(library) + "_NUM_THREADS"] = std::to_string(conditions.threads);
  }
  if (conditions.cap == "avx2") {
    const bool amd = cpu_has("sse4a");
    variables["TILEWRIGHT_ISA"] = "avx2";
    variables["OPENBLAS_CORETYPE"] = amd ? "Zen" : "Haswell";
    // Otherwise it keeps the blocks of its AVX-512 kernels for a Zen 5, and its AVX2 dgemm crashes on them.
    if (amd) variables["OPENBLAS_L2_SIZE"] = "512";
    variables["BLIS_ARCH_TYPE"] = amd ? "zen3" : "haswell";
    variables["MKL_ENABLE_INSTRUCTIONS"] = "AVX2";
    variables["ONEDNN_MAX_CPU_ISA"] = "AVX2";
    variables["LIBXSMM_TARGET"] = "hsw";
  } else if (conditions.cap == "no-amx" && cpu_has("amx_tile")) {
    variables["OPENBLAS_CORETYPE"] = "Cooperlake";
    variables["MKL_ENABLE_INSTRUCTIONS"] = "AVX512_E3";
    variables["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_FP16";
    variables["LIBXSMM_TARGET"] = "cpx";
  }
  // On a CPU that it does not know, BLIS falls back to plain C, though it has kernels that would run. On a
  // Xeon whose name a virtual machine hides, it falls back to AVX2.
  if (conditions.cap != "avx2" && cpu_has("avx2") &&
      (describe_blis().ends_with("generic") ||
       (cpu_has("avx512vl") && describe_blis().ends_with("haswell")))) {
    variables["BLIS_ARCH_TYPE"] = cpu_has("avx512vl") ? "skx" : cpu_has("sse4a") ? "zen3" : "haswell";
  }
  return variables;
}

}  // namespace

void* find_symbol(const char* library, const char* name) {
  const std::filesystem::path path = path_of(library);
  if (!std::filesystem::exists(path)) return nullptr;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  return dlsym(handle, name);
}

std::vector<Library> libraries(const Suite& suite) {
  std::vector<Library> all = suite.peers != nullptr ? suite.peers() : usual_peers();
  all.insert(all.begin(), {kOurs, fmt::format("{}; kernels: {}", TILEWRIGHT_VERSION, instruction_set())});
  return all;
}

void restart_under(const Conditions& conditions, char** argv) {
  bool changed = false;
  for (const auto& [name, value] : environment_for(conditions)) {
    const char* current = std::getenv(name.c_str());
    if (value.empty() ? current == nullptr : current != nullptr && value == current) continue;
    changed = true;
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
  if (!changed) return;
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), argv);
  throw std::runtime_error(fmt::format("cannot restart: {}", std::strerror(errno)));
}

}  // namespace tilewright::bench
