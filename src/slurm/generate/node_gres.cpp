#include "slurm/generate/node_gres.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/text.hpp"
#include "health/judge.hpp"
#include "host/parse.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"
#include "slurm/generate/gpu_type.hpp"

namespace gpuyard::slurm {
namespace {

class NodeWriter {
 public:
  NodeWriter(const Root& root, const Examination& examination, const GresOptions& options)
      : root_(root),
        inventory_(examination.inventory),
        diagnosis_(examination.diagnosis),
        options_(options) {}

  NodeGres write() {
    const auto units = chosen_units();
    if (options_.cores) read_layout();
    if (!options_.type) choose_types(units);
    count_gpus(units);
    std::set<std::string> flags;
    for (const auto& [gpu, unit] : units) flags.insert(vendor_flag(gpu->vendor));
    // slurmd refuses lines whose flags differ.
    const std::string all_flags = join({flags.begin(), flags.end()}, ",");
    if (flags.size() > 1) {
      warn(
          "the vendors' GPUs share one numbering here, so jobs find theirs only with "
          "ConstrainDevices=yes in cgroup.conf");
    }
    for (const auto& [gpu, unit] : units) add_line(*gpu, *unit, all_flags);

    std::vector<std::string> gres;
    gres.reserve(counts_.size() + 1);
    for (const auto& [type, count] : counts_)
      gres.push_back(fmt::format("gpu:{}{}{}", type, type.empty() ? "" : ":", count));
    if (options_.shards_per_unit > 0) {
      const std::size_t shards = units.size() * options_.shards_per_unit;
      if (std::ranges::any_of(units,
                              [](const Schedulable& one) { return one.unit->mig.has_value(); })) {
        warn("Slurm 22.05 miscounts the shards of MIG instances; compare with sinfo -o %G");
      }
      result_.lines.push_back(fmt::format("Name=shard Count={}", shards));
      gres.push_back(fmt::format("shard:{}", shards));
    }
    result_.has_shards = options_.shards_per_unit > 0;
    for (const std::string& entry : options_.configured.other_gres) {
      if (!result_.has_shards || !entry.starts_with("shard")) gres.push_back(entry);
    }
    result_.gres = join(gres, ",");
    result_.gres_types = options_.configured.gres_types;
    report_health(units);
    return result_;
  }

 private:
  void warn(std::string message) {
    if (std::ranges::count(result_.warnings, message) == 0)
      result_.warnings.push_back(std::move(message));
  }

  [[nodiscard]] bool names(const std::string& name, const Gpu& gpu, const Unit* unit) const {
    if (PciAddress::parse(name) == gpu.pci || gpu.uuid == name) return true;
    if (name == std::to_string(&gpu - inventory_.gpus.data())) return true;
    if (unit == nullptr) return false;
    const auto files = device_files(gpu, *unit);
    return unit->uuid == name ||
           std::ranges::count(files, name) + std::ranges::count(files, "/dev/dri/" + name) > 0;
  }

  std::vector<Schedulable> chosen_units() {
    const auto all = schedulable_units(inventory_);
    for (const auto& name : options_.excluded) {
      const bool known =
          std::ranges::any_of(all,
                              [&](const auto& one) { return names(name, *one.gpu, one.unit); }) ||
          std::ranges::any_of(inventory_.gpus,
                              [&](const Gpu& gpu) { return names(name, gpu, nullptr); });
      if (!known)
        warn(fmt::format("--exclude {} names no GPU here; see gpuyard list --units", name));
    }
    std::vector<Schedulable> chosen;
    for (const Schedulable& one : all) {
      if (std::ranges::none_of(options_.excluded,
                               [&](const auto& name) { return names(name, *one.gpu, one.unit); })) {
        chosen.push_back(one);
      } else if (const auto file = node::own_device_file(*one.gpu, *one.unit); !file.empty()) {
        result_.excluded.push_back(file);
        warn(
            fmt::format("{} is left out, so every job can open it, and it may take index 0 from "
                        "the job's own GPU",
                        result_.excluded.back()));
      }
    }
    if (!chosen.empty()) return chosen;
    if (!all.empty()) throw InputError("--exclude leaves no GPU");
    throw Unavailable(inventory_.gpus.empty()
                          ? fmt::format("no {} GPU was found", node::vendor_names())
                          : "no GPU is ready for compute; see gpuyard doctor");
  }

