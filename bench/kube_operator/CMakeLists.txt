# The API server comes from the tests' bed.
if(TARGET test_support AND TARGET gpuyard-kube)
  gpuyard_bench(operator LIBRARIES test_support)
  add_dependencies(bench_operator gpuyard-kube)
endif()
