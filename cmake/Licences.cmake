# With cmake/portable.cmake: installs into `directory` the licences of the libraries that are bundled or
# linked statically. Further arguments go to install().
function(gpuyard_install_licences directory)
  set(packages fmt liburing yaml-cpp libhwloc libxml2-16 libiconv libzlib libarchive liblzma-static
    zstd-static bzip2 cli11 nlohmann_json)
  if(EXISTS "${GPUYARD_PORTABLE}/lib/libicuuc.so")
    list(APPEND packages icu)
  endif()
  foreach(package IN LISTS packages)
    file(GLOB descriptions "${GPUYARD_PORTABLE}/conda-meta/${package}-[0-9]*.json")
    list(GET descriptions 0 description)
    file(READ "${description}" description)
    string(JSON unpacked GET "${description}" extracted_package_dir)
    install(DIRECTORY "${unpacked}/info/licenses/" ${ARGN} DESTINATION "${directory}/${package}")
  endforeach()
endfunction()
