#include "kube/agent/node_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "kube/common/agent_flags.hpp"
#include "node/cdi.hpp"
#include "node/vendor.hpp"

namespace gpuyard::kube {
namespace {

bool is_named(const NodeState& node_state, const Device& device, const std::string& name) {
  const Gpu& gpu = node_state.gpu_of(device);
  const auto is = [&](const std::string& own) { return to_lower(own) == to_lower(name); };
  return PciAddress::parse(name) == gpu.pci || parse_integer<std::size_t>(name) == device.gpu ||
         is(gpu.uuid.value_or("")) || is(device.id) || is(device.name);
}

void exclude(NodeState& node_state, const std::vector<std::string>& names) {
  std::vector<std::string> unmatched;
  std::set<PciAddress> left_out;
  const auto all = node_state.devices;
  for (const auto& name : names) {
    const auto named = [&](const Device& device) { return is_named(node_state, device, name); };
    const auto found = std::ranges::find_if(all, named);
    if (found != all.end()) left_out.insert(node_state.gpu_of(*found).pci);
    if (found == all.end() && !all.empty()) unmatched.push_back(name);
    std::erase_if(node_state.devices, named);
  }
  for (const Device& device : node_state.devices) left_out.erase(node_state.gpu_of(device).pci);
  std::erase_if(node_state.findings,
                [&](const Finding& one) { return one.gpu && left_out.contains(*one.gpu); });
  if (unmatched.empty()) return;
  node_state.report({.id = "exclude-unmatched",
                     .severity = Severity::warning,
                     .evidence = "no GPU here is called " + join(unmatched, " or "),
                     .consequence = "A GPU that was to be excluded may be offered.",
                     .fix = "Use a PCI address, a UUID or an index from gpuyard list."});
}

/// One name must stand for one size. The size that most GPUs have keeps it.
void withhold_odd_shares(NodeState& node_state) {
  std::map<std::string, std::map<std::string, std::set<std::size_t>>> gpus_by_resource_and_share;
  const auto share = [&](const Device& one) {
    return share_of(node_state.gpu_of(one), node_state.unit_of(one));
  };
  for (const Device& device : node_state.devices) {
    gpus_by_resource_and_share[device.resource][share(device)].insert(device.gpu);
  }
  for (Device& device : node_state.devices) {
    const auto& shares = gpus_by_resource_and_share[device.resource];
    const auto usual =
        std::ranges::max_element(shares, {}, [](const auto& one) { return one.second.size(); });
    if (device.resource.empty() || share(device) == usual->first) continue;
    const auto word = [](const std::string& kind) { return kind.empty() ? "whole" : kind; };
    device.withheld = fmt::format("it is {}, where {} stands for {}", word(share(device)),
                                  device.resource, word(usual->first));
    node_state.report(
        {.id = "mixed-partitions",
         .gpu = node_state.gpu_of(device).pci,
         .evidence = device.withheld,
         .consequence = "No pod gets it.",
         .fix = "Partition the GPUs alike, or use --resource-naming-strategy=mixed."});
  }
}

/// Returns why the container runtime would ignore a CDI device, which it does without an error.
std::optional<Finding> cdi_obstacle(const NodeState& node_state, const NodeFacts& node) {
  if (runtime_lacks_cdi(node.runtime)) return no_cdi_finding(node.runtime, "", Severity::error);
  const auto& config = node_state.scan->containerd_config_without_cdi;
  // k3s hides the arguments of its containerd, and with them the file that it uses.
  if (!config || !node.runtime.starts_with("containerd://1.7.") || contains(node.runtime, "-k3s")) {
    return std::nullopt;
  }
  return Finding{
      .id = "cdi-disabled",
      .evidence =
          *config + " does not turn on CDI, so containerd 1.7 would start pods without their GPUs",
      .fix = "Set enable_cdi = true for its CRI plugin, and restart containerd."};
}

void route_through_host_cdi(NodeState& node_state, Device& device) {
  const CdiSpecs& cdi = node_state.scan->cdi_specs;
  const Gpu& gpu = node_state.gpu_of(device);
  device.cdi_name = cdi.name_of(gpu, node_state.unit_of(device));
  if (!device.cdi_name.empty()) return;
  node_state.withhold(
      device,
      {.id = "cdi-spec-missing",
       .gpu = gpu.pci,
       .evidence = cdi.errors().empty() ? "no CDI spec on the host names it" : cdi.errors().front(),
       .consequence = "No pod gets it.",
       .fix = fmt::format("On the node, run: {}", node::traits_of(gpu.vendor).cdi_command)});
}

/// Chooses how the runtime gets each device, and withholds one that it cannot hand to a pod.
void choose_routes(NodeState& node_state, const AgentOptions& options, const NodeFacts& node) {
  const auto obstacle = cdi_obstacle(node_state, node);
  if (obstacle && options.cdi) {
    Finding warning = *obstacle;
    warning.severity = Severity::warning;
    warning.consequence = "Pods get device files instead.";
    node_state.report(std::move(warning));
  }
  if (options.allocator == Allocator::none) return;
  for (Device& device : node_state.devices) {
    const Vendor vendor = node_state.gpu_of(device).vendor;
    const bool has_own_spec = !node::traits_of(vendor).cdi_command.empty();
    if (obstacle && (has_own_spec || device.resource.empty())) {
      Finding error = *obstacle;
      error.consequence =
          fmt::format("No pod gets one of {}'s GPUs.", node::traits_of(vendor).display_name);
      node_state.withhold(device, std::move(error));
    } else if (has_own_spec) {
      route_through_host_cdi(node_state, device);
    } else if (options.cdi && !obstacle && !device.resource.empty() && !device.name.empty()) {
      device.cdi_name = node::cdi_kind(vendor) + '=' + device.name;
    }
  }
}

/// Without its vendor's library nothing would ever show that such a GPU has failed. A snapshot or a
/// synthetic node has no library to ask.
void withhold_if_unobserved(NodeState& node_state, Device& device) {
  const Gpu& gpu = node_state.gpu_of(device);
  const auto sample = node_state.samples.find(gpu.pci);
  if (!node_state.scan->of_this_machine || !needs_vendor_library({gpu}) ||
      sample == node_state.samples.end() || node_state.health_of(gpu).observed) {
    return;
  }
  const Absence reason = sample->second.absence.value_or(Absence{});
  device.withheld = "its health cannot be read: " + reason.detail;
  if (reason.cause == Absence::Cause::missing && sample->second.seconds == 0)
    return;  // The sampler has just started.
  node_state.withhold(device,
                      {.id = "health-unreadable",
                       .gpu = gpu.pci,
                       .evidence = device.withheld,
                       .consequence = "No pod gets it.",
                       .fix = "Install all of the driver on the host, with its libraries."});
}

void add_devices(NodeState& node_state, const AgentOptions& options) {
  const InventoryScan& scan = *node_state.scan;
  std::set<std::string> taken;
  // The lost come last: after a reload of the driver, another GPU may have their numbers.
  for (const bool lost : {false, true}) {
    for (std::size_t index = 0; index < scan.inventory.gpus.size(); ++index) {
      const Gpu& gpu = scan.inventory.gpus[index];
      if (scan.lost.contains(gpu.pci) != lost) continue;
      for (std::size_t part = 0; part < gpu.units.size(); ++part) {
        const Unit& unit = gpu.units[part];
        Device device{.id = id_of(scan, gpu, part), .gpu = index, .unit = part};
        if (device_files(gpu, unit).empty() || !taken.insert(device.id).second) continue;
        device.name = node::vendor_of(gpu.vendor).kubernetes().device_name(unit);
        if (options.allocator == Allocator::plugin ||
            (options.allocator == Allocator::dra && device.name.empty())) {
          device.resource = resource_of(gpu, unit, options);
        }
        node_state.devices.push_back(std::move(device));
      }
    }
  }
}

}  // namespace

const Device* NodeState::find(std::string_view id) const {
  id = id.substr(0, id.find("::"));
  const auto found = std::ranges::find_if(
      devices, [&](const Device& device) { return device.id == id || device.name == id; });
  return found == devices.end() || id.empty() ? nullptr : &*found;
}

void NodeState::report(Finding finding) {
  // The agent's own findings are all about how Kubernetes is set up.
  if (!finding.action) finding.action = Action::reconfigure;
  std::erase_if(findings, [&](const Finding& other) {
    return other.id == finding.id && other.gpu == finding.gpu;
  });
  const auto place =
      std::ranges::upper_bound(findings, finding.severity, std::greater(), &Finding::severity);
  findings.insert(place, std::move(finding));
}

void NodeState::withhold(Device& device, Finding finding) {
  device.withheld = finding.evidence;
  report(std::move(finding));
}

NodeState make_node_state(HostState host, const AgentOptions& options, const NodeFacts& node) {
  NodeState node_state{std::move(host.scan), std::move(host.diagnosis), std::move(host.samples)};
  node_state.findings = node_state.diagnosis.findings;
  add_devices(node_state, options);
  auto excluded = options.exclude;
  excluded.push_back(node.exclude);
  exclude(node_state, split_names(excluded));
  withhold_odd_shares(node_state);

  choose_routes(node_state, options, node);
  for (Device& device : node_state.devices) {
    withhold_if_unobserved(node_state, device);
    if (auto fault = node_state.health_of(node_state.gpu_of(device)).obstacle) {
      node_state.withhold(device, std::move(*fault));
    }
  }
  return node_state;
}

std::vector<std::string> replica_ids(const Device& device, int replicas) {
  if (replicas == 1) return {device.id};
  std::vector<std::string> ids;
  ids.reserve(static_cast<std::size_t>(replicas));
  for (int index = 0; index < replicas; ++index) {
    ids.push_back(fmt::format("{}::{}", device.id, index));
  }
  return ids;
}

bool runtime_lacks_cdi(std::string_view runtime) {
  for (const auto& [scheme, first_minor] : {std::pair{"containerd://", 7}, {"cri-o://", 23}}) {
    if (!runtime.starts_with(scheme)) continue;
    std::string_view version = runtime.substr(std::string_view(scheme).size());
    if (version.starts_with('v')) version.remove_prefix(1);
    const auto numbers = split(version, '.');
    return numbers.size() > 1 && numbers[0] == "1" &&
           parse_integer<int>(numbers[1]).value_or(first_minor) < first_minor;
  }
  return false;
}

Finding no_cdi_finding(const std::string& runtime, std::string consequence, Severity severity) {
  return {
      .id = "runtime-lacks-cdi",
      .severity = severity,
      .evidence = runtime + " ignores CDI, and would start pods without their GPUs",
      .consequence = std::move(consequence),
      .fix = "Use containerd 1.7 with enable_cdi = true, containerd 2, or CRI-O 1.23 or later."};
}

}  // namespace gpuyard::kube
