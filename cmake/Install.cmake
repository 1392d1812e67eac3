# What is installed beside the programs: libgpuyard.so, the files by which CMake and pkg-config find
# the libraries, the manual, and the files for a site.

include(CMakePackageConfigHelpers)

# Shared, because the helper is found relative to the code that starts it.
set(objects "")
foreach(part IN ITEMS base http host device packages node vendors solve transfer telemetry health
                      clock_lock measure prove report_proof)
  list(APPEND objects "$<TARGET_OBJECTS:gpuyard_${part}>")
endforeach()
add_library(gpuyard_shared SHARED ${objects})
target_link_libraries(gpuyard_shared PRIVATE gpuyard::report_proof)
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
target_link_options(gpuyard_shared PRIVATE
  "LINKER:--version-script=${exports}" LINKER:-Bsymbolic-functions LINKER:--no-undefined)
set_target_properties(gpuyard_shared PROPERTIES OUTPUT_NAME gpuyard EXPORT_NAME gpuyard
  VERSION ${GPUYARD_SOVERSION}.${PROJECT_VERSION} SOVERSION ${GPUYARD_SOVERSION} LINK_DEPENDS "${exports}"
  LINKER_LANGUAGE CXX)
add_dependencies(gpuyard_shared gpuyard-helper)

set_target_properties(gpuyard_transfer_shared PROPERTIES EXPORT_NAME transfer)
foreach(library IN ITEMS gpuyard_shared gpuyard_transfer_shared)
  target_compile_features(${library} INTERFACE cxx_std_20)
  install(TARGETS ${library} EXPORT gpuyard LIBRARY DESTINATION lib INCLUDES DESTINATION include)
endforeach()
install(DIRECTORY include/gpuyard DESTINATION include)

install(EXPORT gpuyard NAMESPACE gpuyard:: FILE gpuyard-config.cmake DESTINATION lib/cmake/gpuyard)
write_basic_package_version_file(gpuyard-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gpuyard-config-version.cmake" DESTINATION lib/cmake/gpuyard)
configure_file(cmake/gpuyard.pc.in gpuyard.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gpuyard.pc" DESTINATION lib/pkgconfig)

# The program describes itself, so none of these can fall behind its help.
set(share "${PROJECT_BINARY_DIR}/share")
file(MAKE_DIRECTORY "${share}/man/man1" "${share}/bash-completion/completions"
  "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
# Debian's zsh looks in the second directory, and every other in the first.
file(CREATE_LINK ../site-functions/_gpuyard "${share}/zsh/vendor-completions/_gpuyard" SYMBOLIC)
add_custom_command(
  OUTPUT "${share}/man/man1/gpuyard.1" "${share}/bash-completion/completions/gpuyard"
    "${share}/zsh/site-functions/_gpuyard"
  COMMAND gpuyard manual > "${share}/man/man1/gpuyard.1"
  COMMAND gpuyard completion > "${share}/bash-completion/completions/gpuyard"
  COMMAND gpuyard completion zsh > "${share}/zsh/site-functions/_gpuyard"
  DEPENDS gpuyard)
add_custom_target(manual ALL DEPENDS "${share}/man/man1/gpuyard.1")
install(DIRECTORY "${share}/" DESTINATION share)

install(FILES deploy/systemd/gpuyard-monitor.service DESTINATION lib/systemd/system)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md LICENSE DESTINATION share/doc/gpuyard)
install(DIRECTORY docs examples deploy DESTINATION share/doc/gpuyard USE_SOURCE_PERMISSIONS)

add_custom_target(shipped)
foreach(target IN ITEMS manual gpuyard_shared gpuyard_transfer_shared gpuyard-kube gpuyard_petsc)
  if(TARGET ${target})
    add_dependencies(shipped ${target})
  endif()
endforeach()

if(GPUYARD_PORTABLE)
  include(Bundle)
endif()
include(Packages)
