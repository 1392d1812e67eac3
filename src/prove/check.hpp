#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/registry.hpp"
#include "gpuyard/device.hpp"
#include "gpuyard/prove.hpp"

namespace gpuyard::proving {

extern const std::string_view workload_kernels;

/// A device as a check gets it.
class Subject {
 public:
  explicit Subject(const DeviceId& id) : device(Device::open(id)), queue(device.make_queue()) {}

  /// A kernel of workloads/kernels.cl, or of another source that is built in.
  Kernel kernel(const std::string& name, std::string_view source = workload_kernels);

  /// The memory that a check may take: most of what is free on a GPU, little of a host's.
  [[nodiscard]] std::uint64_t usable_bytes() const;

  /// Queues `work` again and again for about `seconds`. Returns samples of how many times a second
  /// the device does it, each multiplied by `amount`.
  std::vector<double> rates(double seconds, double amount, const std::function<void()>& work);

  Device device;
  Queue queue;

 private:
  std::map<std::string_view, Program> programs_;
};

struct Trial {
  Subject& subject;
  Subject* peer;  ///< for a check of pairs
  double seconds;
  /// A long check hands in each sample as it goes, instead of returning them. That renews its
  /// deadline, and keeps them if the run is interrupted.
  std::function<void(double sample, const std::string& method)> report;
};

struct Measurement {
  std::vector<double> samples;
  std::string verified;  ///< what was compared with what
};

struct Check {
  /// What the check loads, which decides what may run beside it.
  enum class Scope { device, host_link, pair, whole_node };

  std::string_view name;
  std::string_view unit;
  std::string_view description;
  Scope scope = Scope::device;
  ProveLevel level = ProveLevel::standard;  ///< the first that runs it
  int position = 0;                         ///< in the order of running and of printing
  bool is_speed = true;
  bool needs_fp64 = false;
  /// Throws Error when a number is wrong, and Unavailable when it cannot measure.
  Measurement (*run)(const Trial& trial) = nullptr;
};

/// Every check, by position.
const std::vector<Check>& all_checks();

/// Throws InputError, with the names that exist.
const Check& find_check(std::string_view name);

namespace checks {

/// checks/<name>.cpp defines `Check <name>()`.
using Entry = Check();
Registry<Entry> all();

}  // namespace checks

}  // namespace gpuyard::proving
