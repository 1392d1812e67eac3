#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/deadline.hpp"

namespace gpuyard::transfer {

namespace detail {
class S3Client;
}  // namespace detail

/// An option that is left empty comes from the standard AWS variables, and then from the AWS
/// profile's files. Without a key, a web-identity role that those name is assumed. No metadata
/// service is ever asked. With neither a key nor a role, calls are anonymous.
struct S3Options {
  std::string bucket;
  std::string endpoint;  ///< The form is "https://host:port". The default is AWS's own.
  std::string region;
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string profile;
  std::string ca_file;
  /// This puts the bucket's name in the host instead of the path. By default that is done only at
  /// AWS itself.
  std::optional<bool> virtual_addressing;
  /// One ranged read or one part of an upload moves this many bytes, from 5 MiB to 5 GiB.
  std::uint64_t part_bytes = std::uint64_t{8} << 20U;
  /// A call is tried this many times if the network or the server fails. A request's calls that the
  /// server throttles are tried until the request's deadline, and other calls for 60 s.
  int attempts = 5;
  /// An attempt that moves no byte for this long has failed.
  Seconds stall_timeout{20};
};

/// A Bucket is a bucket on an S3 server. It is thread-safe, and its copies share their connections.
class Bucket {
 public:
  /// Validates the options without connecting. Throws InputError.
  explicit Bucket(S3Options options);

  [[nodiscard]] const std::string& name() const;

  /// Creates the bucket, unless the caller already owns it.
  void create() const;

  /// Returns the size of an object in bytes, or nothing if there is no such object.
  [[nodiscard]] std::optional<std::uint64_t> size_of(std::string_view key) const;

  /// Returns size_of() each key, with up to 16 calls at once.
  [[nodiscard]] std::vector<std::optional<std::uint64_t>> sizes_of(
      const std::vector<std::string>& keys) const;

  void remove(std::string_view key) const;

  /// This function is for the library's own use.
  [[nodiscard]] const std::shared_ptr<detail::S3Client>& client() const { return client_; }

 private:
  std::shared_ptr<detail::S3Client> client_;
};

}  // namespace gpuyard::transfer
