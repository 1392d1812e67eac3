# With cmake/portable.cmake: installs the libraries that a node may lack, and the licences of those
# and of what is linked statically. scripts/lib/check-portable.sh finds one that is forgotten here.

# Not INSTALL_RPATH, since this compiler adds its own directory to that.
foreach(file IN ITEMS bin/gpuyard libexec/gpuyard-helper libexec/gpuyard-guardian lib/libgpuyard.so
                      lib/libgpuyard_transfer.so)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${GPUYARD_PORTABLE}/bin/patchelf\"
    --set-rpath [[$ORIGIN/../lib/gpuyard]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${file}\")")
endforeach()

set(bundled fmt uring yaml-cpp hwloc xml2 iconv z)
if(EXISTS "${GPUYARD_PORTABLE}/lib/libicuuc.so")  # where libxml2 has no build without it
  list(APPEND bundled icuuc icudata)
endif()
foreach(name IN LISTS bundled)
  file(GLOB links "${GPUYARD_PORTABLE}/lib/lib${name}.so.*")
  list(GET links 0 soname)  # the shortest
  file(REAL_PATH "${soname}" file)
  cmake_path(GET soname FILENAME soname)
  install(PROGRAMS "${file}" DESTINATION lib/gpuyard RENAME "${soname}")
endforeach()

include(Licences)
gpuyard_install_licences(share/doc/gpuyard/licenses)
