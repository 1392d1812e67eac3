# How folders become targets.

# Adds each folder of `parent` that has a CMakeLists.txt.
function(gpuyard_add_subdirectories parent)
  file(GLOB lists CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt")
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()

# Makes gpuyard::<name> from every source under the current folder.
function(gpuyard_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(gpuyard_${name} STATIC ${sources})
  add_library(gpuyard::${name} ALIAS gpuyard_${name})
  target_include_directories(gpuyard_${name} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>")
  target_link_libraries(gpuyard_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  gpuyard_use_precompiled(gpuyard_${name} source_headers)
  gpuyard_batch_under_sanitizers(gpuyard_${name})
  set_property(GLOBAL APPEND PROPERTY GPUYARD_PARTS ${name})
endfunction()

# Sets `out` to every library made by gpuyard_library. They are static: a program gets only the
# objects that it calls.
function(gpuyard_all_libraries out)
  get_property(parts GLOBAL PROPERTY GPUYARD_PARTS)
  list(TRANSFORM parts PREPEND gpuyard::)
  set(${out} ${parts} PARENT_SCOPE)
endfunction()

# Registers every FOLDER/<name>.cpp, so that adding one is adding a file. Each defines the function
# NAMESPACE::<name>, of the type NAMESPACE::Entry; HEADER declares that type and NAMESPACE::all().
# APART keeps files that share private names out of the sanitizers' batches.
function(gpuyard_registry target)
  cmake_parse_arguments(PARSE_ARGV 1 arg APART "FOLDER;HEADER;NAMESPACE" "")
  file(GLOB files CONFIGURE_DEPENDS "${arg_FOLDER}/*.cpp")
  set_source_files_properties(${files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ${arg_APART})
  set(declarations "")
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(APPEND declarations "Entry ${name};\n")
    string(APPEND entries "      {\"${name}\", ${name}},\n")
  endforeach()
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${arg_FOLDER}_registry.cpp")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/registry.cpp.in" "${output}" @ONLY)
  target_sources(${target} PRIVATE "${output}")
endfunction()

# Builds a text file into `target` as `extern const std::string_view <symbol>`.
function(gpuyard_embed target file symbol)
  cmake_path(ABSOLUTE_PATH file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(REGEX REPLACE "::[^:]+$" "" scope "${symbol}")
  string(REGEX REPLACE ".*::" "" name "${symbol}")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.cpp")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in" "${output}" @ONLY)
  target_sources(${target} PRIVATE "${output}")
endfunction()

# Most of a sanitizer's build goes into instrumenting the same templates again for every file, so
# there a target's files are compiled as one. They must then not share a private name.
function(gpuyard_batch_under_sanitizers target)
  if(GPUYARD_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${target} PRIVATE -Wno-shadow -Wno-subobject-linkage)
  endif()
endfunction()
