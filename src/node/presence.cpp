#include "node/presence.hpp"

namespace gpuyard::node {

Reading<std::string> read_config_vendor(const Root& root, const std::string& device_directory) {
  const auto config = root.open_file(device_directory + "/config");
  if (!config) return config.absence();
  std::string bytes(2, '\0');
  return (*config)->read(bytes.data(), bytes.size()).map([&](std::size_t size) {
    return bytes.substr(0, size);
  });
}

PresenceCheck::PresenceCheck(Root root, const Gpu& gpu)
    : root_(std::move(root)),
      directory_(gpu.sysfs_path.value_or("")),
      virtual_function_(gpu.virtual_function),
      had_driver_(!directory_.empty() && has_driver()) {}

bool PresenceCheck::has_driver() const {
  return !root_.link(directory_ + "/driver").is(Absence::Cause::missing);
}

std::optional<std::string> PresenceCheck::sign_of_loss(bool asleep) const {
  if (directory_.empty()) return std::nullopt;
  if (root_.status(directory_).is(Absence::Cause::missing)) return "it is gone from the PCI bus";
  if (had_driver_ && !has_driver()) return "its driver is no longer bound to it";
  // The kernel keeps the directory of a device whose link has died, and every read gives all ones.
  // A virtual function's vendor id always reads like that.
  if (!asleep && !virtual_function_ &&
      read_config_vendor(root_, directory_) == std::string("\xff\xff")) {
    return "it has fallen off the PCI bus";
  }
  return std::nullopt;
}

}  // namespace gpuyard::node
