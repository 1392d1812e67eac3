gpuyard_library(fleet PUBLIC gpuyard::prove PRIVATE $<TARGET_NAME_IF_EXISTS:gpuyard::kube_api>)
