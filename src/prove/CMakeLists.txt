gpuyard_library(prove TIMED HEADERS prove.hpp
  PUBLIC gpuyard::health gpuyard::measure gpuyard::solve gpuyard::transfer_bench)
gpuyard_registry(gpuyard_prove DIRECTORY checks HEADER prove/check.hpp
  NAMESPACE gpuyard::proving::checks)
gpuyard_embed(gpuyard_prove workloads/kernels.cl gpuyard::proving::workload_kernels)
gpuyard_embed(gpuyard_prove workloads/matrix_product.cl gpuyard::proving::matrix_product_kernels)
gpuyard_embed(gpuyard_prove peaks.json gpuyard::proving::built_in_peaks)
gpuyard_embed(gpuyard_prove workloads/unit_work.cl gpuyard::proving::unit_kernels)

# With the PTX of its kernels, prove needs only NVIDIA's driver. Any NVRTC from CUDA 12.4 on makes it.
find_file(GPUYARD_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 NO_CMAKE_FIND_ROOT_PATH
  HINTS "${GPUYARD_TOOLS}/nvidia/nvidia/cu13" ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES lib lib64 DOC "The NVRTC that makes prove's embedded PTX")
file(GLOB kernels CONFIGURE_DEPENDS workloads/*.cl)
set(ptx_inputs "")
if(GPUYARD_NVRTC)
  set(ptx_inputs "${GPUYARD_NVRTC}" ${kernels})
else()
  message(STATUS "NVRTC was not found, so prove will need it on each NVIDIA node")
endif()
add_executable(embed_ptx EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/cmake/embed_ptx.cpp")
target_link_libraries(embed_ptx PRIVATE gpuyard::solve)
set_target_properties(embed_ptx PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(ptx_table "${CMAKE_CURRENT_BINARY_DIR}/embedded_ptx_table.cpp")
# NVRTC keeps memory until the process ends, which a sanitized build would report.
add_custom_command(OUTPUT "${ptx_table}" DEPENDS embed_ptx ${ptx_inputs} VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E env ASAN_OPTIONS=detect_leaks=0
    ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:embed_ptx> "${ptx_table}" ${ptx_inputs})
set_source_files_properties("${ptx_table}" PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -Wno-overlength-strings)
target_sources(gpuyard_prove PRIVATE "${ptx_table}")
