# The synthetic nodes and the stand-in for kubelet come from the tests.
if(TARGET kube_test_support)
  gpuyard_bench(agent LIBRARIES kube_test_support)
  add_dependencies(bench_agent gpuyard-kube)
endif()
