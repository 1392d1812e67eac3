add_executable(transfer_test_peer support/peer_main.cpp)
target_link_libraries(transfer_test_peer PRIVATE gpuyard::transfer)

gpuyard_test_library(transfer_test_support support/ends.cpp)

gpuyard_test(transfer LIBRARIES transfer_test_support NEEDS transfer_test_peer gpu_doubles)
if(NOT URING_FOUND)
  gpuyard_missing_test(transfer_io_uring unit liburing)
endif()

file(GLOB system_sources CONFIGURE_DEPENDS system/*.cpp)
gpuyard_test(transfer_system LABEL system SOURCES ${system_sources}
  LIBRARIES transfer_test_support NEEDS transfer_test_peer gpuyard_transfer_shared gpu_doubles)

find_library(UCP_LIBRARY ucp)
if(UCX_INCLUDE_DIR AND UCP_LIBRARY)
  gpuyard_double(ucx_spy libucx_spy.so support/ucx_spy.cpp)
  target_include_directories(ucx_spy SYSTEM PRIVATE "${UCX_INCLUDE_DIR}")
  target_link_libraries(ucx_spy PRIVATE -Wl,--no-as-needed "${UCP_LIBRARY}" ${CMAKE_DL_LIBS})
  add_dependencies(transfer_system_test ucx_spy)

  add_executable(transfer_verbs_cases guest/verbs_cases.cpp)
  target_link_libraries(transfer_verbs_cases PRIVATE transfer_test_support GTest::gtest_main)
  gpuyard_use_precompiled(transfer_verbs_cases test_headers)
  gpuyard_test(transfer_guest LABEL slow SOURCES guest/guest_test.cpp
    NEEDS transfer_verbs_cases transfer_test_peer ucx_spy gpu_doubles)
else()
  gpuyard_missing_test(transfer_guest slow UCX)
endif()
