#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "gpuyard/transfer/agent.hpp"

namespace gpuyard::transfer {

struct MetadataAddress {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8888;
};

/// A MetadataServer gives an agent's metadata to its callers, and loads the metadata that they
/// send. Callers must prove that they hold the agent's token. Without a token, only the same user
/// of this host is admitted.
class MetadataServer {
 public:
  /// Starts serving. Port 0 picks a free port. Throws InputError for an address other than loopback
  /// unless the agent has a token, and Unavailable if the port is taken.
  explicit MetadataServer(const Agent& agent, const MetadataAddress& address = {});
  MetadataServer(MetadataServer&&) noexcept;
  MetadataServer& operator=(MetadataServer&&) noexcept;
  ~MetadataServer();

  [[nodiscard]] std::uint16_t port() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Each of these waits for the server to appear, for up to the agent's connect_timeout.

/// Loads the server's agent as a peer of `agent`.
Peer fetch_metadata(Agent& agent, const MetadataAddress& server);

/// Makes the server's agent load `metadata`, which is full or partial metadata of `agent`.
void send_metadata(const Agent& agent, const MetadataAddress& server, std::string_view metadata);

/// Makes the server's agent remove this incarnation of `agent`.
void withdraw_metadata(const Agent& agent, const MetadataAddress& server);

}  // namespace gpuyard::transfer
