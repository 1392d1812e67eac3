if(TARGET gpuyard_python)
  configure_file(launcher.in "${PROJECT_BINARY_DIR}/bin/bench_nixl" @ONLY)
endif()
