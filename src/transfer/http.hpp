#pragma once

#include <sys/uio.h>

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/deadline.hpp"

namespace gpuyard::transfer::detail {

struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

struct HttpCall {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;  ///< "Name: value"
  std::span<const iovec> body;       ///< of a PUT or a POST
  TlsFiles tls;
  bool takes_proxy = false;  ///< from the usual variables
  Seconds connect_timeout{5};
  Deadline deadline = Deadline::never();
  Seconds stall_timeout = Seconds::max();  ///< the longest time in which no byte moves
  int stop_fd = -1;                        ///< ends the call when it becomes readable
  std::function<void()> check;  ///< called every few milliseconds; throws to end the call
};

struct HttpAnswer {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< by their names in lower case

  /// Empty where there is none.
  [[nodiscard]] std::string header(const std::string& name) const;
};

/// Makes calls one after another, and keeps its connections between them. Follows no redirect.
/// Loads libcurl on first use, which would slow the start of every command.
class HttpClient {
 public:
  /// Gets the answer's body piece by piece, after its status and headers.
  using Receive = std::function<void(const HttpAnswer&, std::string_view)>;

  /// Throws Unavailable.
  HttpClient();
  ~HttpClient();

  /// Throws Unavailable or Timeout, and what `receive` and the call's check throw.
  HttpAnswer perform(const HttpCall& call, const Receive& receive);

  /// Whether all of the latest request has gone out, so that the server may act on it.
  [[nodiscard]] bool has_sent_all() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

inline iovec piece_of(std::string_view bytes) {
  return {const_cast<char*>(bytes.data()), bytes.size()};
}

}  // namespace gpuyard::transfer::detail
