#include "http/metrics_server.hpp"

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/process.hpp"
#include "base/text.hpp"

namespace gpuyard::http {
namespace {

constexpr std::size_t most_clients = 64;
constexpr std::size_t longest_request = 16384;

std::pair<std::string, std::string> host_and_port(std::string_view address) {
  const auto colon = address.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "" : address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host == "localhost") host = "127.0.0.1";
  return {std::string(host), std::string(address.substr(colon + 1))};
}

std::string bound_port(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXSERV> port{};
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  ::getnameinfo(reinterpret_cast<sockaddr*>(&address), size, nullptr, 0, port.data(), port.size(),
                NI_NUMERICSERV);
  return port.data();
}

std::string response(std::string_view status, std::string_view body, bool head_only = false) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), head_only ? "" : body);
}

std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(std::string_view address) {
  const auto [host, port] = host_and_port(address);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (!parse_integer<std::uint16_t>(port) ||
      ::getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    throw InputError(
        fmt::format("'{}' is not a valid address to listen on; give a port, such as 5000, or "
                    "an IP address too, such as 0.0.0.0:5000",
                    address));
  }
  return {found, ::freeaddrinfo};
}

}  // namespace

void require_listening_address(std::string_view address) {
  resolve(address);
}

MetricsServer::MetricsServer(std::string_view address, std::function<std::string()> metrics)
    : metrics_(std::move(metrics)) {
  const auto found = resolve(address);
  const std::string host = host_and_port(address).first;
  listener_.reset(::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int yes = 1;
  if (!listener_ ||
      ::setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(listener_.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0) {
    throw_errno(fmt::format("cannot listen on {}", address));
  }
  url_ = fmt::format("http://{}:{}/metrics", contains(host, ":") ? '[' + host + ']' : host,
                     bound_port(listener_.get()));
}

std::string MetricsServer::respond(std::string_view request) const {
  const auto parts = words(request.substr(0, request.find('\n')));
  if (parts.size() != 3) return response("400 Bad Request", "that is not a valid HTTP request\n");
  const bool head = parts[0] == "HEAD";
  if (parts[0] != "GET" && !head) return response("405 Method Not Allowed", "use GET\n");
  const std::string_view path = split(parts[1], '?')[0];
  if (const auto probe = probes_.find(path); probe != probes_.end()) {
    const std::string problem = probe->second();
    return problem.empty() ? response("200 OK", "ok\n", head)
                           : response("503 Service Unavailable", problem + '\n', head);
  }
  if (!metrics_) return response("404 Not Found", "this port serves only health probes\n", head);
  if (path != "/metrics") return response("404 Not Found", "see /metrics\n", head);
  return response("200 OK", metrics_(), head);
}

void MetricsServer::add_probe(std::string path, std::function<std::string()> problem) {
  probes_[std::move(path)] = std::move(problem);
}

/// Returns whether there is more to do.
bool MetricsServer::advance(Client& client) const {
  if (client.response.empty()) {
    std::array<char, 4096> block;
    const ssize_t count = ::recv(client.socket.get(), block.data(), block.size(), 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    client.request.append(block.data(), static_cast<std::size_t>(count));
    if (!contains(client.request, "\r\n\r\n") && !contains(client.request, "\n\n")) {
      return client.request.size() < longest_request;
    }
    client.response = respond(client.request);
  }
  const ssize_t count =
      ::send(client.socket.get(), client.response.data(), client.response.size(), MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  return !client.response.erase(0, static_cast<std::size_t>(count)).empty();
}

void MetricsServer::accept() {
  UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return;
  if (clients_.size() == most_clients) clients_.erase(clients_.begin());
  clients_.push_back({std::move(socket), Deadline::after(Seconds(30))});
}

void MetricsServer::serve(Deadline deadline, int stop_fd) {
  while (!deadline.passed()) {
    std::vector<pollfd> watched{{stop_fd, POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const Client& client : clients_) {
      watched.push_back(
          {client.socket.get(), static_cast<short>(client.response.empty() ? POLLIN : POLLOUT), 0});
    }
    const Deadline next = clients_.empty() ? deadline : std::min(deadline, clients_[0].deadline);
    ::poll(watched.data(), watched.size(), next.poll_milliseconds());
    if (watched[0].revents != 0) return;
    for (std::size_t index = 0; index < clients_.size(); ++index) {
      Client& client = clients_[index];
      if (client.deadline.passed() || (watched[index + 2].revents != 0 && !advance(client))) {
        client.socket.reset();
      }
    }
    std::erase_if(clients_, [](const Client& client) { return !client.socket; });
    if (watched[1].revents != 0) accept();
  }
}

void MetricsServer::serve(const std::stop_token& stop) {
  Pipe alarm;
  const std::stop_callback hang_up(stop, [&alarm] { alarm.writer.reset(); });
  serve(Deadline::never(), alarm.reader.get());
}

}  // namespace gpuyard::http
