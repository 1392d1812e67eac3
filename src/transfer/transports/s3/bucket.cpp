#include "gpuyard/transfer/bucket.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "base/text.hpp"
#include "transfer/transports/s3/client.hpp"

namespace gpuyard::transfer {

using detail::S3Call;
using detail::S3Refusal;

Bucket::Bucket(S3Options options)
    : client_(std::make_shared<detail::S3Client>(std::move(options))) {}

const std::string& Bucket::name() const {
  return client_->bucket();
}

void Bucket::create() const {
  const std::string place = fmt::format(
      "<CreateBucketConfiguration><LocationConstraint>{}</LocationConstraint>"
      "</CreateBucketConfiguration>",
      client_->region());
  const iovec body = http::piece_of(place);
  S3Call call{.method = "PUT"};
  if (client_->region() != "us-east-1") call.body = {&body, 1};  // AWS refuses to be told that one
  try {
    client_->call(call);
  } catch (const S3Refusal& refusal) {
    if (refusal.status != 409) throw;
    client_->call({.method = "HEAD"});  // it exists; this throws if it is someone else's
  }
}

std::optional<std::uint64_t> Bucket::size_of(std::string_view key) const try {
  detail::require_object_key(key);
  const auto answer = client_->call({.method = "HEAD", .key = std::string(key)});
  if (const auto bytes = parse_integer<std::uint64_t>(answer.header("content-length"))) {
    return bytes;
  }
  throw Error("the server does not tell the size of " + client_->name_of(key));
} catch (const S3Refusal& refusal) {
  if (refusal.status != 404) throw;
  return std::nullopt;
}

std::vector<std::optional<std::uint64_t>> Bucket::sizes_of(
    const std::vector<std::string>& keys) const {
  std::vector<std::optional<std::uint64_t>> sizes(keys.size());
  std::atomic<std::size_t> next = 0;
  const auto look_up = [&] {
    try {
      for (std::size_t at = next++; at < keys.size(); at = next++) sizes[at] = size_of(keys[at]);
    } catch (...) {
      next = keys.size();
      throw;
    }
  };
  const auto callers = std::min<std::size_t>(keys.size(), detail::S3Client::parallel_calls);
  std::vector<std::future<void>> others;
  while (others.size() + 1 < callers) others.push_back(std::async(std::launch::async, look_up));
  look_up();
  for (auto& other : others) other.get();
  return sizes;
}

void Bucket::remove(std::string_view key) const {
  detail::require_object_key(key);
  client_->call({.method = "DELETE", .key = std::string(key)});
}

}  // namespace gpuyard::transfer
