gpuyard_bench(transfer SOURCES bare.cpp two_threads.cpp)
