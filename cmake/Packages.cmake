# CPack's settings. The portable preset makes the .rpm and the tarball; any other build makes .deb
# files for the release that it was built on.

set(CPACK_PACKAGE_CONTACT "The gpuyard maintainers")
set(CPACK_PACKAGE_VENDOR gpuyard)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Takes a GPU node from bare to proven")
set(CPACK_PACKAGE_DESCRIPTION
  "Finds AMD and NVIDIA GPUs, says why one does not work, and measures whether
each computes correctly at the speed it should, on one node or on a fleet.")
set(CPACK_PACKAGE_FILE_NAME "gpuyard-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

if(GPUYARD_PORTABLE)
  set(CPACK_GENERATOR RPM TGZ)
  set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
  set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
  set(CPACK_RPM_PACKAGE_GROUP Applications/System)
  set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
  set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
  # Left to itself, rpm would offer the bundled libraries to other packages.
  set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
  set(CPACK_RPM_PACKAGE_REQUIRES "libc.so.6(GLIBC_2.34)(64bit), \
libstdc++.so.6(GLIBCXX_3.4.29)(64bit), libcrypto.so.3()(64bit)")
  set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none\nRecommends: hwdata, ocl-icd")
  set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/cmake /usr/lib/pkgconfig
    /usr/lib/systemd /usr/lib/systemd/system /usr/libexec /usr/share/man /usr/share/man/man1
    /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/zsh
    /usr/share/zsh/site-functions)
  file(WRITE "${PROJECT_BINARY_DIR}/ldconfig.sh" "/sbin/ldconfig\n")
  set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE "${PROJECT_BINARY_DIR}/ldconfig.sh")
  set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE "${PROJECT_BINARY_DIR}/ldconfig.sh")
else()
  # Apart, so that the tool brings neither gRPC nor PETSc with it.
  set(CPACK_GENERATOR DEB)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_ALL gpuyard)
  if(TARGET gpuyard-kube)
    list(APPEND CPACK_COMPONENTS_ALL kube)
  endif()
  if(TARGET gpuyard_petsc)
    list(APPEND CPACK_COMPONENTS_ALL petsc)
  endif()
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION admin)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_DEBIAN_GPUYARD_PACKAGE_NAME gpuyard)
  # Every transfer agent loads libcrypto at run time, where dpkg-shlibdeps cannot see it.
  set(CPACK_DEBIAN_GPUYARD_PACKAGE_DEPENDS libssl3)
  set(CPACK_DEBIAN_GPUYARD_PACKAGE_RECOMMENDS "pci.ids, libcurl4, ocl-icd-libopencl1, pocl-opencl-icd")
  set(CPACK_DEBIAN_KUBE_DESCRIPTION "This package holds the Kubernetes node agent and operator.")
  set(CPACK_DEBIAN_KUBE_PACKAGE_DEPENDS "gpuyard (= ${PROJECT_VERSION}), libcurl4")
  set(CPACK_DEBIAN_PETSC_DESCRIPTION "This package holds the plugin that offloads PETSc's solves.")
  set(CPACK_DEBIAN_PETSC_PACKAGE_DEPENDS "gpuyard (= ${PROJECT_VERSION})")
endif()

include(CPack)
