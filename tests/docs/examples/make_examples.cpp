// usage: make_examples DIRECTORY [NODES]
// Writes the synthetic nodes and the synthetic fleet of examples/synthetic. Every value is made up,
// and gpuyard's own code writes the files. NODES sets the size of the fleet.

#include <fmt/format.h>

#include <cmath>

#include "base/file.hpp"
#include "base/text.hpp"
#include "node/inventory_json.hpp"
#include "node/snapshot/snapshot.hpp"
#include "prove/judge.hpp"
#include "prove/record.hpp"
#include "support/synthetic_fleet.hpp"
#include "support/synthetic_node.hpp"

namespace {

using namespace gpuyard;
using namespace gpuyard::testing;

constexpr unsigned gpu_count = 8;
constexpr unsigned faulty_index = 3;

std::string address_on(unsigned bus) {
  return fmt::format("0000:{:02x}:00.0", bus);
}

/// An ExampleNode has eight GPUs, each of which shares a PCIe switch with its own NIC.
class ExampleNode : public SyntheticNode {
 public:
  explicit ExampleNode(const std::string& name) : SyntheticNode(name) {
    write("/dev/kmsg", "6,1,0,-;This synthetic kernel has started");
    write("/etc/group", "root:x:0:\nvideo:x:39:\nrender:x:105:");
    write("/gpuyard/link-errors.json", R"({"schema": 1, "seconds": 1, "counters": []})");
    write("/gpuyard/runtimes.json", R"({"schema": 1, "complete": false, "libraries": {}})");
    write("/sys/module/nvidia_peermem/initstate", "live");
  }

  /// Returns the GPUs' directories.
  template <class Card>
  std::vector<std::string> fill(Card card) {
    std::vector<std::string> directories;
    for (unsigned index = 0; index < gpu_count; ++index) {
      const unsigned bus = 0x10 * (index + 1);
      card.pci = address_on(bus + 3);
      card.numa_node = index / 4;
      const std::string nic = address_on(bus + 4);
      for (const std::string& port : add_switch(address_on(bus + 1), {card.pci, nic}))
        write_bytes(port + "/config", std::string(4096, '\0'));
      directories.push_back(add(card));
      add(NicCard{.pci = nic, .numa_node = card.numa_node});
    }
    return directories;
  }

  void log(const std::string& message) const {
    write("/dev/kmsg", root().read("/dev/kmsg").value_or("") + "3,2,81234567,-;" + message);
  }

  void save(const std::filesystem::path& file) const {
    const Deadline deadline = Deadline::after(Seconds(120));
    replace_file(file, node::take_snapshot(root(), {.file_name = file}, deadline).archive);
  }
};

std::vector<std::string> add_mi300x(ExampleNode& node) {
  node.remove("/sys/module/nvidia_peermem");
  auto directories = node.fill(mi300x());
  for (const std::string& directory : directories) {
    node.write(directory + "/product_name", "AMD Instinct MI300X");
    node.write(directory + "/vbios_version", "113-M3000100-102");
    // In version 1.7 of gpu_metrics all ones mean "no value", and the links' states start at 264.
    std::string metrics = std::string("\xa0\x08\1\7") + std::string(2204, '\xff');
    for (std::size_t link = 1; link < gpu_count; ++link)
      metrics.replace(264 + 2 * link, 2, "\1\0", 2);
    node.write_bytes(directory + "/gpu_metrics", metrics);
  }
  return directories;
}

/// Adds an HGX board, with what NVML would say of it. One GPU has lost one of its 18 NVLinks.
void add_h100_with_a_dead_link(ExampleNode& node) {
  node.fill(NvidiaCard{});
  Inventory described{.gpus = read_inventory(node.root()).gpus};
  std::vector<std::string> counters;
  std::vector<std::string> conditions;
  const auto links_of = [](unsigned index) { return index == faulty_index ? 17U : 18U; };
  for (unsigned index = 0; index < gpu_count; ++index) {
    Gpu& gpu = described.gpus[index];
    gpu.arch = std::string("sm_90");
    gpu.serial = fmt::format("SYNTHETIC-{}", index);
    gpu.units[0].vram_bytes = gpu.vram_bytes = std::uint64_t{80} << 30U;
    for (unsigned peer = 0; peer < index; ++peer) {
      described.links.push_back({.from = described.gpus[peer].pci,
                                 .to = gpu.pci,
                                 .kind = Link::Kind::nvlink,
                                 .count = std::min(links_of(index), links_of(peer))});
    }
    counters.push_back(fmt::format(R"("{}": {{"uncorrectable": 0}})", to_string(gpu.pci)));
    conditions.push_back(fmt::format(
        R"({{"pci": "{0}", "condition": {{"recovery_action": 0, "ecc_enabled": true,
            "lifetime_uncorrectable": 0, "row_remaps": {{}}, "banks_without_spares": 0,
            "sram_over_threshold": false, "repair_pending": false, "unrepairable": false,
            "inforom_corrupt": false, "links": {{"up": {1}, "to_switch": {1}, "down": [{2}]}},
            "fabric": {{"state": 3, "summary": 1}}, "clock_events": 0, "temperature_c": 34,
            "power_limit_mw": 700000, "default_power_limit_mw": 700000}}}})",
        to_string(gpu.pci), links_of(index), index == faulty_index ? "4" : ""));
  }
  node.write("/gpuyard/nvidia.json", to_json(described).dump());
  node.write("/gpuyard/nvidia-ecc.json", R"({"schema": 1, "gpus": {)" + join(counters, ",") + "}}");
  node.write("/gpuyard/nvidia-health.json",
             R"({"schema": 1, "gpus": [)" + join(conditions, ",") + "]}");
}

