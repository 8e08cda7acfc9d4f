#include "cli/link_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "host/process.h"
#include "host/system.h"
#include "host/toolchain.h"
#include "library/stock_tree.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

/// A name that starts with a hyphen would be an option.
std::string path_word(const fs::path& path) {
  return host::shell_word(path.string().starts_with('-') ? "." / path : path);
}

std::optional<std::string> c_compiler(const std::string& target) {
  // This machine's runtime is there already, so no C++ compiler is needed.
  if (target == gen::host_target()) return std::string(host::toolchain_of(target).c_compiler);
  try {
    return host::find_compiler(target).c;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::string isa_option(const std::vector<gen::Machine>& machines) {
  if (machines.size() == gen::machines_of(machines.front().target).size()) return "";
  std::vector<std::string> names;
  for (const gen::Machine& machine : machines) names.emplace_back(machine.isa_name());
  return fmt::format(" --isa {}", fmt::join(names, ","));
}

}  // namespace

std::string link_lines(const std::vector<gen::Machine>& machines, const fs::path& archive,
                       bool has_weights_file) {
  // A build with CMAKE_SKIP_INSTALL_RULES has no runtime to point to.
  if (std::error_code ignored; !fs::exists(host::tool_folder() / "stock", ignored)) return "";
  const gen::StockTree stock;
  const std::string& target = machines.front().target;
  const host::Toolchain& toolchain = host::toolchain_of(target);
  std::string lines = "To link it into an app:\n";
  std::optional<std::string> compiler = c_compiler(target);
  if (!compiler) {
    lines += "  pip install ziglang\n";
    compiler = fmt::format("python3 -m ziglang cc -target {}", toolchain.zig_target);
  }
  fs::path prefix = host::install_prefix();
  if (target != gen::host_target()) {
    prefix = archive.parent_path() / target;
    lines += fmt::format("  tilewright library --target {}{} -o {}\n", target, isa_option(machines),
                         path_word(prefix));
  } else if (std::error_code ignored; !fs::exists(prefix / stock.include_folder / "tilewright", ignored)) {
    prefix = stock.prefix;  // the command is in a build folder, or was installed alone
  }
  return lines + fmt::format("  {} app.c -I{} -I{} {} -L{} {}-ltilewright{}{} -o app{}\n", *compiler,
                             path_word(archive.parent_path()), path_word(prefix / stock.include_folder),
                             path_word(archive), path_word(prefix / stock.library_folder),
                             has_weights_file ? "-ltilewright_weights " : "",
                             toolchain.link_flags.empty() ? "" : " ", toolchain.link_flags,
                             gen::object_format(target) == gen::ObjectFormat::coff ? ".exe" : "");
}

}  // namespace tilewright::cli
