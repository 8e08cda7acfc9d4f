// The C++ compiler that the tool runs for each target.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::host {

struct Toolchain {
  std::string_view target;
  /// The usual compilers, as in cmake/toolchains, and Debian's packages for them. macOS has none.
  std::string_view c_compiler, cxx_compiler, packages;
  std::string_view zig_target;
  /// What a compiler for this target defines.
  std::string_view architecture_macro, system_macro;
  /// What a program's link line ends with.
  std::string_view link_flags;
};

/// `target` must be a valid one.
const Toolchain& toolchain_of(std::string_view target);

struct Compiler {
  bool defines(std::string_view macro) const;
  /// Whether it links the archives that came with this program. They need a glibc as new as its own, and
  /// GNU's C++ library and binutils.
  bool links_our_archives() const;
  /// zig comes with no binutils, and its linker lacks some of GNU's options.
  bool is_zig() const { return !is_gcc() && cxx.find("zig") != std::string::npos; }
  bool is_gcc() const { return !defines("__clang__"); }

  /// Command lines. A compiler that the user has named serves as both.
  std::string cxx, c;
  /// What it defines for a source of the runtime. This also tells it from other compilers.
  std::string macros = {};
};

/// The first of these that works: the target's usual compiler, and the zig of the PyPI package `ziglang`.
/// Throws std::runtime_error, with the commands that install them, if neither does. zig cannot link glibc
/// statically, so for a static program it is given musl.
Compiler find_compiler(std::string_view target, bool is_for_static_program = false);

/// `command` comes from --cxx. Throws std::runtime_error unless it compiles C++20 for that target.
Compiler named_compiler(std::string_view target, const std::string& command);

}  // namespace tilewright::host
