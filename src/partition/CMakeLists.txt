gpuyard_library(partition PUBLIC gpuyard::node)
