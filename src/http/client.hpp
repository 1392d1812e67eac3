#pragma once

#include <sys/uio.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/deadline.hpp"

namespace gpuyard::http {

/// A Pem is a certificate or a key: either a file, which is read for each new connection, or text.
struct Pem {
  std::filesystem::path file;
  std::string text;

  bool operator==(const Pem&) const = default;
};

struct Tls {
  Pem authority;  ///< Without an authority, the system's authorities are trusted.
  Pem certificate;
  Pem key;
  /// If this is set, `authority` also replaces the system's directory of authorities.
  bool trust_only_authority = false;
  bool skip_verification = false;
  /// If this is set, the server must prove this name instead of the host in the URL.
  std::string server_name;
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< The names are in lower case.
  std::string body;

  [[nodiscard]] bool ok() const { return status / 100 == 2; }

  /// Returns the value of a header, or "" if the response lacks it.
  [[nodiscard]] std::string header(const std::string& name) const;
};

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;  ///< Each header has the form "Name: value".
  std::span<const iovec> body;
  Tls tls;
  /// The default of "" means no proxy. With no value, libcurl's proxy variables decide.
  std::optional<std::string> proxy = "";

  Seconds connect_timeout{5};
  Deadline deadline = Deadline::never();
  /// The request times out when no byte of either body moves for this long.
  Seconds stall_timeout = Seconds::max();
  /// A stop request from any thread ends the request at once.
  std::stop_token stop;
  /// This function is called every few milliseconds, and may throw to end the request.
  std::function<void()> check;

  /// libcurl sends and receives in pieces of this size. Bulk data is faster with larger ones.
  std::size_t buffer_bytes = 16U << 10U;
  /// A Response::body that is larger than this is an error.
  std::size_t max_body_bytes = 1U << 20U;
  /// If this is set, it gets the body of a successful response piece by piece, with no limit, and
  /// Response::body stays empty.
  std::function<void(const Response& head, std::string_view piece)> on_body;
};

/// A Client performs one request at a time, and keeps its connections open between them. It follows
/// no redirect.
class Client {
 public:
  /// Loads libcurl on first use. Throws Unavailable if it is missing.
  Client();
  ~Client();

  /// Returns the response, whatever its status. Throws Timeout, Unavailable if the connection fails
  /// or the request is stopped, Error if the body is too large, and what the callbacks throw.
  Response perform(const Request& request);

  /// Returns whether all of the latest request was sent, so that the server may have acted on it.
  [[nodiscard]] bool has_sent_all() const;

  /// Returns how many bytes of the latest request's body have been sent so far.
  [[nodiscard]] std::size_t sent_bytes() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Returns `bytes` as one piece of a Request::body.
inline iovec piece_of(std::string_view bytes) {
  return {const_cast<char*>(bytes.data()), bytes.size()};
}

}  // namespace gpuyard::http
