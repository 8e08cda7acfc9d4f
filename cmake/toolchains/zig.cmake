# For a toolchain file that has set `zig_target`: the compilers of the PyPI package ziglang.
execute_process(COMMAND python3 -c "import ziglang; print(ziglang.__path__[0])" WORKING_DIRECTORY /
  OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT zig_folder)
  message(FATAL_ERROR "Found no compiler for ${zig_target}. This installs one: pip install ziglang")
endif()
set(CMAKE_C_COMPILER "${zig_folder}/zig" cc -target ${zig_target})
set(CMAKE_CXX_COMPILER "${zig_folder}/zig" c++ -target ${zig_target})
foreach(language C CXX)
  # Otherwise zig adds debug information to every build, and a sanitizer to one that is not optimised.
  string(APPEND CMAKE_${language}_FLAGS_INIT " -g0 -fno-sanitize=undefined")
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "\"${zig_folder}/zig\" ar qcs <TARGET> <OBJECTS>")
endforeach()
# zig's linker lacks the option for this, and its driver does not take CMake's precompiled headers.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
