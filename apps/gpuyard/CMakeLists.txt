find_package(CLI11 2 REQUIRED)

# The parser, which gpuyard-kube shares.
add_library(gpuyard_cli STATIC command.cpp output.cpp status_line.cpp)
target_include_directories(gpuyard_cli PUBLIC .)
target_link_libraries(gpuyard_cli PUBLIC gpuyard::base PRIVATE CLI11::CLI11)
gpuyard_use_precompiled(gpuyard_cli source_headers)

# All but main() is a library, so that the tests can link variants of the program.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/gpuyard/(command|main|output|status_line)\\.cpp$")
add_library(gpuyard_commands STATIC ${sources})
gpuyard_registry(gpuyard_commands DIRECTORY commands HEADER command.hpp
  NAMESPACE gpuyard::cli::commands)
gpuyard_all_libraries(libraries)
list(REMOVE_ITEM libraries gpuyard::kube_common gpuyard::kube_operator)
target_link_libraries(gpuyard_commands PUBLIC gpuyard_cli ${libraries})
gpuyard_use_precompiled(gpuyard_commands source_headers)

add_library(gpuyard_main OBJECT main.cpp)
target_link_libraries(gpuyard_main PUBLIC gpuyard_commands)
gpuyard_use_precompiled(gpuyard_main source_headers)
add_executable(gpuyard)
target_link_libraries(gpuyard PRIVATE gpuyard_main)
add_dependencies(gpuyard gpuyard-helper)

get_property(parts GLOBAL PROPERTY GPUYARD_PARTS)
list(REMOVE_ITEM parts base kube_common kube_operator)
list(JOIN parts " " parts)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS GPUYARD_PARTS="${parts}")

install(TARGETS gpuyard RUNTIME DESTINATION bin)
