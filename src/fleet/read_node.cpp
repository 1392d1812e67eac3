// From the document of `gpuyard prove` to a Node.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "fleet/records.hpp"

namespace gpuyard::fleet {
namespace {

std::string text_of(const Json& object, std::string_view key) {
  return object.get<std::optional<std::string>>(key).value_or("");
}

const Json& item_with(const Json& list, std::string_view key, const Json& value) {
  static const Json none;
  if (value.is_null()) return none;
  for (const Json& item : list.items()) {
    if (item[key] == value) return item;
  }
  return none;
}

void require_at_most(std::size_t limit, const Json& list, std::string_view what) {
  if (list.items().size() <= limit) return;
  throw InputError(fmt::format("it has more than the limit of {} {}", limit, what));
}

std::string pci_id_of(const Json& gpu) {
  if (gpu["device_id"].is_null()) return "";
  return (gpu["vendor"] == Json("nvidia") ? "10de:" : "1002:") + text_of(gpu, "device_id");
}

std::string name_of(const Json& gpu) {
  return gpu["name"].is_null() ? pci_id_of(gpu) : text_of(gpu, "name");
}

/// A device of the record, joined with its GPU of the inventory.
struct Subject {
  const Json* gpu = nullptr;  ///< a null document where there is none
  std::string name;
  std::string model;
  bool whole = true;
};

class Reader {
 public:
  Reader(const Json& record, const Floors& floors, Pool& pool)
      : record_(record), gpus_(record["inventory"]["gpus"]), floors_(floors), pool_(pool) {}

