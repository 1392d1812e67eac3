#include "transfer/wire/socket.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>

#include "base/text.hpp"
#include "transfer/wire/cursor.hpp"

namespace gpuyard::transfer::detail {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  template <class T>
  [[nodiscard]] T as() const {
    T typed;
    std::memcpy(&typed, &storage, sizeof typed);
    return typed;
  }

  [[nodiscard]] bool is_loopback() const {
    if (storage.ss_family == AF_INET) return ntohl(as<sockaddr_in>().sin_addr.s_addr) >> 24U == 127;
    const in6_addr address = as<sockaddr_in6>().sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(&address) ||
           (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == 127);
  }
};

std::vector<Address> look_up(std::string host, std::uint16_t port) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw InputError(fmt::format("'{}' is not a valid address: {}", host, ::gai_strerror(error)));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    address.size = entry->ai_addrlen;
  }
  ::freeaddrinfo(found);
  return addresses;
}

Address local_address(std::string_view name) {
  sockaddr_un local{.sun_family = AF_UNIX};
  const std::size_t copied = name.copy(&local.sun_path[1], sizeof local.sun_path - 1);
  Address address{.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + copied)};
  std::memcpy(&address.storage, &local, sizeof local);
  return address;
}

UniqueFd open_socket(const Address& address) {
  return UniqueFd(
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

/// Empty, with errno set, on failure.
UniqueFd try_to_listen(Address address) {
  UniqueFd socket = open_socket(address);
  if (!socket) return socket;
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), address.get(), address.size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return {};
  }
  return socket;
}

/// Connections that have been started and have not answered.
class Attempts {
 public:
  explicit Attempts(const Greeting& greeting) : greeting_(greeting) {}

  void start(Address address) {
    UniqueFd socket = open_socket(address);
    if (!socket ||
        (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)) {
      error_ = errno;
      return;
    }
    // A stranger that accepts and says nothing, or too little, never counts as an answer.
    if (greeting_.exchange)
      set_option(socket.get(), SOL_SOCKET, SO_RCVLOWAT, greeting_.opening_bytes);
    const short events = greeting_.exchange ? POLLIN : POLLOUT;
    watched_.push_back({.fd = socket.get(), .events = events});
    sockets_.push_back(std::move(socket));
  }

  /// Empty once all have failed, or at the deadline.
  UniqueFd first_to_answer(Deadline deadline) {
    while (!sockets_.empty() && !deadline.passed() && !greeting_.stop.stop_requested()) {
      constexpr int stop_check_milliseconds = 50;
      const int timeout = std::min(deadline.poll_milliseconds(), stop_check_milliseconds);
      if (::poll(watched_.data(), watched_.size(), timeout) <= 0) continue;
      const auto ready = std::ranges::find_if(watched_, &pollfd::revents) - watched_.begin();
      UniqueFd socket = std::move(sockets_[ready]);
      sockets_.erase(sockets_.begin() + ready);
      watched_.erase(watched_.begin() + ready);
      socklen_t size = sizeof error_;
      ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error_, &size);
      if (error_ == 0 && greet(socket.get())) return socket;
    }
    return {};
  }

  [[nodiscard]] std::string error() const {
    if (sockets_.empty() && !stranger_.empty()) return stranger_;
    return errno_text(sockets_.empty() ? error_ : ETIMEDOUT);
  }

 private:
  bool greet(int socket) try {
    set_option(socket, SOL_SOCKET, SO_RCVLOWAT, 1);
    tune(socket);
    if (greeting_.exchange) greeting_.exchange(socket);
    return true;
  } catch (const WrongListener& error) {
    stranger_ = error.what();
    return false;
  }

  const Greeting& greeting_;
  std::string stranger_;
  std::vector<UniqueFd> sockets_;
  std::vector<pollfd> watched_;
  int error_ = EDESTADDRREQ;
};

