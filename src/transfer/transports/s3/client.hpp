#pragma once

#include <mutex>

#include "gpuyard/error.hpp"
#include "gpuyard/transfer/bucket.hpp"
#include "http/client.hpp"
#include "transfer/transports/s3/web_identity.hpp"

namespace gpuyard::transfer::detail {

/// Throws InputError unless S3 allows the key.
void require_object_key(std::string_view key);

/// Returns the text of the first element of that name, or "". S3's responses need no more XML
/// parsing than this.
std::string xml_text(std::string_view document, std::string_view element);

/// Returns the http::Request::proxy for a URL: none on loopback, and otherwise the variables'.
std::optional<std::string> proxy_for(std::string_view url);

/// S3Refusal means that the server answered with an error.
class S3Refusal : public Error {
 public:
  S3Refusal(const std::string& message, long http_status, std::string error_code)
      : Error(message), status(http_status), code(std::move(error_code)) {}

  [[nodiscard]] bool is_throttling() const {
    return status == 503 || status == 429 || code == "SlowDown";
  }

  long status;
  std::string code;
};

/// S3Unconfirmed means that a call which replaces an object was sent in full, and got no response.
/// It may still take effect.
class S3Unconfirmed : public Error {
 public:
  using Error::Error;
};

struct S3Call {
  std::string method;
  std::string key;  ///< The key is empty for the bucket itself.
  std::map<std::string, std::string> query;
  std::span<const iovec> body;
  /// If these pieces are given, they are filled with the object's bytes from `offset` on.
  std::span<const iovec> into;
  std::uint64_t offset = 0;
  bool commits = false;  ///< The call replaces the object.
  /// This function returns a deadline once the caller has given the call up. The response to a
  /// commit is still awaited until then.
  std::function<std::optional<Deadline>()> give_up;
  /// This function is told now and then how many of the object's bytes the attempt has moved.
  std::function<void(std::size_t bytes)> on_progress;
};

/// An S3Client signs calls to one bucket, and retries those that fail for a transient reason. It is
/// thread-safe.
class S3Client {
 public:
  /// Calls spend their time waiting for the server, so this does not follow the cores.
  static constexpr int parallel_calls = 16;

  explicit S3Client(S3Options options);

  [[nodiscard]] const std::string& bucket() const { return settled_.bucket; }
  [[nodiscard]] const std::string& region() const { return settled_.region; }
  [[nodiscard]] std::uint64_t part_bytes() const { return settled_.part_bytes; }

  /// Returns "s3://bucket/key", for use in errors.
  [[nodiscard]] std::string name_of(std::string_view key) const;

  /// Performs a call. Throws S3Refusal, S3Unconfirmed, or Unavailable if the server cannot be
  /// reached.
  http::Response call(const S3Call& call);

 private:
  http::Response attempt(const S3Call& call, const S3Options& keys, http::Client& connection);
  [[nodiscard]] http::Request describe(const S3Call& call, const S3Options& keys) const;
  [[nodiscard]] S3Refusal refusal(const S3Call& call, const http::Response& answer) const;
  [[nodiscard]] S3Options credentials(const S3Call& call);
  std::shared_ptr<http::Client> borrow_connection();

  const S3Options given_;
  const S3Options settled_;
  std::string scheme_;
  std::string host_;
  std::string bucket_path_;
  std::unique_ptr<AssumedRole> role_;

  std::mutex mutex_;
  S3Options credentials_;
  Stopwatch credentials_age_;
  std::vector<std::unique_ptr<http::Client>> idle_;
};

}  // namespace gpuyard::transfer::detail
