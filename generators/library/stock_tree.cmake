# The command's own copy of the stock library, which stock_tree.h describes. It lies beside Halide, in the build tree
# as when it is installed. Installing the component `runtime` makes it, so its names are those of `make install`.
get_target_property(folder tilewright_cli TILEWRIGHT_TOOL_FOLDER)
cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} NORMALIZE)
set(stock ${folder}/stock/${TILEWRIGHT_TARGET})

# Sets `result` to a TOML list. Its items may come from generator expressions.
function(tilewright_toml_list result)
  set(${result} "['$<JOIN:${ARGN},'$<COMMA> '>']" PARENT_SCOPE)
endfunction()

set(archives $<TARGET_FILE_NAME:tilewright>)
if(TARGET tilewright_cblas_static)
  list(APPEND archives $<TARGET_FILE_NAME:tilewright_cblas_static>)
endif()
tilewright_toml_list(archives ${archives})
cmake_path(GET CMAKE_INSTALL_INCLUDEDIR RELATIVE_PART include_folder)
cmake_path(GET CMAKE_INSTALL_LIBDIR RELATIVE_PART library_folder)
set(parts "include = '${include_folder}'\nlib = '${library_folder}'\narchives = ${archives}\n")
set(keys isas options gcc_options headers)
set(variables TILEWRIGHT_ISAS runtime_options runtime_gcc_options runtime_headers)
foreach(key variable IN ZIP_LISTS keys variables)
  tilewright_toml_list(items ${${variable}})
  string(APPEND parts "${key} = ${items}\n")
endforeach()

# Adds the sources of `target` to `parts`, as those of the library `name`. Units are listed apart.
function(tilewright_list_sources name target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(optimisation ${target} TILEWRIGHT_OPTIMISATION)
  list(FILTER sources EXCLUDE REGEX "/units/[^/]+$")
  foreach(source IN LISTS sources)
    get_property(options SOURCE ${source} PROPERTY COMPILE_OPTIONS)
    list(TRANSFORM options REPLACE "^[$]<.*:(-Os)>$" "\\1")
    tilewright_toml_list(options ${optimisation} ${options})
    set(is_generated false)
    if(IS_ABSOLUTE ${source})
      set(is_generated true)
      list(APPEND generated_sources ${source})
      cmake_path(GET source FILENAME source)
    endif()
    string(APPEND parts
      "\n[[source]]\nlibrary = '${name}'\npath = '${source}'\nis_generated = ${is_generated}\noptions = ${options}\n")
  endforeach()
  return(PROPAGATE parts generated_sources)
endfunction()
set(generated_sources "")
tilewright_list_sources(tilewright tilewright)
tilewright_list_sources(weights tilewright_weights)

get_target_property(system_libraries tilewright INTERFACE_LINK_LIBRARIES)
list(TRANSFORM system_libraries PREPEND -l)
get_property(shared_libraries GLOBAL PROPERTY TILEWRIGHT_SHARED_LIBRARIES)
set(copy_inputs "")
foreach(library IN LISTS shared_libraries)
  get_target_property(name ${library} EXPORT_NAME)
  get_target_property(inputs ${library} TILEWRIGHT_INPUTS)
  list(APPEND copy_inputs COMMAND ${CMAKE_COMMAND} -E make_directory ${stock}/shared/${name}
    COMMAND ${CMAKE_COMMAND} -E copy ${inputs} ${stock}/shared/${name}
    COMMAND ${CMAKE_NM} --dynamic --defined-only --portability $<TARGET_FILE:${library}> > ${stock}/shared/${name}/exports.txt)
  get_target_property(objects ${library} TILEWRIGHT_OBJECTS)
  tilewright_list_sources(${name} ${objects})
  tilewright_toml_list(inputs $<PATH:GET_FILENAME,${inputs}>)
  get_target_property(archives ${library} TILEWRIGHT_ARCHIVES)
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE_NAME:\\0>")
  tilewright_toml_list(archives ${archives})
  tilewright_toml_list(options -shared $<TARGET_PROPERTY:${library},LINK_OPTIONS>
    -Wl$<COMMA>-soname=$<TARGET_SONAME_FILE_NAME:${library}> ${system_libraries})
  string(APPEND parts "\n[[shared]]\nname = '${name}'\nfile = '$<TARGET_FILE_NAME:${library}>'\n"
    "link = '$<TARGET_LINKER_FILE_NAME:${library}>'\ninputs = ${inputs}\narchives = ${archives}\noptions = ${options}\n")
endforeach()

get_target_property(units tilewright TILEWRIGHT_UNITS)
set(tables "")
foreach(unit IN LISTS units)
  list(APPEND tables ${CMAKE_CURRENT_BINARY_DIR}/units/${unit}_table.cpp)
  get_target_property(isas tilewright TILEWRIGHT_ISAS_OF_${unit})
  string(APPEND parts
    "\n[[unit]]\nname = '${unit}'\nisas = '${isas}'\ntable = '${unit}_table.cpp${CMAKE_CXX_OUTPUT_EXTENSION}'\n")
endforeach()
set(parts_file ${CMAKE_CURRENT_BINARY_DIR}/stock_parts_$<CONFIG>.toml)
file(GENERATE OUTPUT ${parts_file} CONTENT "${parts}")

list(REMOVE_DUPLICATES generated_sources)
get_property(installed GLOBAL PROPERTY TILEWRIGHT_INSTALLED)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/include/tilewright/*)
# With DESTDIR, even a folder that the user has given as an absolute path stays in the build tree.
add_custom_command(OUTPUT ${stock}/parts.toml
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${stock}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${stock}/tables ${stock}/sources
  COMMAND ${CMAKE_COMMAND} -E copy ${generated_sources} ${stock}/sources
  COMMAND ${CMAKE_COMMAND} -E copy ${tables} ${stock}/tables
  COMMAND ${CMAKE_COMMAND} -E env DESTDIR=${stock}/prefix CMAKE_INSTALL_MODE=COPY
    ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} $<$<BOOL:$<CONFIG>>:--config=$<CONFIG>> --component runtime --prefix / > stock_tree.log
  ${copy_inputs}
  COMMAND ${CMAKE_COMMAND} -E copy ${parts_file} ${stock}/parts.toml
  DEPENDS ${installed} ${headers} ${parts_file}
  COMMENT "Copying the stock library for the tilewright command" VERBATIM COMMAND_EXPAND_LISTS)
add_custom_target(tilewright_stock_tree DEPENDS ${stock}/parts.toml)
add_dependencies(tilewright_cli tilewright_stock_tree)
install(DIRECTORY ${stock} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright/stock)
install(DIRECTORY blas include module src weights DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilewright/runtime
  FILES_MATCHING PATTERN *.h PATTERN *.cpp PATTERN *.mjs)
