gpuyard_bench(kernels SOURCES host_loops.cpp)
# The baselines get all that this machine's instruction set offers.
set_source_files_properties(host_loops.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast" SKIP_PRECOMPILE_HEADERS ON)
gpuyard_bench(libraries)

if(TARGET test_support)
  gpuyard_bench(prove_time LIBRARIES test_support)
endif()
