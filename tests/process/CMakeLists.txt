# The runtime as a guest in someone else's process. WebAssembly has no threads, fork or shared libraries.
if(TILEWRIGHT_TARGET STREQUAL "wasm-32-wasi")
  return()
endif()

tilewright_add_test(pool_test SOURCES pool_test.cpp)
