tilewright_add_test(weights_test SOURCES weights_test.cpp LIBRARIES tilewright_weights)

set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
tilewright_add_c_program(c_weights_app app.c tilewright_weights)
add_dependencies(c_weights_app tilewright::cli)
tilewright_add_c_program(c_weights_blocks_app blocks_app.c tilewright_weights)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
foreach(name pack gguf quantize_and_join)
  tilewright_add_python_test(weights_${name}_test ${name}_test.py TILEWRIGHT_TARGET=${TILEWRIGHT_TARGET}
    TILEWRIGHT_COMMAND=$<TARGET_FILE:tilewright::cli> WEIGHTS_APP=$<TARGET_FILE:c_weights_app>
    BLOCKS_APP=$<TARGET_FILE:c_weights_blocks_app> "EMULATOR=${emulator}")
endforeach()

if(TILEWRIGHT_BUILD_EXAMPLES AND NOT CMAKE_CROSSCOMPILING)
  tilewright_add_python_test(minilm_test minilm_test.py
    TILEWRIGHT_COMMAND=$<TARGET_FILE:tilewright::cli> MINILM=$<TARGET_FILE:minilm>)
endif()