Address own_address(int socket) {
  Address own;
  if (::getsockname(socket, own.get(), &own.size) != 0) throw_errno("cannot name a socket");
  return own;
}

/// These are the sockets of every ClosedInChildren.
struct ParentSockets {
  static ParentSockets& get() {
    static ParentSockets* const sockets = [] {
      ::pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, close_in_child);
      return new ParentSockets;  // threads may use it while the process exits
    }();
    return *sockets;
  }

  /// Each number stays taken, because the child's copy of its owner may yet close it.
  static void close_in_child() {
    const UniqueFd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int socket : get().numbers) ::dup3(nothing.get(), socket, O_CLOEXEC);
    get().mutex.unlock();
  }

  std::mutex mutex;
  std::set<int> numbers;
};

/// Fills in one end of a connection for sock_diag.
void describe_end(const Address& address, __be16& port, __be32* words) {
  if (address.storage.ss_family == AF_INET) {
    port = address.as<sockaddr_in>().sin_port;
    *words = address.as<sockaddr_in>().sin_addr.s_addr;
  } else {
    const auto version6 = address.as<sockaddr_in6>();
    port = version6.sin6_port;
    std::memcpy(words, &version6.sin6_addr, sizeof version6.sin6_addr);
  }
}

void await(int socket, short events, Deadline deadline) {
  pollfd watched{.fd = socket, .events = events};
  if (::poll(&watched, 1, deadline.poll_milliseconds()) == 0 && deadline.passed()) {
    throw Timeout("it did not answer in time");
  }
}

}  // namespace

ClosedInChildren::ClosedInChildren(int socket) : socket_(socket) {
  const std::lock_guard lock(ParentSockets::get().mutex);
  ParentSockets::get().numbers.insert(socket_);
}

ClosedInChildren::~ClosedInChildren() {
  const std::lock_guard lock(ParentSockets::get().mutex);
  ParentSockets::get().numbers.erase(socket_);
}

