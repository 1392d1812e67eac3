#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "base/json.hpp"
#include "gpuyard/transfer/etcd_directory.hpp"
#include "http/client.hpp"
#include "transfer/threads.hpp"

namespace gpuyard::transfer::detail {

/// Etcd is a thread-safe client of etcd's JSON gateway. Every call throws Unavailable if no member
/// answers.
class Etcd {
 public:
  struct Value {
    std::string bytes;
    /// This is the store's revision at the read. It stays a string, as in the JSON.
    std::string revision;
  };

  /// Validates the options. Throws InputError for an endpoint that is not an HTTP address.
  explicit Etcd(EtcdOptions options);

  [[nodiscard]] const EtcdOptions& options() const { return options_; }

  void put(std::string_view key, std::string_view value, const std::string& lease);

  /// Stores a new key. Returns false if the key already exists.
  bool create(std::string_view key, std::string_view value, const std::string& lease);

  std::optional<Value> get(std::string_view key, const std::string& revision = "0");

  void erase(std::string_view key);

  /// Erases every key under `prefix`, which must end in a slash.
  void erase_all(const std::string& prefix);

  std::string grant_lease();

  /// Renews a lease. Returns false if it has already expired.
  bool renew_lease(const std::string& lease);
  void revoke_lease(const std::string& lease);

  /// Calls `changed` with no key once the watch is established, and then with each key that
  /// changes. This returns or throws when the connection ends, the member stops serving, or a stop
  /// is requested. The next call then goes to another member.
  void watch(const std::string& prefix, const std::stop_token& stop,
             const std::function<void(const std::optional<std::string>& key)>& changed);

 private:
  Json call(std::string_view path, const Json& request);
  Json call_member(std::size_t member, std::string_view path, const Json& request, Seconds timeout,
                   std::stop_token stop = {});
  /// Returns once the member has failed to serve a read, or a stop is requested.
  void await_failure_of(std::size_t member, const std::stop_token& stop);
  void leave(std::size_t member);
  [[nodiscard]] http::Request post_to(std::size_t member, std::string_view path,
                                      const iovec& body) const;

  EtcdOptions options_;
  std::atomic<std::size_t> member_ = 0;  ///< Calls go to this member first.
  std::mutex mutex_;
  std::vector<std::unique_ptr<http::Client>> idle_;  ///< These keep their connections open.
};

/// A Lease is renewed while this object lives, and is revoked by its destructor.
class Lease {
 public:
  /// `restore` is called with a new lease after the old one expired, until it throws no Error.
  using Restore = std::function<void(const std::string& lease)>;

  explicit Lease(Etcd& etcd, Restore restore = {});
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  [[nodiscard]] std::string id() const;

 private:
  void keep_alive();

  Etcd& etcd_;
  const Restore restore_;
  mutable std::mutex mutex_;
  std::string id_;
  Flag stop_;
  std::thread thread_;
};

/// Percent-encodes any text, so that it is one level of a key or one file name.
std::string escape_name(std::string_view name);

}  // namespace gpuyard::transfer::detail
