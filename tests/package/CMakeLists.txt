if(NOT GPUYARD_SANITIZE)
  gpuyard_test(install LABEL system SOURCES install_test.cpp NEEDS shipped)
  gpuyard_test(package LABEL slow SOURCES package_test.cpp TIMEOUT 7200)
endif()
