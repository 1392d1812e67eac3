#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "gpuyard/deadline.hpp"

namespace gpuyard::http {

/// Throws InputError unless `address` has one of the forms that a MetricsServer takes.
void require_listening_address(std::string_view address);

/// A MetricsServer answers GET /metrics and health probes. It is written by hand because
/// prometheus-cpp would require a web server's libraries on every node for these few routes.
class MetricsServer {
 public:
  /// Listens at `address`, which is PORT for loopback, HOST:PORT or [IPV6]:PORT, in numbers. Port 0
  /// picks a free port. Without `metrics` the server answers only probes. Throws InputError, and
  /// Error if the port is taken.
  MetricsServer(std::string_view address, std::function<std::string()> metrics);

  [[nodiscard]] const std::string& url() const { return url_; }

  /// Answers GET `path` with status 200 while `problem` returns "", and otherwise with status 503
  /// and the returned text.
  void add_probe(std::string path, std::function<std::string()> problem);

  /// Serves until the deadline, or until `stop_fd` can be read. No client can hold up another.
  void serve(Deadline deadline, int stop_fd);
  void serve(const std::stop_token& stop);

 private:
  struct Client {
    UniqueFd socket;
    Deadline deadline;
    std::string request;
    std::string response;
  };

  void accept();
  bool advance(Client& client) const;
  [[nodiscard]] std::string respond(std::string_view request) const;

  std::function<std::string()> metrics_;
  std::map<std::string, std::function<std::string()>, std::less<>> probes_;
  UniqueFd listener_;
  std::string url_;
  std::vector<Client> clients_;
};

}  // namespace gpuyard::http
