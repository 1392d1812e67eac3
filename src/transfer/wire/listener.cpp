#include "transfer/wire/listener.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr Seconds challenge_timeout{10};

/// Further callers wait in the kernel's queue.
constexpr std::size_t max_challenged = 256;

/// Callers who say nothing must not be able to lock out one who will. So one that has been silent
/// for this long makes room for the next, and tries again if it was merely slow.
constexpr Seconds silence{0.25};

}  // namespace

Listener::Listener(Credential credential, Handler handler)
    : credential_(std::move(credential)),
      handler_(std::move(handler)),
      thread_(start_thread("gpuyard-listen", [this] { accept_all(); })) {}

Listener::~Listener() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.set();
  thread_.join();
  for (const auto& socket : sockets_) ::shutdown(socket.fd.get(), SHUT_RDWR);
  for (const auto& client : clients_) ::shutdown(client.fd.get(), SHUT_RDWR);
  for (auto& client : clients_) client.thread.join();
}

void Listener::add(UniqueFd socket) {
  const std::lock_guard lock(mutex_);
  sockets_.emplace_back(std::move(socket));
  changed_.set();
}

Listener::Client* Listener::client_in_the_way() {
  if (challenged_ < max_challenged) return nullptr;
  return &*std::ranges::find_if(clients_, &Client::challenged);
}

void Listener::accept_all() {
  for (std::unique_lock lock(mutex_); !stopped_; lock.lock()) {
    std::vector<pollfd> watched{{.fd = changed_.fd(), .events = POLLIN}};
    int timeout = -1;
    if (const Client* oldest = client_in_the_way(); oldest && !oldest->silent_at.passed()) {
      timeout = std::min(oldest->silent_at, Deadline::after(silence)).poll_milliseconds();
    } else {
      for (const auto& socket : sockets_) watched.push_back({socket.fd.get(), POLLIN, 0});
    }
    lock.unlock();
    if (::poll(watched.data(), watched.size(), timeout) <= 0) continue;
    if (watched[0].revents != 0) reap_finished();
    for (std::size_t i = 1; i < watched.size(); ++i) {
      if (watched[i].revents != 0) accept_from(watched[i].fd);
    }
  }
}

void Listener::accept_from(int listening) {
  std::unique_lock lock(mutex_);
  Client* const oldest = client_in_the_way();
  if (oldest != nullptr && !oldest->silent_at.passed()) return;
  UniqueFd socket(::accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    // Out of descriptors, the connection stays pending, and would keep this thread spinning.
    const bool is_pending = errno != EAGAIN;
    lock.unlock();
    if (is_pending) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return;
  }
  if (oldest != nullptr) {
    end_challenge(*oldest);
    ::shutdown(oldest->fd.get(), SHUT_RDWR);
  }
  Client& client = clients_.emplace_back(std::move(socket));
  try {
    client.thread = start_thread("gpuyard-serve", [this, &client] { serve(client); });
    ++challenged_;
  } catch (const std::system_error&) {
    clients_.pop_back();
  }
}

void Listener::end_challenge(Client& client) {
  if (std::exchange(client.challenged, false) && challenged_-- == max_challenged) changed_.set();
}

void Listener::serve(Client& client) {
  const int socket = client.fd.get();
  try {
    tune(socket);
    {
      const std::lock_guard lock(mutex_);
      client.silent_at = Deadline::after(silence);
    }
    const auto admit = [&] {
      const std::lock_guard lock(mutex_);
      end_challenge(client);
    };
    handler_(socket,
             challenge_caller(socket, credential_, Deadline::after(challenge_timeout), admit));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller sees it close
  }
  ::shutdown(socket, SHUT_RDWR);
  const std::lock_guard lock(mutex_);
  end_challenge(client);
  client.gone = true;
  changed_.set();
}

void Listener::reap_finished() {
  const std::lock_guard lock(mutex_);
  changed_.clear();
  clients_.remove_if([](Client& client) {
    if (client.gone) client.thread.join();
    return client.gone;
  });
}

}  // namespace gpuyard::transfer::detail
