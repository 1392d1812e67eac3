// These entries of the catalogue judge the links between GPUs, and between a GPU or a NIC and the
// CPU.

#include <array>

#include "health/catalogue/parts.hpp"

namespace gpuyard::health {
namespace {

constexpr auto link_table = std::to_array<CatalogueEntry>({
    {.fault = Fault::pcie_lanes_lost,
     .id = "pcie-degraded",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A PCIe link on the path to the CPU runs with fewer lanes than both of its ends "
                "support, or than its peers' links.",
     .fix = "Power the node off, and reseat the card and its riser or cable. Check the slot's "
            "bifurcation in the firmware.",
     .remedy =
         "Run gpuyard on the host, rather than in a virtual machine or on a partial capture."},
    {.fault = Fault::pcie_width_doubtful,
     .id = "pcie-degraded",
     .severity = Severity::warning,
     .action = Action::none,
     .effect = Effect::none,
     .trigger = "A link has fewer lanes than the device, and the port above it cannot be seen, "
                "as in a guest.",
     .fix = "None, if the machine's size gives the device this many lanes. Otherwise ask the "
            "host's owner."},
    {.fault = Fault::pcie_slot_narrow,
     .id = "pcie-degraded",
     .severity = Severity::info,
     .action = Action::none,
     .effect = Effect::none,
     .trigger = "A link has fewer lanes than the device, and all that the slot has.",
     .fix = "Move the card to a wider slot, if there is one."},
    {.fault = Fault::pcie_speed_lost,
     .id = "pcie-slow",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "While `prove` copies, a link runs slower than both of its ends can.",
     .consequence = "Copies to and from the host get half of the bandwidth or less.",
     .fix = "Power the node off, and reseat the card and its riser or cable. Check the slot's "
            "speed in the firmware.",
     .remedy = "Run gpuyard on the host, rather than in a virtual machine."},
    {.fault = Fault::pcie_slow_at_rest,
     .id = "pcie-slow",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A link that does not slow down to save power is slower than its peers' links.",
     .consequence = "Copies to and from the host may get half of the bandwidth or less.",
     .fix = "Run gpuyard prove, which judges the link under load."},
    {.fault = Fault::pcie_uncorrectable,
     .id = "pcie-errors",
     .severity = Severity::error,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "The device, or a bridge above it, has counted uncorrectable PCIe errors.",
     .consequence = "Transfers over this link were lost, and the device may drop off the bus.",
     .fix = "Power the node off, and reseat the card and its riser or cable.",
     .remedy = "Run gpuyard on a host whose firmware leaves PCIe error reporting to Linux."},
    {.fault = Fault::pcie_many_corrected,
     .id = "pcie-errors",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "There are 100 corrected PCIe errors or more, or they grow, or replays grow, or "
                "requests were refused.",
     .consequence = "The link repeats transfers, which slows it, and it may fail.",
     .fix = "Power the node off, and reseat the card and its riser or cable."},
    {.fault = Fault::pcie_few_corrected,
     .id = "pcie-errors",
     .severity = Severity::info,
     .action = Action::none,
     .effect = Effect::none,
     .trigger = "There are fewer than 100 corrected PCIe errors.",
     .consequence = "No data was lost.",
     .fix = "None, unless the count keeps growing."},
    {.fault = Fault::xgmi_link_down,
     .id = "xgmi-link-down",
     .severity = Severity::error,
     .action = Action::reboot,
     .effect = Effect::none,
     .trigger = "`gpu_metrics` shows a link down, KFD lacks a link within a hive, or a GPU has "
                "left its hive.",
     .consequence = "Collectives and peer copies are slow, or hang.",
     .remedy = "Run gpuyard on the node itself, under a driver that offers gpu_metrics."},
    {.fault = Fault::xgmi_hive_doubtful,
     .id = "xgmi-link-down",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A GPU is in no hive, which may be how the node was built or how the GPU was "
                "passed through.",
     .consequence = "Collectives and peer copies go over PCIe.",
     .fix = "None, if the GPU has no bridge, or is passed to a guest alone. Otherwise reseat the "
            "bridge."},
    {.fault = Fault::nvlink_down,
     .id = "nvlink-down",
     .severity = Severity::error,
     .action = Action::reboot,
     .effect = Effect::none,
     .trigger = "A GPU on a baseboard has fewer links up than its model or its peers have.",
     .consequence = "Collectives and peer copies are slow, or hang.",
     .remedy = "Run gpuyard on the node itself, under a driver that reports this, or replay a "
               "snapshot that this release took there."},
    {.fault = Fault::nvlink_doubtful,
     .id = "nvlink-down",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A bridged card has fewer links up than its peers, or a few GPUs of a baseboard "
                "have none, as in a guest.",
     .consequence = "Collectives and peer copies are slower than they could be.",
     .fix = "None, if the node was built that way, or is a guest without NVLink. Otherwise reseat "
            "the bridges."},
    {.fault = Fault::link_errors_growing,
     .id = "link-errors",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger = "A link between GPUs replays or recovers, or counts over 100 CRC errors a second.",
     .consequence = "The link repeats transfers, which slows it, and it may fail.",
     .fix = "Drain the node and cycle its power. If the errors return, have the module or the "
            "bridge reseated.",
     .remedy = "Run gpuyard doctor on the node itself, with a deadline of 5 seconds or more."},
    {.fault = Fault::fabric_not_ready,
     .id = "fabric-not-ready",
     .severity = Severity::error,
     .action = Action::reconfigure,
     .effect = Effect::withhold,
     .trigger = "The GPU has not joined the NVSwitch fabric, or joining it failed.",
     .consequence = "CUDA programs fail to start, with error 802.",
     .remedy = "Run gpuyard on the node itself, under a driver that reports this, or replay a "
               "snapshot that this release took there."},
    {.fault = Fault::fabric_unhealthy,
     .id = "fabric-unhealthy",
     .severity = Severity::error,
     .action = Action::reboot,
     .effect = Effect::none,
     .trigger =
         "The fabric reports an unhealthy route, a wrong configuration, or that it is unhealthy.",
     .consequence = "Collectives and peer copies fail, or hang.",
     .fix = "Read /var/log/fabricmanager.log. Then drain and reboot the node, and check the "
            "NVLink cables and switches."},
    {.fault = Fault::fabric_degraded,
     .id = "fabric-unhealthy",
     .severity = Severity::warning,
     .action = Action::check_cable,
     .effect = Effect::none,
     .trigger =
         "The fabric reports less bandwidth or capacity than it should have, or is recovering.",
     .consequence = "Collectives and peer copies are slower than they could be.",
     .fix = "Read /var/log/fabricmanager.log, and check the NVLink cables and switches."},
});

}  // namespace

std::span<const CatalogueEntry> link_entries() {
  return link_table;
}

}  // namespace gpuyard::health
