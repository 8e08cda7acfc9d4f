tilewright_add_test(blocks_test SOURCES matmul_test.cpp pack_test.cpp quantize_test.cpp strides_test.cpp)

set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
tilewright_add_c_program(c_blocks_app app.c)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
tilewright_add_python_test(blocks_oracles_test oracles_test.py BLOCKS_APP=$<TARGET_FILE:c_blocks_app> "EMULATOR=${emulator}")
