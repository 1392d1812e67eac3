# Not a gpuyard_library: those go into every program, and gRPC must stay out of all but this one.
# The "unsecure" build is gRPC without TLS, which kubelet's sockets do not use. It saves memory.
pkg_search_module(GRPC IMPORTED_TARGET GLOBAL grpc++_unsecure grpc++)
pkg_check_modules(PROTOBUF IMPORTED_TARGET GLOBAL protobuf-lite)
find_program(PROTOC protoc)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin)
if(NOT GRPC_FOUND OR NOT PROTOBUF_FOUND OR NOT PROTOC OR NOT GRPC_CPP_PLUGIN
   OR NOT TARGET gpuyard::kube_api)
  return()
endif()

# The stubs are generated while configuring, because the linter needs them and builds nothing. One
# source includes all of them, so that gRPC's headers are compiled once.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
file(GLOB protos CONFIGURE_DEPENDS kubelet/api/*.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protos} "${PROTOC}")
set(includes "")
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  if("${proto}" IS_NEWER_THAN "${generated}/${name}.grpc.pb.cc"
     OR "${PROTOC}" IS_NEWER_THAN "${generated}/${name}.grpc.pb.cc")
    execute_process(COMMAND "${PROTOC}" "--cpp_out=${generated}" "--grpc_out=${generated}"
      "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" ${name}.proto
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/kubelet/api" COMMAND_ERROR_IS_FATAL ANY)
  endif()
  string(APPEND includes "#include <${name}.grpc.pb.cc>\n#include <${name}.pb.cc>\n")
endforeach()
file(CONFIGURE OUTPUT "${generated}/stubs.cpp" CONTENT "${includes}")
set_source_files_properties("${generated}/stubs.cpp" PROPERTIES COMPILE_OPTIONS -w)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gpuyard_kube_agent STATIC EXCLUDE_FROM_ALL ${sources} "${generated}/stubs.cpp")
add_library(gpuyard::kube_agent ALIAS gpuyard_kube_agent)
gpuyard_export_headers(gpuyard_kube_agent)
gpuyard_use_precompiled(gpuyard_kube_agent source_headers)
target_include_directories(gpuyard_kube_agent SYSTEM PUBLIC "${generated}")
target_link_libraries(gpuyard_kube_agent
  PUBLIC gpuyard::health gpuyard::partition gpuyard::slurm gpuyard::kube_common PkgConfig::PROTOBUF PkgConfig::GRPC)
