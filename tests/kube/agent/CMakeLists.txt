if(NOT TARGET gpuyard-kube)
  gpuyard_missing_test(kube unit "gRPC, its protoc plugin, libcurl and yaml-cpp")
  gpuyard_missing_test(agreement unit "the node agent")
  return()
endif()

gpuyard_test_library(kube_test_support support/fake_kubelet.cpp support/nodes.cpp)
target_link_libraries(kube_test_support PUBLIC gpuyard::kube_agent)

gpuyard_test(kube LIBRARIES kube_test_support amdgpu_model nvml_model NEEDS gpu_doubles)

file(GLOB system_sources CONFIGURE_DEPENDS system/*.cpp)
gpuyard_test(kube_system LABEL system SOURCES ${system_sources}
  LIBRARIES kube_test_support NEEDS gpuyard-kube)

# Every user of health/ takes part in this suite, so it can be built only where the agent is.
file(GLOB injections CONFIGURE_DEPENDS ../../health/injections.cpp ../../health/injections/*.cpp)
gpuyard_test(agreement LIBRARIES kube_test_support
  SOURCES ../../health/agreement_test.cpp ${injections})
