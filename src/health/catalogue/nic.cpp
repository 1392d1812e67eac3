// These entries of the catalogue judge RDMA devices, and their way to the GPUs.

#include <array>

#include "health/catalogue/parts.hpp"

namespace gpuyard::health {
namespace {

constexpr auto nic_table = std::to_array<CatalogueEntry>({
    {.fault = Fault::nic_port_failed,
     .id = "nic-down",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A port has lost the link that it had. An Ethernet port counts only where most "
                "comparable ports are active.",
     .consequence = "Jobs that span nodes are slow, or fail.",
     .fix = "Check the cable, its transceivers and the switch's port."},
    {.fault = Fault::nic_port_idle,
     .id = "nic-down",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A port is down beside comparable ports that are active, or no InfiniBand port is "
                "active. It may never have had a cable.",
     .consequence = "Jobs cannot use this port.",
     .fix = "None, if the port is not meant to have a cable. Otherwise check the cable and the "
            "switch's port."},
    {.fault = Fault::nic_port_unmanaged,
     .id = "nic-unmanaged",
     .severity = Severity::error,
     .action = Action::reconfigure,
     .effect = Effect::none,
     .trigger = "A port's link is up, and no subnet manager has activated it.",
     .consequence = "Jobs that span nodes are slow, or fail.",
     .fix = "See whether the fabric's subnet manager runs, and whether it reaches this port: "
            "sminfo"},
    {.fault = Fault::nic_slow,
     .id = "nic-slow",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "One port alone runs slower than two or more comparable ports.",
     .consequence = "Jobs that span nodes are slow, or fail.",
     .fix = "Reseat or replace the cable, and check the speed of the switch's port."},
    {.fault = Fault::nic_rates_differ,
     .id = "nic-slow",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "Comparable ports run at different rates, which may be intended.",
     .consequence = "Jobs that span nodes run at the speed of the slowest port.",
     .fix = "None, if the ports serve different networks. Otherwise reseat or replace the cable."},
    {.fault = Fault::nic_errors_fatal,
     .id = "nic-errors",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A port loses its link or its integrity, overruns, runs out of retries, or "
                "counts over 120 symbol errors an hour.",
     .consequence = "Jobs that span nodes are slow, or fail.",
     .fix = "Clean, reseat or replace the cable and its transceivers."},
    {.fault = Fault::nic_errors_growing,
     .id = "nic-errors",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A port's recoveries, receive errors, timeouts or discards grow quickly.",
     .consequence = "The link repeats transfers, which slows it.",
     .fix = "Check the cable, and the counters of the switch's port."},
    {.fault = Fault::verbs_device_missing,
     .id = "verbs-missing",
     .severity = Severity::warning,
     .action = Action::reconfigure,
     .effect = Effect::caller_only,
     .trigger = "A port is active, and its file under /dev/infiniband is not there.",
     .consequence = "Programs cannot use RDMA, and fall back to TCP.",
     .fix = "sudo modprobe ib_uverbs. In a container, pass in /dev/infiniband."},
    {.fault = Fault::acs_redirects,
     .id = "acs-redirect",
     .severity = Severity::warning,
     .action = Action::reconfigure,
     .effect = Effect::none,
     .trigger = "A switch's port between a GPU and its NIC redirects their traffic to the CPU.",
     .consequence = "RDMA from GPU memory is slow, or hangs.",
     .fix = "Turn off ACS, or the IOMMU, in the firmware. Leave it on where the devices are "
            "passed to guests.",
     .remedy = "Run gpuyard as root on the host."},
    {.fault = Fault::peer_memory_missing,
     .id = "peer-memory",
     .severity = Severity::warning,
     .action = Action::reconfigure,
     .effect = Effect::none,
     .trigger = "The driver offers NICs neither peer memory nor dma-buf.",
     .consequence = "RDMA goes through the host's memory, and is slow."},
});

}  // namespace

std::span<const CatalogueEntry> nic_entries() {
  return nic_table;
}

}  // namespace gpuyard::health
