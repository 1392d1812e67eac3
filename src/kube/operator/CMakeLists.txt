if(NOT TARGET gpuyard::kube_api)
  return()
endif()

gpuyard_library(kube_operator PUBLIC gpuyard::kube_common)
foreach(recipe IN ITEMS collect deb el from_rpm from_source_image suse suse_prebuilt toolkit)
  gpuyard_embed(gpuyard_kube_operator driver/recipes/${recipe}.Dockerfile
    gpuyard::kube_operator::${recipe}_recipe)
endforeach()
