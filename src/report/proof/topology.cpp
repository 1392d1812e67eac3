#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "prove/blame/suspects.hpp"
#include "prove/hardware.hpp"
#include "prove/targets.hpp"
#include "report/proof/drawings.hpp"

namespace gpuyard::report {
namespace {

using namespace proving;

constexpr double column_width = 132;
constexpr double box_width = 122;
constexpr double host_height = 34;
constexpr double box_top = 84;
constexpr double box_height = 76;
constexpr std::size_t label_letters = 17;

/// A Box stands for a GPU, or for a device that is not in the inventory.
struct Box {
  std::string card;
  std::string host;
  std::string name;
  std::string uplink;
  std::size_t units = 0;
  bool is_suspect = false;  ///< The GPU is a part to check, even if its own results passed.
};

/// The end of a name tells more than its start, which is the vendor.
std::string shortened(const std::string& name) {
  std::string_view text = name;
  if (const auto bracket = text.rfind('['); bracket != text.npos && text.ends_with(']')) {
    text = text.substr(bracket + 1, text.size() - bracket - 2);
  }
  for (const std::string_view vendor : {"AMD ", "NVIDIA ", "pthread-", "cpu-"}) {
    if (text.starts_with(vendor)) text.remove_prefix(vendor.size());
  }
  if (text.size() <= label_letters) return std::string(text);
  std::size_t end = label_letters - 1;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // not inside a character
  return std::string(text.substr(0, end)) + "…";
}

std::vector<Box> boxes_of(const Proof& proof) {
  std::vector<Box> boxes;
  boxes.reserve(proof.inventory.gpus.size());
  for (const Gpu& gpu : proof.inventory.gpus) {
    boxes.push_back(
        {to_string(gpu.pci), gpu.numa_node ? fmt::format("NUMA node {}", *gpu.numa_node) : "Host",
         gpu.name.value_or(gpu.arch.value_or("GPU")),
         gpu.pcie.width ? fmt::format("PCIe x{}", *gpu.pcie.width) : "", gpu.units.size()});
  }
  for (const DeviceInfo& device : proof.devices) {
    const std::string card = card_of(proof.inventory, device);
    if (std::ranges::find(boxes, card, &Box::card) == boxes.end()) {
      boxes.push_back({card, "Host", device.name});
    }
  }
  for (const blame::Suspect& suspect : blame::find_suspects(proof)) {
    const auto& address = suspect.part.pci;
    if (suspect.part.kind != blame::PartKind::gpu || !address) continue;
    for (Box& box : boxes) box.is_suspect = box.is_suspect || box.card == to_string(*address);
  }
  std::ranges::stable_sort(boxes, {}, &Box::host);
  return boxes;
}

std::optional<Verdict> verdict_on(const Proof& proof, const std::string& card) {
  std::optional<Verdict> verdict;
  for (const CheckResult& result : proof.checks) {
    // The verdict on several GPUs is that of their links, not of any one GPU.
    if (devices_of(result).size() != 1) continue;
    if (card_of(proof.inventory, device_of(proof, result.device)) != card) continue;
    verdict = worse(verdict.value_or(Verdict::pass), result.verdict);
  }
  return verdict;
}

bool link_failed(const Proof& proof, const Link& link) {
  const auto is_end = [&](const DeviceId& id) {
    const Gpu* gpu = gpu_of(proof.inventory, device_of(proof, id));
    return gpu != nullptr && (gpu->pci == link.from || gpu->pci == link.to);
  };
  return std::ranges::any_of(proof.checks, [&](const CheckResult& result) {
    return result.verdict == Verdict::fail && result.peer && is_end(result.device) &&
           is_end(*result.peer);
  });
}

Html draw_box(const Proof& proof, const Box& box, double centre) {
  const auto verdict = box.is_suspect ? Verdict::fail : verdict_on(proof, box.card);
  std::string state(verdict ? to_string(*verdict) : "not tested");
  const auto first = std::ranges::find(proof.devices, box.card, [&](const DeviceInfo& device) {
    return card_of(proof.inventory, device);
  });
  if (box.units > 1) {
    state = fmt::format("{} units: {}", box.units, state);
  } else if (first != proof.devices.end()) {
    state = fmt::format("{} {}", to_string(first->id), state);
  }
  return Html(R"(<g class="{0}" text-anchor="middle"><title>{1}</title>
<path class="rule" d="M{2} {3}V{4}"/><text class="faint" x="{2}" dx="5" y="{4}" dy="-20" text-anchor="start">{5}</text>
<rect class="box" x="{6}" y="{4}" width="{7}" height="{8}" rx="6"/>
<text x="{2}" y="{4}" dy="23" font-weight="700" font-size="11">{9}</text>
<text class="faint" x="{2}" y="{4}" dy="42">{10}</text>
<text class="{11}" x="{2}" y="{4}" dy="61">{12}</text></g>
)",
              verdict ? to_string(*verdict) : "", box.name, centre, host_height + 1, box_top,
              box.uplink, centre - box_width / 2, box_width, box_height,
              box.card == "cpu" ? "CPU device" : shortened(box.name),
              box.card == "cpu" ? "not a GPU" : box.card, verdict ? "mark" : "faint", state);
}

}  // namespace

Html draw_topology(const Proof& proof) {
  const std::vector<Box> boxes = boxes_of(proof);
  if (boxes.empty()) return Html("<p>This node has no GPU.</p>");

  Html drawing;
  std::map<std::string, double> centres;
  double x = 0;
  for (const Box& box : boxes) {
    if (&box == &*std::ranges::find(boxes, box.host, &Box::host)) {
      const auto columns = static_cast<double>(std::ranges::count(boxes, box.host, &Box::host));
      drawing.add(R"(<rect class="box" x="{}" y="1" width="{}" height="{}" rx="6"/>)",
                  x + (column_width - box_width) / 2, (columns - 1) * column_width + box_width,
                  host_height);
      drawing.add(R"(<text x="{}" y="22" text-anchor="middle">{}</text>)",
                  x + columns * column_width / 2, box.host);
    }
    centres[box.card] = x + column_width / 2;
    drawing.add("{}", draw_box(proof, box, centres[box.card]));
    x += column_width;
  }

  double depth = 0;
  for (const Link& link : proof.inventory.links) {
    const double from = centres[to_string(link.from)];
    const double to = centres[to_string(link.to)];
    const double sag = 20 + std::abs(to - from) / 7;
    depth = std::max(depth, sag * 0.75);
    drawing.add(R"(<path class="line {0}" d="M{1} {3}c0 {4:.0f} {2} {4:.0f} {2} 0"/>)",
                link_failed(proof, link) ? "fail" : "", from, to - from, box_top + box_height + 1,
                sag);
  }
  Html figure(
      R"(<svg role="img" aria-label="Topology" width="{0}" viewBox="0 0 {0} {1:.0f}">{2}</svg>)", x,
      box_top + box_height + depth + 4, drawing);
  if (!proof.inventory.links.empty()) {
    figure.add(
        R"(<p class="faint">Each arc is an xGMI or NVLink connection. A copy over a red arc failed.</p>)");
  }
  return figure;
}

}  // namespace gpuyard::report
