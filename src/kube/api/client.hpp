#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "gpuyard/deadline.hpp"
#include "kube/api/config.hpp"
#include "kube/api/kinds.hpp"

namespace gpuyard::kube_api {

/// ApiError means that the server refused a request. `status` is the HTTP status: 403 forbidden,
/// 404 not found, 409 already exists or changed meanwhile, 410 expired, 422 invalid, or 429 held
/// back by a disruption budget or by flow control.
class ApiError : public Error {
 public:
  ApiError(const std::string& message, int http_status) : Error(message), status(http_status) {}

  int status;
  bool disruption_budget = false;  ///< A PodDisruptionBudget has refused an eviction.
  Seconds retry_after{0};          ///< The server has asked for this pause, if for any.
};

/// A Selector uses the server's syntax, such as "a=b,c" and "spec.nodeName=n1".
struct Selector {
  std::string labels;
  std::string fields;
};

enum class PatchType {
  merge,      ///< In an RFC 7386 patch, null removes a member, and lists are replaced.
  strategic,  ///< This patch merges lists by their keys, and works only for built-in kinds.
  json,       ///< This is an RFC 6902 patch.
};

struct LogOptions {
  std::string container;
  std::optional<int> tail_lines;
};

class Session;
struct Request;

/// Client is a thread-safe Kubernetes API client, whose copies share connections. Every call may
/// throw ApiError, Unavailable if the server cannot be reached, or Timeout. The timeout is 30 s
/// unless within() changes it, and a busy server is retried until then, after the pause that it
/// asks for. A response may have up to 256 MiB.
class Client {
 public:
  /// Creates a client that connects at its first call. Throws Unavailable if libcurl is missing.
  explicit Client(Config config);

  /// Returns a copy whose calls each take at most `timeout`.
  [[nodiscard]] Client within(Seconds timeout) const;

  /// Returns a copy whose calls end at once, with Unavailable, when `stop` is requested.
  [[nodiscard]] Client stopped_by(std::stop_token stop) const;

  /// Returns a copy that throws Error instead of sending anything but GET.
  [[nodiscard]] Client read_only() const;

  [[nodiscard]] const Config& config() const;

  /// Returns whether the server has an API such as "apps/v1". This needs no permission.
  [[nodiscard]] bool serves(std::string_view api_version) const;

  [[nodiscard]] Json get(const Ref& object) const;
  /// Works like get(), but returns nothing if the object does not exist.
  [[nodiscard]] std::optional<Json> find(const Ref& object) const;

  /// Returns the items of every page. Items of built-in kinds lack "apiVersion" and "kind".
  [[nodiscard]] std::vector<Json> list(const Ref& collection, const Selector& selector = {}) const;

  /// Works like list(), but holds one page at a time. Returns the version from which to watch().
  std::string for_each(const Ref& collection, const Selector& selector,
                       const std::function<void(const Json&)>& visit) const;

  /// create() posts to a collection, or to a subresource such as "eviction". It and the next three
  /// functions return the resulting object.
  Json create(const Ref& where, const Json& body) const;
  Json replace(const Ref& object, const Json& body) const;
  Json patch(const Ref& object, const Json& body, PatchType type = PatchType::merge) const;

  /// Performs a server-side apply, in which `manager` takes ownership of exactly the fields of
  /// `body`. It fills in "apiVersion", "kind" and the name, and creates the object if that is
  /// missing.
  Json apply(const Ref& object, Json body, std::string_view manager) const;

  /// Deletes an object and, in the background, what that object owns. `options` adds to
  /// DeleteOptions. Returns false if the object did not exist.
  bool remove(const Ref& object, Json options = {}) const;

  [[nodiscard]] std::string logs(const Ref& pod, const LogOptions& options = {}) const;

  /// Reports each change after `version` as "ADDED", "MODIFIED", "DELETED" or "BOOKMARK", until the
  /// server ends the stream after `span`. Most callers should use a Mirror instead.
  void watch(const Ref& collection, const Selector& selector, const std::string& version,
             Seconds span,
             const std::function<void(std::string_view type, const Json& object)>& changed) const;

 private:
  std::string send(Request request, std::string_view verb, const Ref& ref) const;
  Json exchange(Request request, std::string_view verb, const Ref& ref) const;

  std::shared_ptr<Session> session_;
  Seconds timeout_{30};
  std::stop_token stop_;
  bool read_only_ = false;
};

/// Sleeps until the deadline. Returns false if `stop` was requested first.
bool pause_until(Deadline deadline, const std::stop_token& stop);

}  // namespace gpuyard::kube_api