  /// Returns the type on the site's line for this unit, if it has a line.
  [[nodiscard]] std::optional<std::string> type_on_line(const Schedulable& one) const {
    const auto& type_by_file = options_.configured.type_by_file;
    const auto files = device_files(*one.gpu, *one.unit);
    std::optional<std::string> type;
    for (const std::string& file :
         std::span(files).subspan(one.unit->mig && !files.empty() ? 1 : 0)) {
      if (const auto found = type_by_file.find(file); found != type_by_file.end())
        type = found->second;
    }
    return type;
  }

  /// Returns a type that the site's files give to these like units, or nothing.
  [[nodiscard]] std::string type_in_use(const std::vector<Schedulable>& alike,
                                        bool only_kind) const {
    const auto& count_by_type = options_.configured.count_by_type;
    std::string type = only_kind && count_by_type.size() == 1 ? count_by_type.begin()->first : "";
    std::set<std::string> types;
    for (const Schedulable& one : alike) {
      type = type_on_line(one).value_or(type);
      types.insert(type);
    }
    std::uint64_t count = 0;
    for (const auto& [name, number] : count_by_type) count += types.contains(name) ? number : 0;
    if (count == 0 || count == alike.size()) return type;
    // After a change of partition mode the same files are other devices.
    const auto& [gpu, unit] = alike.front();
    const bool repartitioned =
        type != default_type(*gpu, *unit) &&
        (is_partition(*gpu, *unit) || (gpu->compute_partition && count >= 2 * alike.size()));
    return repartitioned ? "" : type;
  }

  /// Job scripts and accounting name a type, so one that is in use stays, even where the site has
  /// given like GPUs different ones.
  void choose_types(const std::vector<Schedulable>& units) {
    std::map<std::string, std::vector<Schedulable>> kinds;
    for (const Schedulable& one : units) kinds[distinct_type(*one.gpu, *one.unit)].push_back(one);
    for (const auto& [own, alike] : kinds) {
      const std::string common = type_in_use(alike, kinds.size() == 1);
      for (const Schedulable& one : alike) {
        const std::string used = common.empty() ? "" : type_on_line(one).value_or(common);
        const bool usable = !used.empty() && used.find_first_of(" \t#\\\",:") == std::string::npos;
        types_[one.unit] = usable ? used : own;
        if (!usable || to_lower(used) == own) continue;
        warn(fmt::format(
            "Type={} is kept, since the site uses it; the model's own is {}, and --type changes it",
            used, own));
      }
    }
  }

  void count_gpus(const std::vector<Schedulable>& units) {
    const Gpu& first = *units.front().gpu;
    result_.model = fmt::format("{} {}", to_string(first.vendor), first.device_id.value_or(0));
    for (const Gpu& gpu : inventory_.gpus) result_.gpus += gpu.units.empty() ? 0 : 1;
    std::uint64_t configured = 0;
    for (const auto& [type, count] : options_.configured.count_by_type) configured += count;
    if (const std::size_t found = schedulable_units(inventory_).size(); found < configured) {
      warn(
          fmt::format("the node has {}, fewer than the {} that Slurm knows; unless that is "
                      "intended, see gpuyard doctor",
                      counted(found, "GPU"), configured));
    }
  }

  void read_layout() {
    layout_ = CpuLayout::of(root_.is_live() ? cores_from_hwloc() : host::read_cores(root_),
                            options_.sockets);
    if (!layout_)
      return warn("Cores= is left out, since the CPU topology is not known: " +
                  layout_.absence().detail);
    result_.shape =
        fmt::format("Sockets={} CoresPerSocket={} ThreadsPerCore={}", layout_->sockets(),
                    layout_->cores_per_socket(), layout_->threads_per_core());
  }

