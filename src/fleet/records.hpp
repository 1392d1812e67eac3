#pragma once

// A Node keeps only the part of a record that a comparison needs, so that thousands fit in memory.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fleet/link_result.hpp"
#include "prove/peaks.hpp"
#include "prove/record.hpp"
#include "prove/series.hpp"

namespace gpuyard::fleet {

using proving::Series;

/// A Pool holds one copy of each text and series that many records repeat. It is thread-safe.
class Pool {
 public:
  std::string_view keep(std::string_view text);
  const Series* keep(const Series& series);

 private:
  std::mutex mutex_;
  std::set<std::string, std::less<>> texts_;
  std::set<Series> series_;
};

struct Result {
  const Series* series = nullptr;
  std::string_view device;  ///< The text names the subjects, as proving::place_of() does.
  std::string_view pci;
  std::optional<double> value;
  std::optional<double> threshold;
  Verdict verdict = Verdict::unknown;
  bool needs_reference = false;  ///< A pass holds only if the speed can be compared with something.
};

/// A Trait is a property that ought to be the same throughout a fleet, or on all GPUs of a model.
struct Trait {
  std::string_view property;
  std::string_view model;  ///< The model is empty for a property of the host.
  std::string_view value;
  std::string_view pci;
};

/// An Amount is how much a node has of something that it must not lack, such as GPUs or memory.
struct Amount {
  std::string_view check;  ///< Examples are "gpus" and "memory".
  std::string_view unit;   ///< The text follows the value in a sentence, as "GiB of memory" does.
  double value = 0;
  std::string_view key;  ///< Only the amounts that share their check and key are compared.
  std::string_view device = "node";
  std::string_view pci;
  double tolerance = 0;  ///< A shortfall of this fraction is no fault.
  bool certain = true;   ///< This is false if the node may have more than could be read.
};

inline constexpr std::string_view gpus_check = "gpus";
inline constexpr std::string_view gpu_links_check = "gpu-links";
inline constexpr std::string_view nics_check = "nics";
inline constexpr std::string_view ports_check = "active-ports";

/// Equipment is what a node is built of. It is empty for a record without an inventory.
struct Equipment {
  std::string_view model;  ///< This identifies the node's most numerous GPU, if it has one.
  std::size_t gpus = 0;
  std::string_view layout;  ///< The text names all that sets how many results a run has.
  std::vector<Amount> amounts;
  bool has_rdma_ports = false;
  std::optional<double> slowest_port_gb_per_s;
};

/// A FaultyPart is a part of one node to check or replace, with the reason.
struct FaultyPart {
  std::string host;
  std::string name;
  std::string serial;
  std::string evidence;
};

struct Node {
  std::string host;  ///< The name is unique: machines that share one have their file added.
  std::string recorded_name;
  std::filesystem::path path;
  std::string started;
  Verdict verdict = Verdict::unknown;
  std::string summary;
  /// Each doubt is a reason why the node cannot pass, whatever its record concludes.
  std::vector<std::string> doubts;
  std::vector<std::size_t> gpu_ids;  ///< Each id is the hash of a GPU's UUID.
  std::vector<Result> results;
  Equipment equipment;
  std::vector<Trait> traits;
  std::vector<std::string_view> findings;  ///< These are the ids of the warnings and errors.
  std::vector<std::string_view> not_covered;
  std::vector<FaultyPart> suspects;  ///< The node's own run named these parts.
  /// Each entry is a GPU's PCI address and its serial number, in the order of the inventory.
  std::vector<std::pair<std::string_view, std::string>> serials;

  /// Returns the serial number of the part at this address, or an empty string.
  [[nodiscard]] std::string_view serial_at(std::string_view pci) const;
};

/// These, and link_kind, are the values of "kind" in the documents that lie among the records.
inline constexpr std::string_view plan_kind = "fleet-plan";
inline constexpr std::string_view comparison_kind = "fleet-comparison";

/// A RunPlan is plan.json, which ties a directory to the settings of its `fleet prove`.
struct RunPlan {
  std::string id;
  Json settings;
  bool finished = true;                    ///< Release 0.1.0 did not store this.
  std::vector<std::string> network_hosts;  ///< Each of these nodes is owed a transfer.
};

void describe(JsonFields& field, RunPlan& plan);

struct Unreadable {
  std::filesystem::path path;
  std::string reason;
};

struct Fleet {
  std::unique_ptr<Pool> pool = std::make_unique<Pool>();
  std::vector<Node> nodes;  ///< There is one node for each host, in natural order.
  std::vector<LinkResult> links;
  std::map<std::filesystem::path, RunPlan> plans;
  std::vector<Unreadable> unreadable;
  std::vector<std::filesystem::path> superseded;  ///< Each has a later record of the same host.
};

inline constexpr std::size_t record_limit_bytes = 16U << 20U;

/// Thresholds says where the lowest passing speeds come from.
struct Thresholds {
  proving::Peaks peaks;
  /// If this is false, the peaks apply only to results whose record has no threshold.
  bool override_records = false;
};

/// Reduces a record to a Node, whose texts live in `pool`. Throws InputError for a document that is
/// not a valid record.
Node make_node(const Json& document, const Thresholds& thresholds, Pool& pool);

/// This is called, from any thread, with the number of each file that is read and their total.
using ReadProgress = std::function<void(std::size_t, std::size_t)>;

/// Reads each file, and the *.json files at any depth of each directory. Throws InputError if a
/// place does not exist or there is no file at all; a bad file is only listed as unreadable. Only
/// the latest record of each host and of each link is kept.
Fleet read_fleet(const std::vector<std::filesystem::path>& places, const Thresholds& thresholds,
                 const ReadProgress& progress);

/// Keeps the latest record of each machine. Where the dates or the GPUs' ids leave it open which
/// that is, the node gets a doubt.
void keep_latest_of_each_machine(Fleet& fleet);
void keep_latest_of_each_link(std::vector<LinkResult>& links);

/// Adds an unknown node for each of `hosts` that has no record. A name also matches the same name
/// with a domain.
void require_hosts(Fleet& fleet, const std::vector<std::string>& hosts);

}  // namespace gpuyard::fleet
