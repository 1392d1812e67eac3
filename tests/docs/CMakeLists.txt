gpuyard_test(docs LABEL system NEEDS gpu_doubles)
