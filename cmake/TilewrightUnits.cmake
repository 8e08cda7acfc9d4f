# Compiles units of kernels (see generators/kernels/unit.h) into the stock library.

set(TILEWRIGHT_SCHEDULE_FOLDERS ${TILEWRIGHT_SCHEDULE_DIR} ${PROJECT_SOURCE_DIR}/schedules)
file(GLOB_RECURSE TILEWRIGHT_SCHEDULE_NAMES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/schedules
  ${PROJECT_SOURCE_DIR}/schedules/*.toml)

# Sets `result` to the schedule file `name`: the user's if there is one, or else the stock one.
function(tilewright_schedule_path result name)
  foreach(folder IN LISTS TILEWRIGHT_SCHEDULE_FOLDERS)
    if(EXISTS ${folder}/${name})
      set(${result} ${folder}/${name} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "There is no schedule ${name} in ${TILEWRIGHT_SCHEDULE_FOLDERS}")
endfunction()

# The user's tuned schedules, and then those in tuned/.
set(TILEWRIGHT_TUNED_FILES "")
foreach(path IN LISTS TILEWRIGHT_TUNED)
  cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY ${CMAKE_SOURCE_DIR})
  if(NOT EXISTS "${path}" OR IS_DIRECTORY "${path}")
    message(FATAL_ERROR "TILEWRIGHT_TUNED has '${path}', which is not a file")
  endif()
  list(APPEND TILEWRIGHT_TUNED_FILES ${path})
endforeach()
foreach(name IN LISTS TILEWRIGHT_SCHEDULE_NAMES)
  if(name MATCHES "^tuned/")
    tilewright_schedule_path(path ${name})
    list(APPEND TILEWRIGHT_TUNED_FILES ${path})
  endif()
endforeach()

# tilewright_add_unit(UNIT GENERATOR target SCHEDULES name... ISAS all|roots|lowest)
# The unit has kernels for all of the build's instruction sets, for those that extend no other, or for the lowest.
# <isa> in a schedule's name stands for each of them.
function(tilewright_add_unit unit)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "GENERATOR;ISAS" SCHEDULES)
  set(unit_isas "")
  foreach(isa IN LISTS TILEWRIGHT_TARGET_ISAS)
    if(isa IN_LIST TILEWRIGHT_ISAS AND (arg_ISAS STREQUAL "all" OR isa IN_LIST TILEWRIGHT_ROOT_ISAS))
      list(APPEND unit_isas ${isa})
    endif()
  endforeach()
  if(arg_ISAS STREQUAL "lowest")
    list(GET unit_isas 0 unit_isas)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/units)
  file(MAKE_DIRECTORY ${folder})
  set(common ${unit} --target ${TILEWRIGHT_TARGET} --schedules ${TILEWRIGHT_SCHEDULE_FOLDERS})
  # A unit that reads tuned schedules lists <tuned> among its SCHEDULES.
  set(tuned "")
  if("<tuned>" IN_LIST arg_SCHEDULES)
    list(REMOVE_ITEM arg_SCHEDULES "<tuned>")
    set(tuned ${TILEWRIGHT_TUNED_FILES})
  endif()
  if(tuned)
    list(APPEND common --tuned ${tuned})
  endif()
  set(all_schedules "")
  foreach(isa IN LISTS unit_isas)
    # An object also holds what its relatives need of it, as avx512 does for avx512_vnni.
    set(schedules "")
    foreach(user IN LISTS unit_isas)
      if(NOT TILEWRIGHT_ROOT_OF_${user} STREQUAL TILEWRIGHT_ROOT_OF_${isa})
        continue()
      endif()
      list(TRANSFORM arg_SCHEDULES REPLACE "<isa>" ${user} OUTPUT_VARIABLE names)
      foreach(name IN LISTS names)
        tilewright_schedule_path(path ${name})
        list(APPEND schedules ${path})
      endforeach()
    endforeach()
    if(TILEWRIGHT_HOST_UNITS)
      set(command ${CMAKE_COMMAND} -E copy ${TILEWRIGHT_HOST_UNITS}/${unit}_${isa}.o ${folder})
    else()
      set(command ${arg_GENERATOR} kernels ${common} --isa ${isa} -o ${folder}/${unit}_${isa}.o)
    endif()
    add_custom_command(OUTPUT ${folder}/${unit}_${isa}.o
      COMMAND ${command}
      DEPENDS ${arg_GENERATOR} ${schedules} ${tuned}
      COMMENT "Generating ${unit} kernels for ${isa}" VERBATIM)
    target_sources(tilewright PRIVATE ${folder}/${unit}_${isa}.o)
    list(APPEND all_schedules ${schedules})
  endforeach()
  add_custom_command(OUTPUT ${folder}/${unit}_table.cpp
    COMMAND ${arg_GENERATOR} table ${common} --isa ${unit_isas} -o ${folder}/${unit}_table.cpp
    DEPENDS ${arg_GENERATOR} ${all_schedules} ${tuned}
    COMMENT "Generating the ${unit} table" VERBATIM)
  target_sources(tilewright PRIVATE ${folder}/${unit}_table.cpp)
  # `tilewright library` makes the same units again.
  set_property(TARGET tilewright APPEND PROPERTY TILEWRIGHT_UNITS ${unit})
  set_property(TARGET tilewright PROPERTY TILEWRIGHT_ISAS_OF_${unit} ${arg_ISAS})
endfunction()
