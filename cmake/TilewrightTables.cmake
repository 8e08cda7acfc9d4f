# Reads what the build needs from the runtime's tables, so that no list stands here a second time.
#
#   TILEWRIGHT_TARGET_ISAS    the target's instruction sets, from the baseline up
#   TILEWRIGHT_ROOT_ISAS      those of them that extend no other
#   TILEWRIGHT_ROOT_OF_<isa>  the one of those that it extends, or itself
#   TILEWRIGHT_RHS_TYPES      the types that the rhs of a matmul may have
#   TILEWRIGHT_OPTIONS_OF_<type>  the struct of options that its C functions take
#   TILEWRIGHT_BLOCK_FORMATS  the formats that a block-quantized rhs may have

# Sets `result` to every match of `pattern` in a file of the runtime, whose white space is left out.
function(tilewright_find_rows result file pattern)
  set(path ${PROJECT_SOURCE_DIR}/runtime/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(REGEX REPLACE "[ \r\n\\]" "" text "${text}")
  string(REGEX MATCHALL "${pattern}" rows "${text}")
  if(NOT rows)
    message(FATAL_ERROR "${path} has no row like ${pattern}")
  endif()
  set(${result} ${rows} PARENT_SCOPE)
endfunction()

set(word "[a-z0-9_]+")
set(pattern "name=\"(${word})\",.architecture=Architecture::${TILEWRIGHT_ARCHITECTURE},.base=Isa::(${word})")
tilewright_find_rows(rows src/contract/isa_table.h "${pattern}")
set(TILEWRIGHT_TARGET_ISAS "")
set(TILEWRIGHT_ROOT_ISAS "")
foreach(row IN LISTS rows)
  string(REGEX MATCH "${pattern}" row "${row}")
  list(APPEND TILEWRIGHT_TARGET_ISAS ${CMAKE_MATCH_1})
  if(CMAKE_MATCH_1 STREQUAL CMAKE_MATCH_2)
    list(APPEND TILEWRIGHT_ROOT_ISAS ${CMAKE_MATCH_1})
    set(TILEWRIGHT_ROOT_OF_${CMAKE_MATCH_1} ${CMAKE_MATCH_1})
  else()
    set(TILEWRIGHT_ROOT_OF_${CMAKE_MATCH_1} ${TILEWRIGHT_ROOT_OF_${CMAKE_MATCH_2}})
  endif()
endforeach()

set(pattern "ROW\\((${word}),(matmul|quantized),")
tilewright_find_rows(rows include/tilewright/element_types.h "${pattern}")
set(TILEWRIGHT_RHS_TYPES "")
foreach(row IN LISTS rows)
  string(REGEX MATCH "${pattern}" row "${row}")
  list(APPEND TILEWRIGHT_RHS_TYPES ${CMAKE_MATCH_1})
  set(TILEWRIGHT_OPTIONS_OF_${CMAKE_MATCH_1} tilewright_${CMAKE_MATCH_2}_options)
endforeach()

tilewright_find_rows(TILEWRIGHT_BLOCK_FORMATS include/tilewright/block_formats.h "FORMAT\\(${word},")
list(TRANSFORM TILEWRIGHT_BLOCK_FORMATS REPLACE "FORMAT\\((${word})," "\\1")
