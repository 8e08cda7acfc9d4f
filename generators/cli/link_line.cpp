#include "cli/link_line.h"

#include <fmt/format.h>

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

/// Only `library` needs the compiler, and it says how to get one.
std::string c_compiler(const host::Toolchain& toolchain) {
  if (toolchain.target == gen::host_target()) return std::string(toolchain.c_compiler);
  try {
    return host::find_compiler(toolchain.target).c;
  } catch (const std::runtime_error&) {
    return fmt::format("python3 -m ziglang cc -target {}", toolchain.zig_target);
  }
}

}  // namespace

std::string link_lines(const std::string& target, const fs::path& archive, bool has_weights_file) {
  // A build with CMAKE_SKIP_INSTALL_RULES has no runtime to point to.
  if (std::error_code ignored; !fs::exists(host::tool_folder() / "stock", ignored)) return "";
  const gen::StockTree stock;
  std::string lines = "To link it into an app:\n";
  fs::path prefix = host::install_prefix();
  if (target != gen::host_target()) {
    prefix = archive.parent_path() / target;
    lines += fmt::format("  tilewright library --target {} -o {}\n", target, path_word(prefix));
  } else if (std::error_code ignored; !fs::exists(prefix / stock.include_folder / "tilewright", ignored)) {
    prefix = stock.prefix;  // the command is in a build folder, or was installed alone
  }
  const host::Toolchain& toolchain = host::toolchain_of(target);
  return lines + fmt::format("  {} app.c -I{} -I{} {} -L{} {}-ltilewright{}{} -o app\n",
                             c_compiler(toolchain), path_word(archive.parent_path()),
                             path_word(prefix / stock.include_folder), path_word(archive),
                             path_word(prefix / stock.library_folder),
                             has_weights_file ? "-ltilewright_weights " : "",
                             toolchain.link_flags.empty() ? "" : " ", toolchain.link_flags);
}

}  // namespace tilewright::cli
