# The build machine's own compilers. Programs run under qemu-user, whose QEMU_CPU variable chooses an older CPU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-x86_64)
