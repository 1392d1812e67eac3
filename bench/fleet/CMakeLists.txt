# The synthetic records come from the tests.
if(TARGET test_support)
  gpuyard_bench(fleet LIBRARIES test_support)
endif()