  [[nodiscard]] std::string files_of(const Gpu& gpu, const Unit& unit) const {
    const auto found = node::vendor_of(gpu.vendor).device_files(gpu, unit);
    auto files = found.value_or({});
    if (files.size() < (unit.mig ? 3U : 1U)) {
      const Absence& reason = found.absence();
      throw Unavailable(fmt::format("the device file of {} is not known: {}", to_string(gpu.pci),
                                    reason.cause == Absence::Cause::missing || reason.detail.empty()
                                        ? "the driver does not show it"
                                        : reason.detail));
    }
    if (!unit.mig && !options_.card_files) files.resize(1);
    return (files.size() == 1 ? "File=" : "MultipleFiles=") + join(files, ",");
  }

  void add_line(const Gpu& gpu, const Unit& unit, const std::string& flags) {
    const std::string type = options_.type ? *options_.type : types_.at(&unit);
    std::string line =
        fmt::format("Name=gpu {}{}", type.empty() ? "" : "Type=" + type + ' ', files_of(gpu, unit));
    if (const auto cores =
            layout_ ? layout_->cores_near(root_, gpu, unit) : std::vector<unsigned>();
        !cores.empty()) {
      line += " Cores=" + host::format_number_list(cores);
    }
    result_.lines.push_back(line + " Flags=" + flags);

    auto known =
        std::ranges::find_if(counts_, [&](const auto& entry) { return entry.first == type; });
    if (known == counts_.end()) known = counts_.insert(known, {type, 0});
    ++known->second;
    if (known + 1 != counts_.end()) {
      warn(
          "Slurm numbers GPUs by type and the runtime does not, so jobs find theirs only with "
          "ConstrainDevices=yes in cgroup.conf");
    }
  }

  /// A faulty GPU keeps its line. Slurm confines only the devices that it knows, so every job could
  /// open one that was left out; draining the node is the way to keep work off it.
  void report_health(const std::vector<Schedulable>& units) {
    result_.diagnosis = diagnosis_;
    health::keep_node_faults(result_.diagnosis);
    for (const Finding& finding : result_.diagnosis.findings) {
      if (finding.severity != Severity::info) warn(health::summary_of(finding));
    }
    for (const Gpu& gpu : inventory_.gpus) {
      const health::GpuHealth health = health::health_of(diagnosis_, gpu.pci);
      if (health.verdict == Verdict::unknown)
        warn(fmt::format("GPU {} {}", to_string(gpu.pci), health.reason));
      if (gpu.units.empty()) {
        warn(fmt::format("{} is not ready for compute, and is left out; see gpuyard doctor",
                         to_string(gpu.pci)));
      } else if (health.obstacle && std::ranges::count(units, &gpu, &Schedulable::gpu) > 0) {
        result_.unfit_gpus.push_back(gpu.pci);
        warn(fmt::format("GPU {} must not be given work; drain the node, and see gpuyard doctor",
                         to_string(gpu.pci)));
      }
    }
  }

  const Root& root_;
  const Inventory& inventory_;
  const Diagnosis& diagnosis_;
  const GresOptions& options_;
  Reading<CpuLayout> layout_;
  std::vector<std::pair<std::string, std::size_t>> counts_;
  std::map<const Unit*, std::string> types_;
  NodeGres result_;
};

}  // namespace

std::vector<Schedulable> schedulable_units(const Inventory& inventory) {
  std::vector<Schedulable> units;
  for (const Gpu& gpu : inventory.gpus) {
    for (const Unit& unit : gpu.units) units.push_back({&gpu, &unit});
  }
  std::ranges::stable_sort(units, {}, [](const Schedulable& one) {
    return std::pair(one.gpu->vendor, one.unit->kfd_node.value_or(0));
  });
  return units;
}

std::string vendor_flag(Vendor vendor) {
  return std::string(node::traits_of(vendor).slurm_flag);
}

NodeGres describe_node(const Root& root, const Examination& examination,
                       const GresOptions& options) {
  if (options.type && !options.type->empty()) require_valid_type(*options.type);
  if (options.card_files && options.shards_per_unit > 0) {
    throw InputError(
        "--shards and --card-files cannot be combined: Slurm miscounts the shares of a GPU that "
        "has several files");
  }
  node::require_whole_view(examination.inventory);
  return NodeWriter(root, examination, options).write();
}

}  // namespace gpuyard::slurm
