// This rule checks the width of every PCIe link between the CPU and a GPU or a NIC. Most links slow
// down while they are idle, so their speed is judged when prove loads them.

#include <fmt/format.h>

#include "health/judge.hpp"
#include "health/pcie_speed.hpp"
#include "health/rule.hpp"
#include "host/tree/tree.hpp"
#include "node/endpoint.hpp"

namespace gpuyard::health {
namespace {

using node::Endpoint;
using node::PcieHop;

std::string name_of_link(const PcieHop& hop, const Reading<std::string>& device) {
  return device == hop.directory
             ? "its link"
             : fmt::format("the link of {}, above it,", host::name_of(hop.directory));
}

/// Returns the highest value that the own link of a device of the same model has.
template <class T>
T best_of_peers(const Inventory& inventory, const Endpoint& endpoint,
                Reading<T> PcieLink::* member) {
  T best{};
  for (const Gpu& gpu : inventory.gpus) {
    if (endpoint.gpu == nullptr || !node::are_alike(gpu, *endpoint.gpu)) continue;
    best = std::max(best, (gpu.pcie.*member).value_or(0));
  }
  return best;
}

void check_width(CheckContext& context, const Endpoint& endpoint, const PcieHop& hop) {
  const Gpu* gpu = endpoint.gpu;
  const bool own = endpoint.sysfs_path() == hop.directory;
  const unsigned peers = own ? best_of_peers(context.inventory, endpoint, &PcieLink::width) : 0;
  for (const auto* width : {&hop.link.width, &hop.link.max_width}) {
    if (*width) continue;
    // A guest's devices have no width. Where like GPUs have one, this GPU ought to have one too.
    if (peers > 0 && width->is(Absence::Cause::unsupported)) {
      return context.leave_unknown(Fault::pcie_lanes_lost, width->absence(), gpu);
    }
    return context.note_gap(Fault::pcie_lanes_lost, width->absence(), gpu);
  }
  const unsigned width = *hop.link.width;
  const unsigned most = *hop.link.max_width;
  if (width >= most) return;
  if (gpu != nullptr &&
      node::vendor_of(gpu->vendor).saves_power_at_width(context.root, *gpu, width)) {
    return;
  }

  node::Symptom symptom = endpoint.symptom(
      Fault::pcie_lanes_lost,
      fmt::format("{} runs at x{} of x{}", name_of_link(hop, endpoint.sysfs_path()), width, most));
  if (hop.port_max_width && *hop.port_max_width <= width) {
    symptom.fault = Fault::pcie_slot_narrow;
    symptom.evidence += ", which is all that the slot has";
  } else if (!hop.port_max_width && peers > width) {
    symptom.evidence += fmt::format(", and a comparable GPU's runs at x{}", peers);
  } else if (!hop.port_max_width) {
    symptom.fault = Fault::pcie_width_doubtful;
    symptom.evidence += ", and the port above it cannot be seen";
  }
  symptom.consequence = fmt::format("Copies to and from the host get at most {}% of the bandwidth.",
                                    100 * width / most);
  context.report(std::move(symptom));
}

void check_speed_at_rest(CheckContext& context, const Gpu& gpu, const PcieHop& hop) {
  const double peers = best_of_peers(context.inventory, {&gpu}, &PcieLink::speed_gt_per_s);
  const double speed = hop.link.speed_gt_per_s.value_or(peers);
  if (speed >= std::min(peers, hop.port_max_speed_gt_per_s.value_or(peers)) ||
      node::vendor_of(gpu.vendor).slows_idle_link(context.root, gpu)) {
    return;
  }
  context.report({.fault = Fault::pcie_slow_at_rest,
                  .gpu = gpu.pci,
                  .evidence = fmt::format("its link runs at {} GT/s, and a comparable GPU's at {}",
                                          speed, peers)});
}

}  // namespace

Diagnosis judge_loaded_link(const Gpu& gpu, const std::vector<PcieHop>& hops) {
  node::Observations seen;
  for (const PcieHop& hop : hops) {
    const auto& [speed, device_limit] =
        std::tie(hop.link.speed_gt_per_s, hop.link.max_speed_gt_per_s);
    const Reading<double>& port_limit = hop.port_max_speed_gt_per_s;
    if (speed && device_limit && *speed >= *device_limit) continue;
    const auto* const unread = !speed ? &speed : !device_limit ? &device_limit : &port_limit;
    if (!*unread) {
      Absence reason = unread->absence();
      if (reason.detail.empty()) reason.detail = "the port above its link cannot be seen";
      seen.gaps.push_back(
          {Fault::pcie_speed_lost, gpu.pci, reason, CheckContext::is_not_offered(reason)});
    } else if (const double limit = std::min(*device_limit, *port_limit); *speed < limit) {
      seen.symptoms.push_back(
          {.fault = Fault::pcie_speed_lost,
           .gpu = gpu.pci,
           .evidence = fmt::format("under load {} runs at {} GT/s, and both of its ends can do {}",
                                   name_of_link(hop, gpu.sysfs_path), *speed, limit)});
    }
  }
  return judge(seen);
}

namespace rules {

void pcie(CheckContext& context) {
  for (const Endpoint& endpoint : node::working_endpoints(context.inventory)) {
    if (endpoint.nic != nullptr && endpoint.nic->virtual_function) continue;
    const auto hops = node::read_pcie_path(context.root, *endpoint.sysfs_path());
    for (const PcieHop& hop : hops) check_width(context, endpoint, hop);
    if (endpoint.gpu != nullptr) check_speed_at_rest(context, *endpoint.gpu, hops.front());
  }
}

}  // namespace rules
}  // namespace gpuyard::health
