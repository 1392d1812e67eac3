#pragma once

#include <functional>
#include <mutex>

#include "gpuyard/transfer/bucket.hpp"

namespace gpuyard::transfer::detail {

/// A WebIdentity is a role, and the file in which a platform such as EKS keeps a token for it.
struct WebIdentity {
  std::string role_arn;
  std::string token_file;
  std::string session_name;
  std::string endpoint;  ///< This is the URL of STS.
};

/// An AssumedRole exchanges the token for temporary keys, and renews those. It is thread-safe.
class AssumedRole {
 public:
  AssumedRole(WebIdentity identity, S3Options options)
      : identity_(std::move(identity)), options_(std::move(options)) {}

  /// Returns the options with valid keys. Throws Unavailable for a fault that may pass, or once
  /// `is_given_up`, and otherwise Error.
  S3Options keys(const std::function<bool()>& is_given_up);

  /// Has the keys renewed before their next use, because S3 has found them expired.
  void expire();

 private:
  void renew(const std::function<bool()>& is_given_up);

  const WebIdentity identity_;
  std::mutex renewing_;  ///< One caller asks STS, and the others share the outcome.
  std::mutex mutex_;
  S3Options options_;
  Deadline expiry_ = Deadline::after(Seconds(0));
  Deadline next_renewal_ = expiry_;
  std::exception_ptr failure_;
};

}  // namespace gpuyard::transfer::detail
