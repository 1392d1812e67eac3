# The package is laid out under python/ in the build tree as it is in a wheel.

if(NOT SKBUILD)
  # For the tests, in the interpreter that scripts/install provides.
  if(GPUYARD_SANITIZE OR NOT EXISTS "${GPUYARD_TOOLS}/pytest/requirements")
    return()
  endif()
  set(Python_EXECUTABLE "${GPUYARD_TOOLS}/pytest/bin/python")
endif()
# Python and nanobind come from the building machine, also under a toolchain file.
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE BOTH)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE BOTH)
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(GPUYARD_PORTABLE)
  # Debian's pyconfig.h includes <TRIPLE/python3.X/pyconfig.h> from /usr/include, where the portable
  # compiler does not look. It is shown that one directory, and no other header of this machine.
  list(GET Python_INCLUDE_DIRS 0 headers)
  cmake_path(GET headers PARENT_PATH top)
  cmake_path(GET headers FILENAME version)
  set(multiarch "${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
  set(shown "${CMAKE_CURRENT_BINARY_DIR}/multiarch")
  if(EXISTS "${top}/${multiarch}/${version}")
    file(MAKE_DIRECTORY "${shown}/${multiarch}")
    file(CREATE_LINK "${top}/${multiarch}/${version}" "${shown}/${multiarch}/${version}" SYMBOLIC)
    include_directories(SYSTEM "${shown}")
  endif()
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/gpuyard")

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_native PRIVATE gpuyard::transfer gpuyard::measure gpuyard::solve)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
if(TARGET nanobind-static)
  target_compile_options(nanobind-static PRIVATE -w)
  set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

# gpuyard.petsc compiles the plugin's shim for the running PETSc, and links it with this.
add_library(gpuyard_solve_shared SHARED
  "$<TARGET_OBJECTS:gpuyard_solve>" "$<TARGET_OBJECTS:gpuyard_device>" "$<TARGET_OBJECTS:gpuyard_base>")
target_link_libraries(gpuyard_solve_shared PRIVATE gpuyard::solve)
target_link_options(gpuyard_solve_shared PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,ALL)
set_target_properties(gpuyard_solve_shared PROPERTIES OUTPUT_NAME gpuyard_shim_support
  LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY "${package}/lib")
get_target_property(fmt_directories fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
find_path(GPUYARD_FMT_HEADERS fmt/format.h HINTS ${fmt_directories} REQUIRED)

add_custom_target(gpuyard_python DEPENDS _native gpuyard_solve_shared gpuyard)

if(SKBUILD)
  set(into COMPONENT python DESTINATION)
  install(TARGETS _native LIBRARY ${into} gpuyard)
  install(TARGETS gpuyard_solve_shared LIBRARY ${into} gpuyard/lib)
  install(TARGETS gpuyard RUNTIME ${into} gpuyard/bin)
  install(TARGETS gpuyard-helper gpuyard-guardian RUNTIME ${into} gpuyard/libexec)
  install(DIRECTORY ../src/petsc/plugin ${into} gpuyard/shim/petsc
    FILES_MATCHING PATTERN *.?pp PATTERN *.map)
  install(DIRECTORY ../include/gpuyard ../src/base ../src/solve "${GPUYARD_FMT_HEADERS}/fmt"
    ${into} gpuyard/shim FILES_MATCHING PATTERN *.hpp PATTERN *.h)
  if(GPUYARD_PORTABLE)
    include(Licences)
    gpuyard_install_licences("${SKBUILD_METADATA_DIR}/licenses" COMPONENT python)
  endif()
  return()
endif()

function(link_into directory)
  file(MAKE_DIRECTORY "${directory}")
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK "${path}" "${directory}/${name}" SYMBOLIC)
  endforeach()
endfunction()

file(GLOB modules CONFIGURE_DEPENDS gpuyard/*)
list(FILTER modules EXCLUDE REGEX __pycache__)
link_into("${package}" ${modules} "${PROJECT_BINARY_DIR}/bin" "${PROJECT_BINARY_DIR}/libexec")
link_into("${package}/shim" "${PROJECT_SOURCE_DIR}/include/gpuyard" "${PROJECT_SOURCE_DIR}/src/base"
  "${PROJECT_SOURCE_DIR}/src/solve" "${PROJECT_SOURCE_DIR}/src/petsc" "${GPUYARD_FMT_HEADERS}/fmt")
