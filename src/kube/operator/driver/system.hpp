#pragma once

#include <optional>
#include <string>

namespace gpuyard::kube_operator {

/// A System is an operating system that the driver can be built for.
struct System {
  enum class Family { deb, el, suse, suse_prebuilt, coreos };

  /// The name, such as "ubuntu-22.04", appears in image tags and in a node's override label.
  std::string name;
  Family family;
  std::string registry;
  /// The driver is built in this image. For CoreOS the image only holds the result.
  std::string image;
  std::string release;  ///< AMD's repositories use this name, such as "jammy" or "9.6".
};

std::optional<System> system_named(const std::string& name);

/// Returns the System's name for what kubelet reports, such as "Ubuntu 22.04.4 LTS", or "" if there
/// is none.
std::string system_name(const std::string& os_image, const std::string& kernel);

/// Returns how AMD's operator starts the image tags of a node: the System's name, except that
/// CoreOS has its own version there, as in "coreos-416.94".
std::string tag_prefix(const System& system, const std::string& os_image);

/// Returns "9.4" for the kernel 5.14.0-427.el9_4.x86_64, and "" for a kernel that is not Enterprise
/// Linux's.
std::string enterprise_release(const std::string& kernel);

std::string dockerfile(System::Family family, bool from_source_image);

}  // namespace gpuyard::kube_operator
