if(NOT TARGET gpuyard::kube_operator)
  gpuyard_missing_test(kube_operator unit "libcurl and yaml-cpp")
  return()
endif()

gpuyard_test(kube_operator)
if(NOT TARGET gpuyard-kube)
  gpuyard_missing_test(kube_operator_system system gpuyard-kube)
  return()
endif()

# The API server lives in a network of its own, so the simulation is a program run in there.
file(GLOB simulation CONFIGURE_DEPENDS simulation/*.cpp)
add_executable(kube_operator_simulation ${simulation})
target_link_libraries(kube_operator_simulation PRIVATE test_support GTest::gtest_main)
gpuyard_use_precompiled(kube_operator_simulation test_headers)

file(GLOB system CONFIGURE_DEPENDS system/*.cpp)
gpuyard_test(kube_operator_system LABEL system SOURCES ${system}
  NEEDS gpuyard-kube kube_operator_simulation)
file(GLOB slow CONFIGURE_DEPENDS slow/*.cpp)
gpuyard_test(kube_operator_slow LABEL slow SOURCES ${slow} LIBRARIES kube_test_support
  NEEDS gpuyard-kube kube_operator_simulation)
