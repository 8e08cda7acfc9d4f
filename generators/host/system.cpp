#include "host/system.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "os/machine.h"

namespace tilewright::host {

std::string cpu_name() {
  const std::string name = detail::os::cpu_name().text;
  return name.empty() ? "unknown" : name;
}

std::int64_t memory_bytes() { return std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

std::filesystem::path this_program() { return "/proc/self/exe"; }

std::filesystem::path tool_folder() {
  return (std::filesystem::read_symlink(this_program()).parent_path() / TILEWRIGHT_TOOL_FOLDER)
      .lexically_normal();
}

std::filesystem::path install_prefix() {
  const std::filesystem::path folder = std::filesystem::canonical(this_program()).parent_path();
  return std::filesystem::canonical(folder / TILEWRIGHT_PREFIX_FROM_COMMAND);
}

std::filesystem::path standard_input() { return "/dev/stdin"; }

std::optional<std::filesystem::path> cache_folder() {
  if (const char* chosen = std::getenv("XDG_CACHE_HOME"); chosen != nullptr && *chosen == '/') return chosen;
  if (const char* home = std::getenv("HOME")) return std::filesystem::path(home) / ".cache";
  return std::nullopt;
}

void* library_function(const char* symbol) {
  if (void* function = dlsym(RTLD_NEXT, symbol)) return function;
  throw std::runtime_error(std::string("no shared library defines ") + symbol);
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

std::optional<int> terminal_columns() {
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace tilewright::host
