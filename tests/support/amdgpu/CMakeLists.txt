pkg_check_modules(FUSE3 REQUIRED IMPORTED_TARGET fuse3)

gpuyard_test_library(amdgpu_model driver.cpp node.cpp partitions.cpp sandbox.cpp)
target_link_libraries(amdgpu_model PRIVATE PkgConfig::FUSE3)
