gpuyard_test(partition LIBRARIES amdgpu_model)
