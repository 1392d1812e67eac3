#include "health/injections.hpp"

namespace gpuyard::testing {
namespace {

using namespace std::string_literals;
using enum Consequence;
using node::Fault;

const std::string amdgpu = "amdgpu 0000:11:00.0: amdgpu: ";
const std::string port = "pcieport 0000:10:01.1: ";
const std::string mlx5 = "mlx5_core 0000:81:00.0: ";

/// The twin's log has the same message and then `cure`, which by default is a later boot.
Apply logs(const std::string& message, const std::string& cure = "Linux version 6.8.0") {
  return [=](TestNode& node) {
    if (message.starts_with("NVRM")) {
      node.add_victim(NvidiaCard{});
    } else {
      node.add_victim();
    }
    node.add_nic();
    node.log(message);
    if (!node.sick) node.log(cure);
  };
}

}  // namespace

std::vector<Injection> logged_faults() {
  return {
      {Fault::kernel_log_unread, "kernel-log", not_covered,
       [](TestNode& node) {
         node.add_victim();
         if (node.sick) node.make_unreadable("/dev/kmsg", EPERM);
       }},
      {Fault::logged_needs_reset, "error gpu-error-logged reset-gpu", withheld,
       logs(amdgpu + "qcm fence wait loop timeout expired", amdgpu + "GPU reset(1) succeeded!")},
      {Fault::logged_needs_reset, "error gpu-error-logged reset-gpu", withheld,
       logs("NVRM: Xid (PCI:0000:11:00): 95, pid=9, name=a, Uncontained: LTC TAG",
            "NVRM: Xid (PCI:0000:11:00): 154, GPU recovery action changed from 0x1 (GPU Reset "
            "Required) to 0x0 (None)")},
      {Fault::logged_needs_reboot, "error gpu-error-logged reboot", withheld,
       logs(amdgpu + "GPU reset(2) failed")},
      {Fault::logged_needs_reboot, "error gpu-error-logged reboot", withheld,
       logs(amdgpu + "Fatal error during GPU init",
            "[drm] Initialized amdgpu 3.57.0 20150101 for 0000:11:00.0 on minor 1")},
      {Fault::logged_needs_replacement, "error gpu-error-logged replace", withheld,
       logs(amdgpu + "Saved bad pages 130 reaches threshold value 128")},
      {Fault::logged_cable_fault, "error gpu-error-logged check-cable", withheld,
       logs("NVRM: Xid (PCI:0000:11:00): 54, pid=1, name=init, Auxiliary power is not connected")},
      {Fault::logged_warning, "warning gpu-warning-logged restart-job", reported,
       logs(amdgpu + "ring sdma0 timeout, signaled seq=7, emitted seq=9")},
      {Fault::logged_reset, "warning gpu-warning-logged restart-job", reported,
       logs(amdgpu + "GPU reset begin!")},
      {Fault::logged_harmless, "info gpu-event-logged none", reported,
       logs(amdgpu + "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3)")},
      {Fault::logged_pcie_error, "error pcie-error-logged check-cable", unhealthy,
       logs(port + "AER: Uncorrected (Fatal) error received: 0000:11:00.0")},
      {Fault::logged_slot_down, "error pcie-error-logged reboot", unhealthy,
       logs(port + "pciehp: Slot(3): Link Down", port + "pciehp: Slot(3): Link Up")},
      {Fault::logged_pcie_warning, "warning pcie-warning-logged none", reported,
       logs(port + "AER: Correctable error message received from 0000:11:00.0")},
      {Fault::logged_nic_failure, "error nic-error-logged reboot", node_fails,
       logs(mlx5 + "poll_health:803:(pid 0): device's health compromised - reached miss count",
            mlx5 + "mlx5_health_try_recover:375:(pid 9): health recovery succeeded")},
      {Fault::logged_nic_cable, "error nic-error-logged check-cable", node_fails,
       logs(mlx5 + "Port module event[error]: module 0, Cable error, High Temperature",
            mlx5 + "Port module event: module 0, Cable plugged")},
      {Fault::logged_nic_warning, "warning nic-warning-logged none", reported,
       logs(mlx5 +
            "mlx5_pcie_event:299:(pid 7): Detected insufficient power on the PCIe slot (27W).")},
  };
}

}  // namespace gpuyard::testing
