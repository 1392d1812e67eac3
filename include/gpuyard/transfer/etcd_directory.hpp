#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/transfer/agent.hpp"

namespace gpuyard::transfer {

struct EtcdOptions {
  /// These members of one cluster are tried in turn. Each is "http://host:2379" or
  /// "https://host:2379".
  std::vector<std::string> endpoints;
  std::string prefix = "/gpuyard/transfer";
  /// Published metadata is removed this long after its process has died. etcd may round this up.
  Seconds lease{10};
  /// This timeout applies to each call to etcd.
  Seconds timeout{5};
  /// These PEM files hold the authority that signed etcd's certificate, the client's certificate,
  /// and the client's key.
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
};

/// An EtcdDirectory publishes an agent's metadata in etcd, and keeps the peers that it fetched up
/// to date. Transfers continue while etcd is unreachable. Whoever can read the prefix can reach the
/// agents that have no token.
class EtcdDirectory {
 public:
  /// Connects to etcd. Throws Unavailable if etcd does not answer or libcurl is missing.
  EtcdDirectory(const Agent& agent, EtcdOptions options);
  EtcdDirectory(EtcdDirectory&&) noexcept;
  EtcdDirectory& operator=(EtcdDirectory&&) noexcept;

  /// Withdraws what was published.
  ~EtcdDirectory();

  /// Stores the agent's full metadata as it is now, and again whenever the lease was lost.
  void publish();

  /// Stores partial metadata in the same way, under a label of its own.
  void publish(std::string_view label, std::string metadata);

  void withdraw();

  /// Waits for the agent `name` to publish, and loads its metadata. From then on, its new metadata
  /// is loaded as it appears. Agent::find_peer() no longer finds it once it has withdrawn its
  /// entry, or has lost both its lease and its connection to this agent. Throws Timeout.
  Peer fetch(std::string_view name, Deadline deadline, std::string_view label = "");

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuyard::transfer
