# A toolchain file that cross-compiles for aarch64, the architecture of Grace nodes, with Debian's
# compiler. `scripts/install cross` provides the libraries, and QEMU runs the programs.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

if(DEFINED ENV{XDG_CACHE_HOME})
  set(CMAKE_SYSROOT "$ENV{XDG_CACHE_HOME}/gpuyard/tools/aarch64")
else()
  set(CMAKE_SYSROOT "$ENV{HOME}/.cache/gpuyard/tools/aarch64")
endif()
if(NOT EXISTS "${CMAKE_SYSROOT}/.recipe")
  message(FATAL_ERROR "${CMAKE_SYSROOT} is missing; run `scripts/install cross`")
endif()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L "${CMAKE_SYSROOT}")

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CMAKE_SYSROOT}")
set(ENV{PKG_CONFIG_LIBDIR}
  "${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig")
set(ENV{PKG_CONFIG_PATH} "")

# An emulated program cannot load this machine's NVRTC.
set(GPUYARD_NVRTC OFF CACHE FILEPATH "")