void write_nodes(const std::filesystem::path& directory) {
  ExampleNode healthy("synthetic1");
  add_mi300x(healthy);
  healthy.save(directory / "healthy.tar.gz");

  ExampleNode dead_link("synthetic2");
  add_h100_with_a_dead_link(dead_link);
  dead_link.save(directory / "dead-nvlink.tar.gz");

  ExampleNode bad_memory("synthetic3");
  bad_memory.write(add_mi300x(bad_memory)[faulty_index] + "/ras/umc_err_count", "ue: 3\nce: 112");
  bad_memory.log(
      "amdgpu 0000:43:00.0: amdgpu: 3 uncorrectable hardware errors detected in umc block");
  bad_memory.save(directory / "memory-errors.tar.gz");

  ExampleNode nic_down("synthetic4");
  add_mi300x(nic_down);
  const std::string port = fmt::format("/sys/class/infiniband/mlx5_{}/ports/1/", faulty_index);
  nic_down.write(port + "state", "1: DOWN");
  nic_down.write(port + "phys_state", "2: Polling");
  nic_down.write(port + "rate", "10 Gb/sec (4X SDR)");
  nic_down.write(port + "counters/link_downed", "1");
  nic_down.save(directory / "nic-down.tar.gz");
}

/// Of every 64 nodes, the third has slow memory, the seventh a GPU with slow links, and the tenth
/// old firmware.
void add_faults(int number, Proof& proof) {
  if (number % 64 == 3) scale(proof, "memory-bandwidth", 0.87, 5);
  if (number % 64 == 10) proof.inventory.gpus[0].firmware = std::string("113-M3000100-101");
  if (number % 64 != 7) return;
  for (CheckResult& result : proof.checks) {
    if (result.peer && (result.device.index == 2 || result.peer->index == 2)) *result.value *= 0.4;
  }
}

void write_fleet(const std::filesystem::path& directory, int nodes) {
  SyntheticFleet fleet(gpu_count, 0.01);
  const auto peaks = proving::Peaks::load({});
  for (int number = 1; number <= nodes; ++number) {
    const std::string host = fmt::format("gpu{:0{}}", number, nodes < 100 ? 2 : 4);
    Proof proof = fleet.make(host);
    scale(proof, "memory-bandwidth", 1.03);
    add_faults(number, proof);
    for (CheckResult& result : proof.checks) {
      result.value = std::round(result.value.value_or(0) * 10) / 10;
      result.samples.clear();
    }
    for (DeviceInfo& device : proof.devices) device.memory_bytes = mi300x().vram_bytes;
    proof.inventory.host.os = std::string("A synthetic node");
    proof.notes.emplace_back("This record is synthetic: no GPU produced these figures.");
    proving::judge_speeds(proof, peaks);
    proving::conclude(proof);
    create_directories(directory);
    replace_file(directory / (host + ".json"), proving::record_json(proof).dump() + '\n');
    if (number == 7) replace_file(directory / (host + ".html"), proof_report(proof));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto nodes = arguments.size() == 2 ? parse_integer<int>(arguments[1]) : 12;
  if (arguments.empty() || !nodes) throw InputError("usage: make_examples DIRECTORY [NODES]");
  write_fleet(std::filesystem::path(arguments[0]) / "fleet", *nodes);
  write_nodes(arguments[0]);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "make_examples: {}\n", error.what());
  return 1;
}
