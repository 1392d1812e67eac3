#pragma once

#include "kube/api/kinds.hpp"

/// The operator shares these kinds, labels and accounts with other components.
namespace gpuyard::kube_operator::names {

using kube_api::Kind;

inline constexpr Kind amd_com{"amd.com/v1alpha1", "DeviceConfig", "deviceconfigs"};
inline constexpr Kind amd_io{"amd.io/v1alpha1", "DeviceConfig", "deviceconfigs"};
inline constexpr Kind build{"build.openshift.io/v1", "Build", "builds"};
inline constexpr Kind device_class{"resource.k8s.io/v1", "DeviceClass", "deviceclasses"};
inline constexpr Kind kmm_images{"kmm.sigs.x-k8s.io/v1beta1", "ModuleImagesConfig",
                                 "moduleimagesconfigs"};
inline constexpr Kind kmm_module{"kmm.sigs.x-k8s.io/v1beta1", "Module", "modules"};
inline constexpr Kind machine_config{"machineconfiguration.openshift.io/v1", "MachineConfig",
                                     "machineconfigs"};
inline constexpr Kind machine_config_pool{"machineconfiguration.openshift.io/v1",
                                          "MachineConfigPool", "machineconfigpools"};
inline constexpr Kind registry_config{"imageregistry.operator.openshift.io/v1", "Config",
                                      "configs"};
inline constexpr Kind service_monitor{"monitoring.coreos.com/v1", "ServiceMonitor",
                                      "servicemonitors"};

/// These names contain the name of the kernel module that the operator installs.
inline constexpr const char* driver_module = "amdgpu";
inline constexpr const char* driver_source_repository = "docker.io/rocm/amdgpu-driver";
inline constexpr const char* suse_driver_repository = "third-party/amd/amdgpu-driver";
inline constexpr const char* driver_image = "amdgpu_kmod";
inline constexpr const char* installer_url_field = "driver.amdgpuInstallerRepoURL";
inline constexpr const char* blacklist_machine_config = "amdgpu-module-blacklist";
inline constexpr const char* blacklist_file = "/etc/modprobe.d/amdgpu-blacklist.conf";
/// AMD's operator writes these files of /etc/modprobe.d for the field driver.blacklist.
inline constexpr const char* modprobe_file = "blacklist-amdgpu.conf";
inline constexpr const char* openshift_modprobe_file = "blacklist-amdgpu-by-operator.conf";

inline constexpr const char* manager = "gpuyard-operator";
inline constexpr const char* finalizer = "amd.node.kubernetes.io/deviceconfig-finalizer";
inline constexpr const char* agent_account = "gpuyard-agent";
inline constexpr const char* driver_account = "gpuyard-driver";
inline constexpr const char* dra_driver = "gpu.amd.com";
inline constexpr const char* internal_registry = "image-registry.openshift-image-registry.svc:5000";

inline constexpr const char* managed_by = "app.kubernetes.io/managed-by";
inline constexpr const char* component = "app.kubernetes.io/component";

/// This label holds a DeviceConfig's id, on the objects that it created and on the nodes that run
/// its agent.
inline constexpr const char* config_label = "operator.gpuyard.io/config";
/// A Module selects its nodes by this label, which also holds the id. KMM unloads the driver from a
/// node that a Module stops selecting, so the Module must not use labels that users edit.
inline constexpr const char* driver_label = "operator.gpuyard.io/driver";
/// The agent does not run on a node that has this label.
inline constexpr const char* agent_paused = "operator.gpuyard.io/agent-paused";

/// This annotation names a node's DeviceConfig, until all that it wrote is gone from the node.
inline constexpr const char* held_by = "operator.gpuyard.io/held-by";
/// This annotation records the settings that a node's driver was loaded with.
inline constexpr const char* driver_settings = "operator.gpuyard.io/driver-settings";
/// This annotation names the pods that keep a driver on a node which no longer should have it.
inline constexpr const char* driver_in_use = "operator.gpuyard.io/driver-in-use";
/// This annotation of a Module says that a build was given up for another image. KMM may credit one
/// image with the other's success, so from then on its word that an image exists is not enough.
inline constexpr const char* abandoned_builds = "operator.gpuyard.io/abandoned-builds";
/// This annotation names the file that the operator has written into /etc/modprobe.d.
inline constexpr const char* modprobe_written = "operator.gpuyard.io/modprobe-file";
/// This annotation names such a file that the operator could not remove from a node that has left.
inline constexpr const char* modprobe_left = "operator.gpuyard.io/modprobe-file-left";
inline constexpr const char* upgrade_progress = "operator.gpuyard.io/upgrade";
inline constexpr const char* upgrade_state = "operator.amd.com/gpu-driver-upgrade-state";
inline constexpr const char* upgrade_taint = "amd-gpu-driver-upgrade";
inline constexpr const char* unsupported_condition = "GPUDriverUnsupported";

/// AMD's config manager takes a node's partition profile from the first label, and reports in the
/// second. The annotation says why the profile has failed.
inline constexpr const char* profile = "dcm.amd.com/gpu-config-profile";
inline constexpr const char* profile_state = "dcm.amd.com/gpu-config-profile-state";
inline constexpr const char* profile_failure = "operator.gpuyard.io/profile-failure";

/// Users set these: a Node's label that names the system to build for, and two annotations of a
/// DeviceConfig.
inline constexpr const char* driver_os = "operator.gpuyard.io/driver-os";
inline constexpr const char* in_tree = "in-tree";
inline constexpr const char* blacklist_annotation = "gpuyard.io/blacklist";
inline constexpr const char* runtime_class_annotation = "gpuyard.io/runtime-class";

/// The agent writes these: the keys of the labels that it set, and its condition.
inline constexpr const char* agent_labels = "gpuyard.io/labels";
inline constexpr const char* discovery_labels = "gpuyard.io/labels-discovery";
inline constexpr const char* agent_condition = "GPUProblem";

inline constexpr const char* pci_feature = "feature.node.kubernetes.io/pci-1002.present";
inline constexpr const char* gpu_feature = "feature.node.kubernetes.io/amd-gpu";
inline constexpr const char* virtual_gpu_feature = "feature.node.kubernetes.io/amd-vgpu";
inline constexpr const char* nvidia_feature = "feature.node.kubernetes.io/pci-10de.present";

}  // namespace gpuyard::kube_operator::names
