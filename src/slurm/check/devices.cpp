// Whether the files of gres.conf are the node's GPUs: each of them, once.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "node/host.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"
#include "slurm/check/review.hpp"

namespace gpuyard::slurm {
namespace {

std::string own_file(const Schedulable& one) {
  return node::own_device_file(*one.gpu, *one.unit);
}

bool detects(std::string_view method, const Schedulable& one) {
  return method == "full" || node::vendor_of(one.gpu->vendor).is_found_by_slurm(method, *one.unit);
}

class DeviceCheck {
 public:
  explicit DeviceCheck(Review& review)
      : review_(review),
        units_(schedulable_units(review.inventory)),
        has_dev_(review.root.exists("/dev")) {
    for (const Schedulable& one : units_) {
      const std::string own = own_file(one);
      if (own.empty())
        note_blind({Absence::Cause::missing,
                    fmt::format("the device file of {} is not known", to_string(one.gpu->pci))});
      unit_by_file_[own] = one;
      for (const auto& file : device_files(*one.gpu, *one.unit)) companions_[file] = own;
    }
    if (const auto reason = node::blind_spot(review.inventory)) note_blind(*reason);
  }

  void run() {
    for (ResourceLine& line : review_.gpus) {
      if (line.files == nullptr && review_.auto_detect == nullptr) {
        review_.error(line.place(), "file-missing",
                      "the line has no File=", "Slurm lists no GPU for it.", regenerate);
      }
      for (const auto& files : line.devices) check_device(line, files);
    }
    for (const ResourceLine& line : review_.others) {
      check_shared(line);
      check_other_resource(line);
    }
    check_auto_detect();
    if (!review_.incomplete) check_left_out();
    check_order();
  }

 private:
  void note_blind(Absence reason) {
    if (!std::exchange(blind_, true))
      review_.diagnosis.unchecked.push_back({.id = "gpu-left-out", .reason = std::move(reason)});
  }

  [[nodiscard]] std::string real_path(const std::string& file) const {
    return review_.root.resolve(file).value_or(file);
  }

  [[nodiscard]] std::string right_files() const {
    std::vector<std::string> files;
    files.reserve(units_.size());
    for (const Schedulable& one : units_) files.push_back(own_file(one));
    if (files.empty()) return "This node has no GPU that is ready; see gpuyard doctor.";
    if (files.size() > 8) files = {files[0], files[1], "...", files.back()};
    return fmt::format("The node's are {}; {}", join(files, ", "), regenerate);
  }

  bool check_exists(const Place& place, const std::string& file) {
    if (!file.starts_with('/')) {
      review_.error(place, "device-missing", file + " is not an absolute path", slurmd_waits,
                    right_files());
      return false;
    }
    const bool known = companions_.contains(real_path(file));
    const auto status = review_.root.status(file);
    if (status && (known || status->type == FileStatus::Type::character_device ||
                   real_path(file) == "/dev/kfd"))
      return true;
    // A capture without /dev is judged by what the driver says.
    if (!has_dev_ && (known || blind_ || file == "/dev/kfd")) return true;
    if (status) {
      review_.error(place, "not-a-device", file + " is not a device file",
                    "Slurm offers a GPU that does not exist.", right_files());
    } else if (!status.is(Absence::Cause::missing) ||
               (!has_dev_ && file.starts_with("/dev/dri/by-path/"))) {
      note_blind(status.absence());
    } else {
      review_.error(place, "device-missing", file + " does not exist on the node", slurmd_waits,
                    right_files());
    }
    return false;
  }

  void check_device(ResourceLine& line, const std::vector<std::string>& files) {
    const Place& place = line.files->place;
    std::vector<std::string> real;
    for (const auto& file : files) {
      if (check_exists(place, file)) real.push_back(real_path(file));
    }
    const std::size_t before = line.units.size();
    for (const auto& file : real) {
      if (unit_by_file_.contains(file)) claim(line, file);
    }
    if (line.units.size() > before + 1) {
      review_.error(place, "gpus-merged", "MultipleFiles= names several GPUs",
                    "Slurm counts them as one.", "Use File=, or one line for each GPU.");
    }
    if (line.units.size() == before) claim_gpu_instance(line, real);
    if (line.units.size() == before && !real.empty() && real.size() == files.size())
      report_no_gpu(line, real.back());
  }

  /// Magic Castle names a MIG instance by its GPU and its GPU instance alone. A job needs the GPU
  /// instance's file in order to use any compute instance within it.
  void claim_gpu_instance(ResourceLine& line, const std::vector<std::string>& files) {
    for (const Schedulable& one : units_) {
      const auto own = device_files(*one.gpu, *one.unit);
      if (one.unit->mig && own.size() == 3 && std::ranges::count(files, own[0]) > 0 &&
          std::ranges::count(files, own[1]) > 0)
        claim(line, own[2]);
    }
  }

  void claim(ResourceLine& line, const std::string& file) {
    const Schedulable& one = unit_by_file_.at(file);
    line.units.push_back(one);
    const auto [earlier, added] = listed_.emplace(file, line.files->place);
    if (added) return;
    review_
        .error(line.files->place, "duplicate-device",
               fmt::format("{} is already on line {}", file, earlier->second.line),
               "slurmd does not start, or two jobs get the same GPU.", "Name each GPU once.")
        .gpu = one.gpu->pci;
  }

