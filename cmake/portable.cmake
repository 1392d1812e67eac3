# A toolchain file for programs that start on Rocky 9 and on anything newer: conda-forge's GCC 11,
# against glibc 2.34 and that compiler's own libstdc++. `scripts/install package` provides it.

if(DEFINED ENV{XDG_CACHE_HOME})
  set(GPUYARD_PORTABLE "$ENV{XDG_CACHE_HOME}/gpuyard/tools/portable")
else()
  set(GPUYARD_PORTABLE "$ENV{HOME}/.cache/gpuyard/tools/portable")
endif()
if(NOT EXISTS "${GPUYARD_PORTABLE}/.recipe")
  message(FATAL_ERROR "${GPUYARD_PORTABLE} is missing; run `scripts/install package`")
endif()

set(triple "${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu")
set(CMAKE_C_COMPILER "${GPUYARD_PORTABLE}/bin/${triple}-gcc")
set(CMAKE_CXX_COMPILER "${GPUYARD_PORTABLE}/bin/${triple}-g++")

# This libstdc++ was configured for a glibc without that call. It would turn each deadline into a
# wall-clock time, and the one that never comes into one that has passed.
set(CMAKE_CXX_FLAGS_INIT -D_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1)

# Nothing of the building machine gets in.
set(CMAKE_FIND_ROOT_PATH "${GPUYARD_PORTABLE}" "${GPUYARD_PORTABLE}/${triple}/sysroot")
set(CMAKE_PREFIX_PATH "${GPUYARD_PORTABLE}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} "${GPUYARD_PORTABLE}/lib/pkgconfig")
set(ENV{PKG_CONFIG_PATH} "")
set(PKG_CONFIG_ARGN --maximum-traverse-depth=2 CACHE STRING "")  # hwloc names libxml2 for static links

# A bundled shared library also serves every vendor's library that is loaded after it. So the ones
# that those use too are linked statically, and libcrypto, for libarchive, is the system's.
set(LibArchive_LIBRARY "${GPUYARD_PORTABLE}/lib/libarchive.a" CACHE FILEPATH "")
set(ZLIB_LIBRARY "${GPUYARD_PORTABLE}/lib/libz.a" CACHE FILEPATH "")
# Without --gc-sections, writing a tar file would bring every format, and libxml2 with them.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT
  "-Wl,--gc-sections,--as-needed,--enable-new-dtags -Wl,-rpath-link,${GPUYARD_PORTABLE}/lib")
foreach(library IN ITEMS liblzma.a libzstd.a libbz2.a libz.a libiconv.so libcrypto.so)
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES_INIT " ${GPUYARD_PORTABLE}/lib/${library}")
endforeach()
# The compiler would choose the environment's far newer one.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES_INIT
  " ${GPUYARD_PORTABLE}/${triple}/lib/libstdc++.so")
# Beside hwloc, the linker sees libxml2 before it has discarded those formats, and wants it named.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--copy-dt-needed-entries")