  Node read() && {
    if (!record_.contains("checks") || !record_.contains("verdict")) {
      throw InputError("it is not a record of `gpuyard prove`");
    }
    require_at_most(20'000, record_["checks"], "results");
    require_at_most(1024, record_["devices"], "devices");
    require_at_most(1024, gpus_, "GPUs");
    require_at_most(4096, record_["inventory"]["links"], "links");
    node_.host = text_of(record_["host"], "name");
    node_.started = text_of(record_, "started");
    node_.verdict = parse_verdict(record_.get<std::string>("verdict"));
    node_.summary = text_of(record_, "summary");
    node_.untested_gpus = record_["untested"].items().size();
    node_.results.reserve(record_["checks"].items().size());
    for (const Json& check : record_["checks"].items()) add_result(check);
    for (const Json& finding : record_["findings"].items()) {
      if (finding["severity"] == Json("info")) continue;
      node_.findings.push_back(pool_.keep(text_of(finding, "id")));
    }
    if (!record_["inventory"].is_null()) add_host_traits();
    for (const Json& gpu : gpus_.items()) {
      add_gpu_traits(gpu);
      const std::string uuid = text_of(gpu, "uuid");
      if (!uuid.empty()) node_.gpu_ids.push_back(std::hash<std::string>()(uuid));
    }
    return std::move(node_);
  }

 private:
  const Json& gpu_of(const Json& id, const Json& pci) const {
    for (const Json* address : {&pci, &id}) {
      if (const Json& gpu = item_with(gpus_, "pci", *address); !gpu.is_null()) return gpu;
    }
    return item_with(gpus_, "pci", item_with(record_["devices"], "id", id)["pci"]);
  }

  /// Where a result has no address, a node with one model still tells what it ran on.
  const Json& only_model() const {
    static const Json none;
    const auto& all = gpus_.items();
    const auto differs = [&](const Json& gpu) { return name_of(gpu) != name_of(all.front()); };
    return all.empty() || std::ranges::any_of(all, differs) ? none : all.front();
  }

  Subject describe(const Json& check, bool on_gpu) const {
    static const Json none;
    const Json& located = on_gpu ? gpu_of(check["device"], check["pci"]) : none;
    const Json& device = item_with(record_["devices"], "id", check["device"]);
    const Json& gpu = on_gpu && located.is_null() && device.is_null() ? only_model() : located;
    const std::string runtime_name = text_of(device, "name");
    const bool mig = contains(runtime_name, " MIG ");
    Subject subject{&gpu, gpu.is_null() || mig ? runtime_name : name_of(gpu)};
    if (subject.name.empty()) subject.name = on_gpu ? "GPU" : "CPU";
    subject.model = subject.name;
    subject.whole =
        !mig && gpu["virtual_function"] != Json(true) && gpu["units"].items().size() < 2;
    for (const auto& [key, usual] :
         {std::pair{"compute_partition", "SPX"}, std::pair{"memory_partition", "NPS1"}}) {
      const std::string mode = text_of(gpu, key);
      if (mode.empty() || mode == usual) continue;
      subject.model += ", " + mode;
      subject.whole = subject.whole && mode.starts_with("NPS");
    }
    if (on_gpu && text_of(check, "device").starts_with("opencl:")) subject.model += ", OpenCL";
    if (record_["clocks"]["locked"] == Json(true)) subject.model += ", locked";
    return subject;
  }

  /// Links differ by design, as on the MI250.
  std::string route(const Json& from, const Json& to) const {
    for (const Json& link : record_["inventory"]["links"].items()) {
      if ((link["from"] != from["pci"] || link["to"] != to["pci"]) &&
          (link["from"] != to["pci"] || link["to"] != from["pci"])) {
        continue;
      }
      std::string text = link["kind"] == Json("xgmi") ? "xGMI" : "NVLink";
      if (const auto count = link.get<std::optional<int>>("count"))
        text += fmt::format(" x{}", *count);
      if (const double speed = link.get<std::optional<double>>("bandwidth_mb_per_s").value_or(0);
          speed > 0) {
        text += fmt::format(" of {:g} GB/s", speed / 1000);
      }
      if (const auto weight = link.get<std::optional<int>>("weight")) {
        text += fmt::format(", weight {}", *weight);
      }
      return text;
    }
    const auto& above = from["bridges"].items();
    const auto& other = to["bridges"].items();
    if (!above.empty() && !other.empty() && above.front() == other.front()) return "a PCIe switch";
    return from["numa_node"] == to["numa_node"] ? "PCIe" : "PCIe between sockets";
  }

  std::optional<double> floor_of(const Json& check, const Series& series, const Subject& subject) {
    const auto recorded = check.get<std::optional<double>>("floor");
    if (recorded && !floors_.override_records) return recorded;
    // A partition's or a pair's share of the peak is known only to the node.
    const bool plain = subject.whole && check["peer"].is_null();
    const proving::Model* model = floors_.peaks.find(series.pci_id, subject.name);
    if (model == nullptr || !model->peaks.contains(series.check)) return recorded;
    const auto peak =
        plain ? model->peaks.at(series.check) : check.get<std::optional<double>>("peak");
    if (!peak) return recorded;
    return *peak * floors_.peaks.least_fraction(*model, series.check);
  }

  void add_result(const Json& check) {
    const bool on_gpu = check["device_class"] != Json("cpu");
    std::string device = check.get<std::string>("device");
    auto known = subjects_.find(device);
    if (known == subjects_.end()) known = subjects_.emplace(device, describe(check, on_gpu)).first;
    const Subject& subject = known->second;

    Series series{check.get<std::string>("name"), text_of(check, "unit"), subject.model,
                  pci_id_of(*subject.gpu), on_gpu};
    if (!check["peer"].is_null()) {
      device += " to " + text_of(check, "peer");
      series.model += ", over " + route(*subject.gpu, gpu_of(check["peer"], {}));
    }
    if (!check["method"].is_null()) series.model += ", " + text_of(check, "method");
    const auto value = check.get<std::optional<double>>("value");
    if (value && (*value < 0 || *value > 1e30)) {
      throw InputError(fmt::format("{} on {} cannot be {}", series.check, device, *value));
    }
    const Verdict verdict = parse_verdict(check.get<std::string>("verdict"));
    node_.results.push_back(
        {pool_.keep(series), pool_.keep(device), pool_.keep(text_of(check, "pci")), value,
         floor_of(check, series, subject), value ? verdict : worse(verdict, Verdict::unknown)});
  }

  void add_trait(std::string_view property, const std::string& value, std::string_view model = {},
                 std::string_view pci = {}) {
    node_.traits.push_back({property, model, pool_.keep(value.empty() ? "unknown" : value), pci});
  }

  void add_host_traits() {
    std::map<std::string, int> models;
    for (const Json& gpu : gpus_.items()) ++models[name_of(gpu)];
    std::vector<std::string> counts;
    counts.reserve(models.size());
    for (const auto& [name, count] : models) counts.push_back(fmt::format("{} x {}", count, name));
    add_trait("gpus", counts.empty() ? "none" : join(counts, ", "));
    add_trait("gpu-links", std::to_string(record_["inventory"]["links"].items().size()));
    add_trait("kernel", text_of(record_["host"], "kernel"));
    add_trait("os", text_of(record_["host"], "os"));
    add_trait("level", record_["level"].is_null() ? "standard" : text_of(record_, "level"));
    std::set<std::string> runtimes;
    for (const Json& device : record_["devices"].items())
      runtimes.insert(text_of(device, "runtime"));
    if (!runtimes.empty()) add_trait("runtime", join({runtimes.begin(), runtimes.end()}, ", "));
  }

  void add_gpu_traits(const Json& gpu) {
    const auto model = pool_.keep(name_of(gpu));
    const auto pci = pool_.keep(text_of(gpu, "pci"));
    const auto pair = [&](const char* first, const char* second) {
      return std::string(trim(text_of(gpu, first) + ' ' + text_of(gpu, second)));
    };
    const auto width = gpu["pcie"].get<std::optional<int>>("width");
    const auto bytes = gpu.get<std::optional<std::uint64_t>>("vram_bytes");
    add_trait("driver", pair("driver", "driver_version"), model, pci);
    add_trait("firmware", text_of(gpu, "firmware"), model, pci);
    add_trait("link-width", width ? fmt::format("x{}", *width) : "", model, pci);
    add_trait("partition-mode", pair("compute_partition", "memory_partition"), model, pci);
    // Like cards reserve slightly different amounts.
    add_trait("memory", bytes ? fmt::format("{} GiB", (*bytes + (1U << 29U)) >> 30U) : "", model,
              pci);
  }

  const Json& record_;
  const Json& gpus_;
  const Floors& floors_;
  Pool& pool_;
  Node node_;
  std::map<std::string, Subject> subjects_;
};

}  // namespace

Node read_node(const Json& record, const Floors& floors, Pool& pool) {
  return Reader(record, floors, pool).read();
}

}  // namespace gpuyard::fleet