  void report_no_gpu(const ResourceLine& line, const std::string& file) {
    const Place& place = line.files->place;
    if (file == "/dev/kfd") {
      review_.error(
          place, "kfd-as-gpu", "/dev/kfd is shared by all AMD GPUs, and is not itself a GPU",
          "Jobs without a GPU lose /dev/kfd, and every job with one can open all of them.",
          "Name the render nodes. " + right_files());
    } else if (companions_.contains(file)) {
      review_.error(place, "wrong-device-file",
                    fmt::format("{} belongs to a GPU, but compute goes through {}", file,
                                companions_.at(file)),
                    "Every job can use the GPU.", regenerate);
    } else if (!blind_ && !contains(to_lower(line.statement->value("flags")), "intel")) {
      review_.error(place, "not-a-gpu",
                    fmt::format("{} is not an {} GPU that can compute", file, node::vendor_names()),
                    "A job that is given it finds no GPU.", right_files());
    }
  }

  /// A shard or an MPS share must be of a GPU that is listed.
  void check_shared(const ResourceLine& line) {
    if (line.name != "shard" && line.name != "mps") return;
    for (const auto& files : line.devices) {
      const auto is_listed = [&](const std::string& file) {
        return listed_.contains(real_path(file));
      };
      if (review_.auto_detect != nullptr || blind_ || review_.incomplete ||
          std::ranges::any_of(files, is_listed))
        continue;
      review_.error(line.files->place, "share-without-gpu",
                    fmt::format("{} is on no Name=gpu line", join(files, ",")),
                    "Slurm ignores these shares.",
                    "Name a listed GPU, or leave File= out to spread them over all.");
    }
  }

  /// A fault in the line of any resource keeps slurmd from starting, and so from offering GPUs.
  void check_other_resource(const ResourceLine& line) {
    const auto first = std::ranges::find(review_.others, line.name, &ResourceLine::name);
    if ((first->files == nullptr) != (line.files == nullptr)) {
      review_.error(line.place(), "file-missing",
                    fmt::format("some lines of {} have File=, and some do not", line.name),
                    slurmd_stops, "Put File= on all of them, or on none.");
    }
    // A snapshot holds only the device files of GPUs.
    if (line.name == "shard" || line.name == "mps" || !has_dev_ ||
        review_.root.exists(node::saved_path("runtimes")))
      return;
    for (const auto& files : line.devices) {
      for (const std::string& file : files) {
        if (!review_.root.status(file).is(Absence::Cause::missing)) continue;
        review_.error(line.files->place, "device-missing", file + " does not exist on the node",
                      slurmd_waits, "Correct the line, or load the device's driver.");
      }
    }
  }

  [[nodiscard]] bool is_detected(const Schedulable& one) const {
    return review_.auto_detect != nullptr && detects(to_lower(review_.auto_detect->value), one);
  }

  void check_auto_detect() {
    const Setting* setting = review_.auto_detect;
    if (setting == nullptr || blind_ ||
        std::ranges::any_of(units_, [&](const auto& one) { return is_detected(one); }))
      return;
    // One AutoDetect often serves a whole cluster, with its CPU-only nodes.
    if (const std::string method = to_lower(setting->value);
        units_.empty() && (!review_.expects_gpus() || method == "oneapi" || method == "nrt"))
      return;
    review_.error(setting->place, "autodetect-empty",
                  fmt::format("AutoDetect={} finds no GPU on this node", setting->value),
                  node_invalid, right_files());
  }

  void check_left_out() {
    if (blind_) return;
    std::vector<std::string> forgotten;
    std::optional<PciAddress> first;
    for (const Schedulable& one : units_) {
      const std::string file = own_file(one);
      if (listed_.contains(file) || is_detected(one)) continue;
      if (std::ranges::count(review_.gres_conf.comments, std::string(exclusion_mark) + file) > 0) {
        review_
            .report(review_.gpus_place(), "gpu-left-out", Severity::warning,
                    file + " is excluded on purpose", open_to_all,
                    "Close it to users with a udev rule, or unbind its driver.")
            .gpu = one.gpu->pci;
        continue;
      }
      forgotten.push_back(file);
      if (!first) first = one.gpu->pci;
    }
    if (forgotten.empty()) return;
    const std::string scope = review_.node_name.empty() ? "" : " for the node " + review_.node_name;
    review_
        .error(review_.gpus_place(), "gpu-left-out",
               fmt::format("no line{} names {}", scope, join(forgotten, ", ")), open_to_all,
               fmt::format("{} If Slurm knows the node by another name, pass --node.", regenerate))
        .gpu = first;
  }

  void check_order() {
    const Schedulable* previous = nullptr;
    const auto rank = [&](const Schedulable& one) {
      return std::ranges::find(units_, one.unit, &Schedulable::unit);
    };
    for (const ResourceLine& line : review_.gpus) {
      for (const Schedulable& one : line.units) {
        if (previous != nullptr && review_.auto_detect == nullptr && rank(one) < rank(*previous)) {
          review_.report(
              line.place(), "device-order",
              review_.constrains_devices() == false ? Severity::error : Severity::info,
              fmt::format("{} comes after {}, but the runtime numbers it earlier", own_file(one),
                          own_file(*previous)),
              "Without ConstrainDevices=yes, a job's index selects another GPU than it was given.",
              regenerate);
          return;
        }
        previous = &one;
      }
    }
  }

  static constexpr const char* slurmd_waits = "slurmd waits for it, and then stops.";
  static constexpr const char* open_to_all =
      "Every job can open a GPU that is left out, and it may take index 0 from the job's own.";

  Review& review_;
  std::vector<Schedulable> units_;
  bool has_dev_;
  bool blind_ = false;  ///< some of the node's GPUs cannot be told from here
  std::map<std::string, Schedulable> unit_by_file_;
  std::map<std::string, std::string> companions_;
  std::map<std::string, Place> listed_;
};

}  // namespace

void check_devices(Review& review) {
  DeviceCheck(review).run();
}

}  // namespace gpuyard::slurm
