find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

gpuyard_library(device TIMED
  HEADERS buffer.hpp device.hpp device_info.hpp kernel.hpp queue.hpp
  PUBLIC gpuyard::base)
target_include_directories(gpuyard_device SYSTEM PRIVATE "${OPENCL_INCLUDE_DIR}")
gpuyard_embed(gpuyard_device dialect/opencl.cl gpuyard::detail::opencl_prelude)
gpuyard_embed(gpuyard_device dialect/cuda_hip.cl gpuyard::detail::cuda_hip_prelude)
gpuyard_embed(gpuyard_device dialect/common.cl gpuyard::detail::common_prelude)
gpuyard_embed(gpuyard_device gather.cl gpuyard::gather_kernel)
