// The DeviceConfig of amd.io, from AMD's first operator for OpenShift.

#include "kube/operator/config/device_config.hpp"
#include "kube/operator/config/spec_reader.hpp"

namespace gpuyard::kube_operator {

void read_amd_io_spec(SpecReader& spec, DeviceConfig& config, bool openshift) {
  DriverSpec& driver = config.driver;
  // Elsewhere there is no Driver Toolkit to build with, so only a ready-made image will do.
  const bool possible = openshift || !spec.peek("driversImage").is_null();
  driver.out_of_tree = !spec.flag("useInTreeDrivers", false) && possible;
  // This API has no policy to ask for upgrades with, and its own operator reloads every node at
  // once.
  driver.upgrade.enabled = true;
  if (driver.out_of_tree) {
    driver.image = spec.text("driversImage");
    driver.version = read_version(spec, "driversVersion");
    driver.secret = spec.text("imageRepoSecret.name");
    if (!driver.image.empty() &&
        driver.image.find(':', driver.image.rfind('/') + 1) == std::string::npos) {
      spec.refuse("driversImage", "the image needs a tag, such as :$KERNEL_FULL_VERSION");
    }
  }
  config.metrics = {.port = 9110,
                    .on_host_port = true,
                    .service_name = config.name + "-node-metrics",
                    .port_name = "node-metrics",
                    .service_labels = {{"app.kubernetes.io/role", "amd-gpu-metrics"}}};
}

}  // namespace gpuyard::kube_operator
