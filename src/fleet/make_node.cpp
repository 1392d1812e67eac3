// This file reduces a record of `gpuyard prove` to a Node.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "fleet/equipment.hpp"
#include "prove/coverage.hpp"
#include "prove/figures.hpp"
#include "prove/rdma/port_name.hpp"
#include "prove/threshold.hpp"

namespace gpuyard::fleet {
namespace {

using namespace proving;

Result make_result(const ProveRecord& record, const RecordedCheck& check,
                   const Thresholds& thresholds, Pool& pool) {
  static const Inventory no_inventory;
  const Inventory& inventory = record.inventory ? *record.inventory : no_inventory;
  const std::string place = place_of(check.subjects);
  if (check.value && (*check.value < 0 || *check.value > 1e30)) {
    throw InputError(fmt::format("{} on {} cannot be {}", check.name, place, *check.value));
  }
  const auto subjects = find_hardware(check.subjects, inventory, record.devices);
  Series series = series_of(check.name, check.unit, check.method, subjects, inventory);
  // All the results of one node share its lock, so only a fleet has to tell the two cases apart.
  if (record.clocks && record.clocks->locked) series.model += ", locked";

  Result result{.series = pool.keep(series),
                .device = pool.keep(place),
                .pci = check.subjects.pci ? pool.keep(to_string(*check.subjects.pci)) : "",
                .value = check.value,
                .threshold = check.threshold,
                .verdict = check.value ? check.verdict : worse(check.verdict, Verdict::unknown),
                .needs_reference = check.unreferenced};
  if (record.level == ProveLevel::smoke || subjects.front().is_software_nic()) {
    result.value.reset();  // such speeds say nothing of the hardware, and would hide real outliers
    return result;
  }
  if (check.unreferenced && check.value && check.verdict == Verdict::unknown) {
    result.verdict = Verdict::pass;
  }
  if (!check.threshold || thresholds.override_records) {
    if (const auto threshold = threshold_of(thresholds.peaks, check.name, subjects, inventory,
                                            check.conditions, check.method)) {
      result.threshold = threshold->speed();
      if (result.value > threshold->ceiling)
        result.verdict = worse(result.verdict, Verdict::unknown);
    }
  }
  return result;
}

std::string count_by_model(const Inventory& inventory) {
  std::map<std::string, int> models;
  for (const Gpu& gpu : inventory.gpus) ++models[model_name(gpu)];
  std::vector<std::string> counts;
  counts.reserve(models.size());
  for (const auto& [name, count] : models) counts.push_back(fmt::format("{} x {}", count, name));
  return counts.empty() ? "none" : join(counts, ", ");
}

std::string both(const Reading<std::string>& first, const Reading<std::string>& second) {
  return std::string(trim(first.value_or("") + ' ' + second.value_or("")));
}

/// The GPU is named by its index, since a cloud gives each guest other addresses.
std::string nearest_gpu_of(const Inventory& inventory, const Nic& nic) {
  const Gpu* gpu = nic.nearest_gpu ? inventory.find(*nic.nearest_gpu) : nullptr;
  return gpu != nullptr ? fmt::format("GPU {}", gpu - inventory.gpus.data()) : "";
}

std::vector<Trait> traits_of(const ProveRecord& record, const Inventory& inventory, Pool& pool) {
  std::vector<Trait> traits;
  std::string_view model;
  std::string_view pci;
  const auto add = [&](std::string_view property, std::string_view value) {
    traits.push_back({property, model, pool.keep(value.empty() ? "unknown" : value), pci});
  };
  add("gpus", count_by_model(inventory));
  add("gpu-links", std::to_string(inventory.links.size()));
  add("nics", std::to_string(inventory.nics.size()));
  add("kernel", record.host.kernel.value_or(""));
  add("os", record.host.os.value_or(""));
  add("level", record.level ? to_string(*record.level) : "");
  std::set<std::string> runtimes;
  for (const DeviceInfo& device : record.devices) runtimes.insert(device.runtime);
  if (!runtimes.empty()) add("runtime", join({runtimes.begin(), runtimes.end()}, ", "));

  for (const Gpu& gpu : inventory.gpus) {
    model = pool.keep(model_name(gpu));
    pci = pool.keep(to_string(gpu.pci));
    add("driver", both(gpu.driver, gpu.driver_version));
    add("firmware", gpu.firmware.value_or(""));
    add("link-width", gpu.pcie.width ? fmt::format("x{}", *gpu.pcie.width) : "");
    add("partition-mode", both(gpu.compute_partition, gpu.memory_partition));
    // Cards of one model reserve slightly different amounts.
    add("memory",
        gpu.vram_bytes ? fmt::format("{} GiB", (*gpu.vram_bytes + (1U << 29U)) >> 30U) : "");
  }
  for (const Nic& nic : inventory.nics) {
    // The NICs of one node differ by design, so each is compared with those of its name.
    model = pool.keep(nic.name);
    pci = nic.pci ? pool.keep(to_string(*nic.pci)) : "";
    add("nic-model", both(nic.model, nic.board_id));
    add("nic-firmware", nic.firmware.value_or(""));
    add("nic-width", nic.pcie.width ? fmt::format("x{}", *nic.pcie.width) : "");
    if (nic.has_active_port() && nic.pcie.speed_gt_per_s) {
      add("nic-link-speed", fmt::format("{:g} GT/s", *nic.pcie.speed_gt_per_s));
    }
    add("nic-nearest-gpu", nearest_gpu_of(inventory, nic));
    for (const NicPort& port : nic.ports) {
      model = pool.keep(rdma::PortName{nic.name, port.number}.text());
      add("nic-state", both(port.state, port.link_layer));
      if (port.is_active() && port.rate_gbit_per_s)
        add("nic-rate", fmt::format("{:g} Gb/s", *port.rate_gbit_per_s));
    }
  }
  return traits;
}

/// A record of another tool may leave out a GPU's vendor or address. Without the vendor its device
/// id means nothing, and it goes by its name. Without the addresses no result can find its GPU.
ProveRecord read_leniently(const Json& document) {
  const Json& inventory = document["inventory"];
  const auto all_have = [&](const char* key) {
    return std::ranges::none_of(inventory["gpus"].items(),
                                [&](const Json& gpu) { return gpu[key].is_null(); });
  };
  if (!all_have("pci")) return read_record(Json(document).set("inventory", nullptr));
  if (all_have("vendor")) return read_record(document);
  const Json gpus = Json::array(inventory["gpus"].items(), [](Json gpu) {
    if (gpu["vendor"].is_null())
      gpu.set("vendor", to_string(Gpu().vendor)).set("device_id", nullptr);
    return gpu;
  });
  return read_record(Json(document).set("inventory", Json(inventory).set("gpus", gpus)));
}

}  // namespace

Node make_node(const Json& document, const Thresholds& thresholds, Pool& pool) {
  const ProveRecord record = read_leniently(document);
  Node node{.host = record.host.name.value_or(""),
            .recorded_name = record.host.name.value_or(""),
            .started = record.started.value_or(""),
            .verdict = record.verdict,
            .summary = record.summary.value_or(""),
            .equipment = equipment_of(record, document["inventory"], pool)};
  if (record.passes_with_references && record.verdict == Verdict::unknown)
    node.verdict = Verdict::pass;
  if (record.level == ProveLevel::smoke) {
    node.doubts.emplace_back("its record is of the smoke level, which judges no speed");
  }
  if (record.interrupted == true || record.replayed == true) {
    node.doubts.emplace_back("its record is not from a complete run on the node");
  }
  if (record.checks.empty()) node.doubts.emplace_back("its record holds no check");
  if (!record.untested.empty()) {
    node.doubts.push_back("its run left out " + counted(record.untested.size(), "GPU"));
  }
  node.results.reserve(record.checks.size());
  for (const RecordedCheck& check : record.checks) {
    node.results.push_back(make_result(record, check, thresholds, pool));
  }
  for (const auto& suspect : record.suspects) {
    node.suspects.push_back({.name = suspect.part.name,
                             .serial = suspect.part.serial.value_or(""),
                             .evidence = suspect.evidence});
  }
  for (const Finding& finding : record.diagnosis.findings) {
    if (finding.severity != Severity::info) node.findings.push_back(pool.keep(finding.id));
  }
  for (const Unchecked& gap : record.diagnosis.not_covered) {
    if (gap.reason.detail.ends_with(no_threshold_gap)) continue;  // the fleet is the reference
    if (std::ranges::count(node.not_covered, gap.id) == 0)
      node.not_covered.push_back(pool.keep(gap.id));
  }
  for (const Json& gpu : document["inventory"]["gpus"].items()) {
    const auto uuid = gpu.get<std::optional<std::string>>("uuid").value_or("");
    if (!uuid.empty()) node.gpu_ids.push_back(std::hash<std::string>()(uuid));
  }
  if (!record.inventory) return node;
  node.traits = traits_of(record, *record.inventory, pool);
  for (const Gpu& gpu : record.inventory->gpus) {
    node.serials.emplace_back(pool.keep(to_string(gpu.pci)), gpu.serial.value_or(""));
  }
  return node;
}

}  // namespace gpuyard::fleet
