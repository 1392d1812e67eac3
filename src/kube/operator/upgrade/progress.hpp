#pragma once

#include "kube/common/node_protocol.hpp"
#include "kube/operator/config/device_config.hpp"
#include "kube/operator/node.hpp"

namespace gpuyard::kube_operator {

/// These are AMD's names for the states of a node's driver.
namespace states {

inline constexpr const char* installing = "Install-In-Progress";
inline constexpr const char* installed = "Install-Complete";
inline constexpr const char* waiting = "Upgrade-Not-Started";
inline constexpr const char* started = "Upgrade-Started";
inline constexpr const char* upgrading = "Upgrade-In-Progress";
inline constexpr const char* rebooting = "Reboot-In-Progress";
inline constexpr const char* upgraded = "Upgrade-Complete";
inline constexpr const char* cordon_failed = "Cordon-Failed";
inline constexpr const char* drain_failed = "Drain-Failed";
inline constexpr const char* reboot_failed = "Reboot-Failed";
inline constexpr const char* timed_out = "Upgrade-Timed-Out";
inline constexpr const char* failed = "Upgrade-Failed";
inline constexpr const char* uncordon_failed = "Uncordon-Failed";
/// An administrator sets this one, to have a node upgraded or a failed upgrade tried again.
inline constexpr const char* requested = "upgrade-required";

}  // namespace states

/// Progress records how far the work on a node has come: an upgrade of its driver, or a change of
/// its partitions. It is stored in an annotation of the Node, and changes in the same write as the
/// labels and the taint, so any replica can resume from it.
struct Progress {
  enum class Step { drain, stop, reboot, unload, load, start, partition, verify, test };

  Step step = Step::drain;
  /// This names the partition profile to apply. It is empty in an upgrade.
  std::string profile;
  /// This is the revision to load. It is empty where the host's own driver is to be used.
  std::string target;
  std::int64_t started = 0;
  std::int64_t since = 0;              ///< The current step began at this time.
  std::int64_t gpus = 0;               ///< The node must offer this many GPUs in the end.
  std::vector<kube::CardModes> modes;  ///< The cards must be in these modes in the end.
  std::string boot_id;
  bool requested = false;  ///< An administrator has asked for this upgrade.
  bool committed = false;  ///< The node cannot simply go back to work as it was.
  bool reloading = false;  ///< The driver is being loaded again, for a new memory mode.
  bool tainted = false;    ///< The operator set the taint.
  bool failed = false;     ///< The current step has failed, or has taken too long.
  std::string waiting_for;

  [[nodiscard]] bool is_upgrade() const { return profile.empty(); }

  static std::optional<Progress> of(const Node& node);
  void store(Node& node) const;

  /// These set and lift AMD's taint. `spec.unschedulable` is never written: that flag has no owner,
  /// so clearing it could undo a `kubectl cordon` that came in the meantime.
  void cordon(Node& node);
  void uncordon(Node& node);

  /// Removes the progress from the node, with the taint and any request to the agent.
  void end(Node& node);
};

bool has_upgrade_taint(const Node& node);

/// Removes the labels by which KMM keeps a driver on the node, which makes it unload the driver.
void withdraw_driver(Node& node, const ConfigName& config);

}  // namespace gpuyard::kube_operator
