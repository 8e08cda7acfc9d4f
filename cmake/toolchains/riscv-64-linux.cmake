# Debian's g++-riscv64-linux-gnu. Programs run under qemu-user, whose QEMU_CPU variable chooses the CPU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR riscv64)
set(CMAKE_C_COMPILER riscv64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER riscv64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-riscv64 -L /usr/riscv64-linux-gnu)
set(zig_target riscv64-linux-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/or_zig.cmake)
