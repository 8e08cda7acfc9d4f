// Windows grows a stack one page at a time, so a kernel with a larger frame first calls a function that
// touches each page. Microsoft's compiler and MinGW have different names for it. Kernels call this one, so
// they link with either.
#include "os/system.h"

#if TILEWRIGHT_WINDOWS_LAYER

// It takes the size in rax and must keep every register, so it cannot be written in C++.
asm(".text\n"
    ".globl tilewright_probe_stack\n"
    ".def tilewright_probe_stack; .scl 2; .type 32; .endef\n"
    "tilewright_probe_stack: jmp ___chkstk_ms\n");

#endif
