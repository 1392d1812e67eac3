#pragma once

#include "gpuyard/transfer/bucket.hpp"
#include "transfer/transports/s3/web_identity.hpp"

namespace gpuyard::transfer::detail {

/// Fills the empty options from the AWS variables, and then from the profile in the credentials and
/// config files. A key, its secret and its token always come from one source. Throws InputError.
S3Options with_aws_environment(S3Options options);

/// Returns the role that the variables or the profile name, unless a key comes before it. Throws
/// InputError.
std::optional<WebIdentity> find_web_identity(const S3Options& given);

}  // namespace gpuyard::transfer::detail
