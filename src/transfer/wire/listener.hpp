#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "transfer/threads.hpp"
#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer::detail {

/// A Listener accepts connections. Each one that passes the challenge is served on its own thread.
class Listener {
 public:
  /// An exception from a handler closes only its connection. A handler must return once its socket
  /// is shut down.
  using Handler = std::function<void(int socket, const std::string& caller)>;

  Listener(Credential credential, Handler handler);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  /// Shuts every connection down, and waits for its handler.
  ~Listener();

  /// Starts accepting from a listening socket.
  void add(UniqueFd socket);

 private:
  struct Socket {
    explicit Socket(UniqueFd descriptor) : fd(std::move(descriptor)) {}

    UniqueFd fd;
    ClosedInChildren closed_in_children{fd.get()};
  };

  struct Client : Socket {
    using Socket::Socket;

    std::thread thread;
    Deadline silent_at = Deadline::never();  ///< From then on, the client may have to make room.
    bool challenged = true;  ///< The client has been neither admitted nor refused yet.
    bool gone = false;
  };

  void accept_all();
  void accept_from(int listening);
  void serve(Client& client);
  void end_challenge(Client& client);

  /// Returns the client that must go before another is accepted, or null if there is room.
  Client* client_in_the_way();
  void reap_finished();

  const Credential credential_;
  const Handler handler_;
  Flag changed_;
  std::mutex mutex_;
  bool stopped_ = false;
  std::size_t challenged_ = 0;
  std::list<Socket> sockets_;
  std::list<Client> clients_;
  std::thread thread_;
};

}  // namespace gpuyard::transfer::detail
