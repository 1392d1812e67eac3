if(TARGET gpuyard_python)
  gpuyard_test(python LABEL system SOURCES suites_test.cpp clocks_test.cpp
    LIBRARIES transfer_test_support amdgpu_model nvml_model NEEDS gpuyard_python gpu_doubles)
  gpuyard_test(python_slow LABEL slow TIMEOUT 5400 SOURCES slow_test.cpp
    LIBRARIES transfer_test_support NEEDS gpuyard_python)
else()
  gpuyard_missing_test(python system "the Python of `scripts/install system`")
endif()
