# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where gpuyard is installed> && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(gpuyard_examples LANGUAGES CXX)

find_package(gpuyard 0.1 REQUIRED)

add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE gpuyard::gpuyard)

add_executable(kv_blocks ../transfer/kv_blocks.cpp)
target_link_libraries(kv_blocks PRIVATE gpuyard::transfer)
