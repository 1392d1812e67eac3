#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gpuyard/device_info.hpp"
#include "gpuyard/finding.hpp"
#include "gpuyard/inventory.hpp"
#include "gpuyard/measurement.hpp"
#include "gpuyard/verdict.hpp"

namespace gpuyard {

/// Each level runs the checks of those before it too.
enum class ProveLevel { quick, standard, burn_in };

/// "quick", "standard" or "burn-in".
std::string_view to_string(ProveLevel level);

/// Throws InputError.
ProveLevel parse_prove_level(std::string_view text);

struct Proof;

struct ProveOptions {
  /// No workload runs unless this is the live host.
  Root root = Root::live();
  /// As select_devices() takes them. Empty means every GPU.
  std::vector<std::string> devices;
  /// The names of the checks to run. Empty means all of the level.
  std::vector<std::string> checks;
  /// Test the CPU device when no GPU can be tested.
  bool allow_cpu = false;
  /// How long each speed is sampled.
  double sample_seconds = 0.5;
  /// A check that takes longer is taken to hang.
  double deadline_seconds = 120;
  /// A site's own peaks and least fractions, which come before the built-in ones.
  std::optional<std::filesystem::path> peaks_file;
  /// Holds the tested GPUs' clocks still: "MHZ", "max" or "base", or a list with one for each GPU.
  std::optional<std::string> lock;
  /// Called with one line at a time, from any thread but never from two at once.
  std::function<void(const std::string&)> progress;
  ProveLevel level = ProveLevel::standard;
  double burn_in_seconds = 600;
  /// Asked often, from any thread. Once it is true, prove() soon returns what it has.
  std::function<bool()> interrupted;
  /// Gets the proof as it would stand if the node died now: before the checks, and before the
  /// burn-in.
  std::function<void(const Proof&)> checkpoint;
};

/// One check on one device, or from one device to another.
struct CheckResult {
  std::string name;
  DeviceId device;
  std::optional<DeviceId> peer;
  Verdict verdict = Verdict::unknown;
  std::optional<double> value;  ///< the median of the samples; none if the numbers were wrong
  std::string unit;
  std::vector<double> samples;
  std::optional<double> peak;         ///< as published, scaled to a partition's share
  std::optional<double> floor;        ///< the least that passes against the peak
  std::optional<double> peer_median;  ///< of the node's other devices of this model
  std::string detail;                 ///< the cause of a failure, or what was verified
  std::string method;                 ///< where a check has several, whose speeds differ
};

/// A GPU of the inventory, or some of its partitions, on which no check ran.
struct UntestedGpu {
  PciAddress pci;
  std::string reason;
  /// The caller left it out: by a cgroup, a variable or a choice of devices. Any other untested
  /// GPU makes the verdict unknown.
  bool excluded = false;
};

struct Proof {
  Verdict verdict = Verdict::unknown;
  std::string summary;  ///< the verdict's reason, in a sentence or two
  std::string started;  ///< UTC
  double seconds = 0;
  bool replayed = false;
  Inventory inventory;
  Diagnosis diagnosis;              ///< the doctor's, from before the checks
  std::vector<DeviceInfo> devices;  ///< those that checks ran on
  std::vector<CheckResult> checks;
  std::optional<MeasurementResult> clocks;     ///< what the tested GPUs did during the checks
  std::optional<std::string> restore_failure;  ///< the clocks were locked, and are not back
  std::vector<UntestedGpu> untested;
  std::vector<std::string> notes;  ///< why a compute API gave no devices, and the like
  ProveLevel level = ProveLevel::standard;
  bool interrupted = false;
};

/// Finds this node's GPUs, and measures whether they compute correctly at the speed they should.
/// The work runs in helper processes: a crash or a hang there is a failed check. Throws InputError
/// for a bad option, Unavailable when a device that was asked for is absent, and Error when a lock
/// is refused.
Proof prove(const ProveOptions& options = {});

/// The text of record.json, of report.html, and of a JUnit file.
std::string proof_record(const Proof& proof);
std::string proof_report(const Proof& proof);
std::string proof_junit(const Proof& proof);

}  // namespace gpuyard
