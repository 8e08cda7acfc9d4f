# tilewright_add_library(NAME PROGRAM file [SCHEDULE file.toml] [FUNCTION name] [DIMS name=N...] [ISAS isa...]
#                        [WEIGHTS_FILE] [QUANTIZE_ACTIVATIONS])
#
# Makes the target NAME, which compiles an MLIR or ONNX file for the machine that this build is for, and again whenever
# that file, the schedule or the tilewright command changes. What links it may include NAME.h, and gets the runtime.
# With WEIGHTS_FILE, the weights go to a file of their own, whose path is in the target's property
# TILEWRIGHT_WEIGHTS_FILE.

# A project that takes tilewright by FetchContent does not see its variables.
set_property(GLOBAL PROPERTY TILEWRIGHT_TARGET ${TILEWRIGHT_TARGET})

function(tilewright_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "WEIGHTS_FILE;QUANTIZE_ACTIVATIONS" "PROGRAM;SCHEDULE;FUNCTION" "DIMS;ISAS")
  if(NOT DEFINED arg_PROGRAM OR DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "Usage: tilewright_add_library(NAME PROGRAM file [SCHEDULE file.toml] [FUNCTION name] "
      "[DIMS name=N...] [ISAS isa...] [WEIGHTS_FILE] [QUANTIZE_ACTIVATIONS])")
  endif()
  if(NOT TARGET tilewright::cli)
    message(FATAL_ERROR "tilewright_add_library needs the tilewright command. Put it on the PATH, or set "
      "TILEWRIGHT_COMMAND to it.")
  endif()

  get_property(target GLOBAL PROPERTY TILEWRIGHT_TARGET)
  get_filename_component(program "${arg_PROGRAM}" ABSOLUTE)
  set(inputs "${program}")
  set(options --name ${name} --target ${target} --quiet)
  if(DEFINED arg_SCHEDULE)
    get_filename_component(schedule "${arg_SCHEDULE}" ABSOLUTE)
    list(APPEND inputs "${schedule}")
    list(APPEND options --schedule "${schedule}")
  endif()
  if(DEFINED arg_FUNCTION)
    list(APPEND options --function "${arg_FUNCTION}")
  endif()
  foreach(dimension IN LISTS arg_DIMS)
    list(APPEND options --dim "${dimension}")
  endforeach()
  foreach(isa IN LISTS arg_ISAS)
    list(APPEND options --isa ${isa})
  endforeach()
  if(arg_QUANTIZE_ACTIVATIONS)
    list(APPEND options --quantize-activations)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tilewright")
  set(outputs "${folder}/lib${name}.a" "${folder}/${name}.h")
  if(arg_WEIGHTS_FILE)
    list(APPEND options --weights-file)
    list(APPEND outputs "${folder}/${name}.safetensors")
  endif()
  add_custom_command(OUTPUT ${outputs}
    COMMAND tilewright::cli compile "${program}" -o "${folder}" ${options}
    DEPENDS ${inputs} tilewright::cli "$<TARGET_FILE:tilewright::cli>"
    COMMENT "Compiling ${name} with tilewright" VERBATIM)
  add_custom_target(${name}_compile DEPENDS ${outputs})
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_compile)
  target_include_directories(${name} INTERFACE "${folder}")
  # As an imported archive, it keeps its place before the runtime on the link line.
  add_library(${name}::archive STATIC IMPORTED GLOBAL)
  set_target_properties(${name}::archive PROPERTIES IMPORTED_LOCATION "${folder}/lib${name}.a"
    INTERFACE_LINK_LIBRARIES tilewright::tilewright)
  target_link_libraries(${name} INTERFACE ${name}::archive tilewright::tilewright)
  if(arg_WEIGHTS_FILE)
    target_link_libraries(${name} INTERFACE tilewright::weights)
    set_target_properties(${name} PROPERTIES TILEWRIGHT_WEIGHTS_FILE "${folder}/${name}.safetensors")
  endif()
endfunction()
