#include "kube/agent/requests/partition_setter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "node/vendor.hpp"
#include "partition/partition.hpp"

namespace gpuyard::kube {
namespace {

using Outcome = PartitionResult::Outcome;

bool has_modes(const Gpu& gpu) {
  return node::vendor_of(gpu.vendor).partition_control() != nullptr;
}

bool is_satisfied(const PartitionRequest& request, const PartitionModes& now) {
  return std::ranges::all_of(request.cards, [&](const CardModes& wanted) {
    const auto card = std::ranges::find(now.cards, wanted.pci, &CardModes::pci);
    return card != now.cards.end() && (wanted.compute.empty() || wanted.compute == card->compute) &&
           (wanted.memory.empty() || wanted.memory == card->memory);
  });
}

PartitionResult carry_out(const Root& root, const PartitionRequest& request,
                          const std::filesystem::path& journal_directory) try {
  partition::Modes wanted;
  for (const CardModes& card : request.cards) {
    const auto address = PciAddress::parse(card.pci);
    if (!address) throw InputError(fmt::format("'{}' is not a valid PCI address", card.pci));
    wanted[*address] = {card.compute, card.memory};
  }
  const partition::Change change =
      partition::set_modes(root, wanted, {journal_directory, request.may_reload_driver});
  if (change.reload_needed) {
    return {request.id, Outcome::reload_needed,
            "the new memory mode takes effect when the driver is loaded again"};
  }
  return {request.id, Outcome::applied, join(change.warnings, "; ")};
} catch (const std::exception& error) {
  return {request.id, Outcome::failed, error.what()};
}

}  // namespace

PartitionModes partition_modes(const Inventory& inventory) {
  PartitionModes modes;
  for (const Gpu& gpu : inventory.gpus) {
    if (!has_modes(gpu)) continue;
    modes.cards.push_back({to_string(gpu.pci), to_lower(gpu.compute_partition.value_or("")),
                           to_lower(gpu.memory_partition.value_or(""))});
  }
  return modes;
}

void PartitionSetter::update(NodeState& node_state, const NodeFacts& node,
                             const std::vector<Tenant>& tenants) {
  node_state.partition_result = result_;
  const std::string announced = std::exchange(announced_id_, "");
  const auto request = read_message<PartitionRequest>(node.annotations);
  const auto answer = result_ ? result_ : read_message<PartitionResult>(node.annotations);
  if (!options_.set_partitions || !request || (answer && answer->id == request->id)) return;

  const auto holder = std::ranges::find_if(
      tenants, [&](const Tenant& tenant) { return has_modes(node_state.gpu_of(*tenant.device)); });
  if (holder != tenants.end()) {
    const bool satisfied = is_satisfied(*request, partition_modes(node_state.scan->inventory));
    node_state.partition_result =
        result_ = {request->id, satisfied ? Outcome::applied : Outcome::failed,
                   satisfied ? ""
                             : fmt::format("the pod {}/{} holds a GPU, so nothing was changed",
                                           holder->space, holder->pod)};
    return;
  }
  for (Device& device : node_state.devices) {
    if (has_modes(node_state.gpu_of(device))) device.withheld = "its partition modes are being set";
  }
  announced_id_ = request->id;
  if (announced == request->id) start(*request);
}

void PartitionSetter::start(const PartitionRequest& request) {
  log_line("setting the partition modes " + encode(request));
  change_.emplace([root = root_, request, directory = options_.journal_directory] {
    return carry_out(root, request, directory);
  });
}

bool PartitionSetter::is_changing() {
  if (!change_) return false;
  if (!change_->wait(Deadline::after(Seconds(0)))) return true;
  const PartitionResult& result = result_.emplace(change_->take());
  change_.reset();
  log_line("the change of partition modes has ended: " + encode(result));
  return false;
}

}  // namespace gpuyard::kube
