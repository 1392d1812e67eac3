#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpuyard/transfer/bucket.hpp"
#include "gpuyard/transfer/etcd_directory.hpp"

namespace gpuyard::transfer_bench {

using transfer::Access;
using transfer::Agent;
using transfer::AgentOptions;
using transfer::Bucket;
using transfer::Descriptor;
using transfer::DescriptorList;
using transfer::EtcdOptions;
using transfer::MemoryKind;
using transfer::Operation;
using transfer::Peer;
using transfer::PeerLost;
using transfer::PreparedList;
using transfer::Region;
using transfer::Request;
using transfer::Route;
using transfer::S3Options;
using transfer::Telemetry;

/// A FlagSpec describes one flag of `transfer bench`, under nixlbench's name.
struct FlagSpec {
  enum Kind {
    value,
    on_off,
    own,      ///< The value may differ between the ranks of one run.
    ignored,  ///< The value tunes something that gpuyard does not have.
    ignored_on_off,
  };

  const char* name;
  Kind kind;
  const char* fallback;
  const char* help;
};

std::span<const FlagSpec> flag_specs();

/// Respells gflags' `-flag` as `--flag`, and `--switch=false` as `--noswitch`. Of a switch that is
/// given twice, the last one stays.
std::vector<std::string> from_gflags(const std::vector<std::string>& arguments);

/// Flags holds the given flags by their names with underscores. A switch is "true" or "false".
using Flags = std::map<std::string, std::string>;

/// If the flags name a `config_file`, this adds that file's settings for the flags that were not
/// given.
Flags with_config_file(Flags flags);

enum class Placement { in_order, random_blocks, random_bytes };

struct BenchSettings {
  /// Validates the flags. Throws InputError.
  explicit BenchSettings(Flags given);

  Flags flags;
  std::vector<std::string> warnings;

  std::string transport;  ///< If this is empty, the best transport that works is used.
  std::string scheme;
  Operation operation = Operation::write;
  MemoryKind initiator_memory = MemoryKind::host;
  MemoryKind target_memory = MemoryKind::host;
  bool process_per_device = true;
  int initiators = 1;
  int targets = 1;
  int threads = 1;
  int depth = 1;
  std::optional<std::uint64_t> buffer_bytes;
  std::vector<std::uint64_t> block_sizes;
  std::vector<std::uint64_t> batch_sizes;
  Placement placement = Placement::in_order;
  Seconds timeout{};

  /// These return a flag's value, or its default.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> list(const std::string& name) const;
  [[nodiscard]] std::uint64_t number(const std::string& name, std::uint64_t least = 0,
                                     std::uint64_t most = 1'000'000'000) const;
  [[nodiscard]] bool is_on(const std::string& name) const;

  /// Returns whether the target is a file or an object, which needs no second process.
  [[nodiscard]] bool uses_storage() const {
    return target_memory == MemoryKind::file || target_memory == MemoryKind::object;
  }

  /// Returns the number of pairs of an initiator and a target that make up the scheme.
  [[nodiscard]] int pairs() const { return std::max(initiators, targets); }
  [[nodiscard]] int initiator_of(int pair) const { return pair * initiators / pairs(); }
  [[nodiscard]] int target_of(int pair) const { return pair * targets / pairs(); }

  [[nodiscard]] int ranks() const;
  [[nodiscard]] int initiator_rank(int pair) const;
  [[nodiscard]] int target_rank(int pair) const;

  /// Returns the flags that all ranks of a run must agree on, one on each line.
  [[nodiscard]] std::string fingerprint() const;

  [[nodiscard]] EtcdOptions etcd() const;
  [[nodiscard]] S3Options s3() const;

 private:
  [[nodiscard]] std::string choice(const std::string& name,
                                   const std::vector<std::string>& choices) const;
  [[nodiscard]] std::uint64_t size(const std::string& name) const;
  [[nodiscard]] std::vector<std::uint64_t> sweep(const std::string& what) const;
  void read_backend();
  void read_scheme();
};

}  // namespace gpuyard::transfer_bench
