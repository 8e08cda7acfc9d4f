tilewright_add_test(decoder_test SOURCES decoder_test.cpp)

set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
tilewright_add_c_program(c_decoder_test c_decoder_test.c)
add_test(NAME c_decoder_test COMMAND c_decoder_test)

if(TILEWRIGHT_BUILD_EXAMPLES AND NOT CMAKE_CROSSCOMPILING)
  tilewright_add_python_test(smollm_test smollm_test.py
    TILEWRIGHT_COMMAND=$<TARGET_FILE:tilewright::cli> SMOLLM=$<TARGET_FILE:smollm>)
endif()