std::string numeric_host(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

UniqueFd listen_tcp(const std::string& host, std::uint16_t port) {
  auto addresses = look_up(host.empty() ? "::" : host, port);
  if (host.empty()) addresses.push_back(look_up("0.0.0.0", port).front());
  int error = 0;
  for (const auto& address : addresses) {
    if (UniqueFd socket = try_to_listen(address)) return socket;
    error = errno;
    if (error == EADDRINUSE) break;
  }
  const auto message = fmt::format("cannot listen at {} port {}: {}",
                                   host.empty() ? "every address," : host, port, errno_text(error));
  if (error == EADDRNOTAVAIL) throw InputError(message);
  if (error == EADDRINUSE) throw PortTaken(message);
  throw Unavailable(message);
}

UniqueFd connect_tcp(const std::vector<std::string>& hosts, std::uint16_t port, Deadline deadline,
                     const Greeting& greeting) {
  constexpr Seconds head_start{0.25};
  Attempts attempts(greeting);
  UniqueFd socket;
  for (const auto& host : hosts) {
    for (const auto& address : look_up(host, port)) {
      if (socket) break;
      attempts.start(address);
      socket = attempts.first_to_answer(std::min(deadline, Deadline::after(head_start)));
    }
  }
  if (!socket) socket = attempts.first_to_answer(deadline);
  if (!socket) {
    throw Unavailable(fmt::format("no connection to {} port {}: {}", join(hosts, " or "), port,
                                  attempts.error()));
  }
  return socket;
}

UniqueFd listen_local(std::string_view name) {
  UniqueFd socket = try_to_listen(local_address(name));
  if (!socket) throw_errno("cannot listen on a Unix socket");
  return socket;
}

UniqueFd connect_local(std::string_view name, Deadline deadline, const std::stop_token& stop) {
  Address address = local_address(name);
  UniqueFd socket = open_socket(address);
  if (!socket) throw_errno("cannot open a socket");
  while (::connect(socket.get(), address.get(), address.size) != 0) {
    if (errno == ECONNREFUSED) return {};
    if (errno != EAGAIN) throw_errno("cannot connect to a Unix socket");
    // The listener's queue is full, and a Unix socket cannot wait for room with poll().
    if (deadline.passed() || stop.stop_requested()) throw Timeout("it did not answer in time");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return socket;
}

void limit_unacknowledged_time(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
}

bool is_short_of_descriptors() {
  std::array<UniqueFd, 4> trial;
  for (UniqueFd& socket : trial) {
    socket = open_socket(local_address(""));
    if (!socket) return errno == EMFILE || errno == ENFILE;
  }
  return false;
}

std::string peer_address_of(int socket) {
  Address peer;
  if (::getpeername(socket, peer.get(), &peer.size) != 0) throw_errno("the connection failed");
  return numeric_host(peer.get(), peer.size);
}

std::optional<uid_t> peer_user(int socket) {
  // TCP has no SO_PEERCRED, so this looks the other socket up as `ss` does.
  Address peer;
  if (::getpeername(socket, peer.get(), &peer.size) != 0) return std::nullopt;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{
      {.nlmsg_len = sizeof question,
       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
       .nlmsg_flags = NLM_F_REQUEST},
      {.sdiag_family = static_cast<__u8>(peer.storage.ss_family), .sdiag_protocol = IPPROTO_TCP}};
  inet_diag_sockid& id = question.body.id;
  describe_end(peer, id.idiag_sport, id.idiag_src);
  describe_end(own_address(socket), id.idiag_dport, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const UniqueFd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel && (errno == EMFILE || errno == ENFILE)) throw_errno("cannot open a socket");
  const bool is_answered = ::send(kernel.get(), &question, sizeof question, 0) > 0 &&
                           ::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) > 0 &&
                           answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // A socket that its process has closed has no inode, and is reported as root's.
  if (!is_answered || answer.body.idiag_state != TCP_ESTABLISHED || answer.body.idiag_inode == 0) {
    return std::nullopt;
  }
  return answer.body.idiag_uid;
}

bool comes_from_loopback(int socket) {
  Address peer;
  return ::getpeername(socket, peer.get(), &peer.size) == 0 && peer.storage.ss_family != AF_UNIX &&
         peer.is_loopback();
}

void tune(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that has vanished is noticed within half a minute, even on an idle connection.
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
  if (comes_from_loopback(socket)) {
    // Loopback has no congestion, and BBR's pacing only slows it.
    constexpr std::string_view plain = "reno";
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, plain.data(), plain.size());
    // Bytes that wait unsent only fall out of the caches before the receiver copies them.
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 64 << 10);
  }
}

std::string address_of(int socket) {
  Address own = own_address(socket);
  return numeric_host(own.get(), own.size);
}

std::uint16_t port_of(int socket) {
  const Address own = own_address(socket);
  return ntohs(own.storage.ss_family == AF_INET ? own.as<sockaddr_in>().sin_port
                                                : own.as<sockaddr_in6>().sin6_port);
}

bool is_loopback(const std::string& host) {
  return !host.empty() && std::ranges::all_of(look_up(host, 0), &Address::is_loopback);
}

int peer_pid(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0 ? credentials.pid
                                                                                 : 0;
}

void send_all(int socket, std::string_view bytes, Deadline deadline) {
  Cursor cursor;
  cursor.add(bytes.data(), bytes.size());
  while (!cursor.done()) {
    if (cursor.send(socket) == Cursor::Progress::blocked) await(socket, POLLOUT, deadline);
  }
}

std::string receive_exactly(int socket, std::size_t bytes, Deadline deadline) {
  std::string received(bytes, '\0');
  Cursor cursor;
  cursor.add(received.data(), bytes);
  while (!cursor.done()) {
    if (cursor.receive(socket) == Cursor::Progress::blocked) await(socket, POLLIN, deadline);
  }
  return received;
}

}  // namespace gpuyard::transfer::detail
