#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "gpuyard/deadline.hpp"

// Every socket here is non-blocking, and closes on exec.

namespace gpuyard::transfer::detail {

/// PortTaken means that another socket listens at that address and port.
class PortTaken : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

/// WrongListener means that something other than the wanted server has accepted a connection.
class WrongListener : public Error {
 public:
  using Error::Error;
};

/// A Greeting tells the wanted server from anything else that accepts a connection.
struct Greeting {
  int opening_bytes = 0;  ///< The server sends this many bytes first.
  /// This function throws WrongListener to have the other addresses tried.
  std::function<void(int socket)> exchange;
  std::stop_token stop;
};

/// While a ClosedInChildren exists, a forked child does not inherit the socket. Otherwise the
/// child would keep the connection open after this process has died, and peers would wait for it.
class ClosedInChildren {
 public:
  explicit ClosedInChildren(int socket);
  ClosedInChildren(const ClosedInChildren&) = delete;
  ClosedInChildren& operator=(const ClosedInChildren&) = delete;
  ~ClosedInChildren();

 private:
  int socket_;
};

/// Listens at `host`, which is an address or a name, or "" for every IPv4 and IPv6 address. Throws
/// InputError for an address of another host, and PortTaken.
UniqueFd listen_tcp(const std::string& host, std::uint16_t port);

/// Tries the hosts in order with a short stagger, and returns the first connection that succeeds.
/// Throws Unavailable, or what the greeting throws.
UniqueFd connect_tcp(const std::vector<std::string>& hosts, std::uint16_t port, Deadline deadline,
                     const Greeting& greeting = {});

/// Listens in the abstract namespace. Such a socket leaves no file behind, and only processes in
/// the same network namespace of this host can reach it.
UniqueFd listen_local(std::string_view name);

/// Connects to a socket of listen_local(). Returns an empty descriptor if nothing listens, and
/// throws Error for any other failure.
UniqueFd connect_local(std::string_view name, Deadline deadline, const std::stop_token& stop);

/// Configures a TCP socket for transfers. It does nothing to other sockets.
void tune(int socket);

/// Makes a TCP connection fail when what was sent goes unacknowledged for half a minute, as an idle
/// one does.
void limit_unacknowledged_time(int socket);

/// Returns whether this process is so near its limit of descriptors that no connection fits.
bool is_short_of_descriptors();

/// Returns the numeric form of a socket address.
std::string numeric_host(const sockaddr* address, socklen_t size);

std::string peer_address_of(int socket);

/// Returns the user who owns the other end of a TCP connection within this host, or nothing if that
/// end is elsewhere, is closed, or the kernel does not tell.
std::optional<uid_t> peer_user(int socket);

/// These return the address and the port of the socket's own end.
std::string address_of(int socket);
std::uint16_t port_of(int socket);

/// Returns whether every address of `host` is a loopback address.
bool is_loopback(const std::string& host);

/// Returns whether the other end of a socket is at a loopback address.
bool comes_from_loopback(int socket);

/// Returns the process at the other end of a local socket. Returns 0 if that process is in another
/// pid namespace, or if the socket is not local.
int peer_pid(int socket);

/// These throw Timeout at the deadline, and Error if the connection ends.
void send_all(int socket, std::string_view bytes, Deadline deadline);
std::string receive_exactly(int socket, std::size_t bytes, Deadline deadline);

}  // namespace gpuyard::transfer::detail
