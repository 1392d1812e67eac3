#include "transfer/transports/s3/client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/text.hpp"
#include "http/url.hpp"
#include "transfer/transports/s3/profile.hpp"
#include "transfer/transports/s3/signature.hpp"
#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer::detail {
namespace {

void require_valid(const S3Options& options) {
  if (options.bucket.empty()) throw InputError("name a bucket, or set AWS_DEFAULT_BUCKET");
  for (const auto& [what, name] :
       {std::pair("bucket", options.bucket), {"region", options.region}}) {
    if (http::url_encode(name) != name) {
      throw InputError(fmt::format("'{}' is not the name of a {}", printable(name), what));
    }
  }
  for (const auto& text : {options.access_key, options.session_token}) {
    if (printable(text) != text) throw InputError("an AWS key or token holds a control character");
  }
  if (options.part_bytes < 5U << 20U || options.part_bytes > std::uint64_t{5} << 30U) {
    throw InputError("part_bytes must be from 5 MiB to 5 GiB");
  }
  if (options.attempts < 1 || options.attempts > 100) {
    throw InputError("attempts must be from 1 to 100");
  }
}

/// Puts the body of a ranged read into the caller's memory, and never more than was asked for.
class RangeReader {
 public:
  explicit RangeReader(const S3Call& call) : offset_(call.offset), pieces_(call.into) {
    for (const iovec& piece : pieces_) wanted_ += piece.iov_len;
  }

  [[nodiscard]] std::string range() const {
    return fmt::format("{}-{}", offset_, offset_ + wanted_ - 1);
  }
  [[nodiscard]] std::uint64_t filled() const { return filled_; }
  [[nodiscard]] bool is_full() const { return filled_ == wanted_; }

  void take(const http::Response& answer, std::string_view bytes) {
    // An object that is all within the range may come as a plain answer.
    const bool starts_right =
        filled_ > 0 ||
        (answer.status == 200
             ? offset_ == 0
             : answer.header("content-range").starts_with(fmt::format("bytes {}-", offset_)));
    if (!starts_right || bytes.size() > wanted_ - filled_) {
      throw Error("the server sent other bytes than the range that was asked for");
    }
    filled_ += bytes.size();
    while (!bytes.empty()) {
      const iovec& piece = pieces_.front();
      const std::size_t count = std::min(bytes.size(), piece.iov_len - within_piece_);
      std::memcpy(static_cast<char*>(piece.iov_base) + within_piece_, bytes.data(), count);
      bytes.remove_prefix(count);
      within_piece_ += count;
      if (within_piece_ < piece.iov_len) break;
      pieces_ = pieces_.subspan(1);
      within_piece_ = 0;
    }
  }

 private:
  std::uint64_t offset_;
  std::span<const iovec> pieces_;
  std::size_t within_piece_ = 0;
  std::uint64_t wanted_ = 0;
  std::uint64_t filled_ = 0;
};

bool is_transient(const S3Refusal& refusal) {
  return refusal.status == 200 || refusal.status == 408 ||
         (refusal.status >= 500 && refusal.status != 501) || refusal.code == "RequestTimeout";
}

/// Waits longer after each failure, with jitter so that many callers do not return together.
/// False if the call has been given up.
bool back_off(const S3Call& call, int failures) {
  const double most = std::min(0.05 * (1U << static_cast<unsigned>(std::min(failures, 10))), 2.0);
  const double share = 0.5 + static_cast<double>(random_number() % 1000) / 2000;
  for (const auto end = Deadline::after(Seconds(most * share)); !end.passed();) {
    if (call.give_up && call.give_up()) return false;
    std::this_thread::sleep_for(std::min(end.remaining(), Seconds(0.01)));
  }
  return true;
}

}  // namespace

void require_object_key(std::string_view key) {
  constexpr std::size_t longest = 1024;
  if (key.empty() || key.size() > longest) {
    throw InputError(fmt::format("an object's key has 1 to {} bytes", longest));
  }
}

std::string xml_text(std::string_view document, std::string_view element) {
  const std::string opening = fmt::format("<{}>", element);
  const std::size_t start = document.find(opening);
  if (start == std::string_view::npos) return "";
  document.remove_prefix(start + opening.size());
  return std::string(document.substr(0, document.find('<')));
}

std::optional<std::string> proxy_for(std::string_view url) {
  const std::string_view host = url.substr(url.find("://") + 3);
  const bool on_loopback =
      host.starts_with("127.") || host.starts_with("localhost") || host.starts_with("[::1]");
  return on_loopback ? std::optional<std::string>("") : std::nullopt;
}

S3Client::S3Client(S3Options options)
    : given_(std::move(options)), settled_(with_aws_environment(given_)), credentials_(settled_) {
  require_valid(settled_);
  if (auto identity = find_web_identity(given_)) {
    role_ = std::make_unique<AssumedRole>(std::move(*identity), settled_);
  }
  std::string url = settled_.endpoint;
  if (url.empty()) {
    url = fmt::format("s3.{}.amazonaws.com{}", region(), region().starts_with("cn-") ? ".cn" : "");
  }
  if (!contains(url, "://")) url.insert(0, "https://");
  while (url.ends_with('/')) url.pop_back();
  scheme_ = to_lower(url.substr(0, url.find(':')));
  host_ = url.substr(std::min(url.size(), scheme_.size() + 3));
  if ((scheme_ != "http" && scheme_ != "https") || host_.empty() ||
      http::url_encode(host_, ":[]") != host_) {
    throw InputError(fmt::format("the S3 endpoint '{}' must be http[s]://HOST[:PORT]",
                                 printable(settled_.endpoint)));
  }
  // AWS's certificates do not cover a bucket with a dot in its name.
  if (settled_.virtual_addressing.value_or(settled_.endpoint.empty() && !contains(bucket(), "."))) {
    host_.insert(0, bucket() + '.');
  } else {
    bucket_path_ = '/' + bucket();
  }
}

std::string S3Client::name_of(std::string_view key) const {
  return fmt::format("s3://{}/{}", bucket(), printable(key));
}

/// Temporary keys are renewed in their files, so those are read again now and then.
S3Options S3Client::credentials(const S3Call& call) {
  if (role_) return role_->keys([&] { return call.give_up && call.give_up(); });
  const std::lock_guard lock(mutex_);
  if (credentials_age_.seconds() > 60) {
    credentials_age_ = {};
    try {
      credentials_ = with_aws_environment(given_);
      credentials_.region = region();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a file may be half written
    }
  }
  return credentials_;
}

std::shared_ptr<http::Client> S3Client::borrow_connection() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<http::Client>());
  http::Client* connection = idle_.back().release();
  idle_.pop_back();
  return {connection, [this](http::Client* returned) {
            const std::lock_guard guard(mutex_);
            idle_.emplace_back(returned);
          }};
}

http::Request S3Client::describe(const S3Call& call, const S3Options& keys) const {
  SignedParts parts{
      call.method, bucket_path_, query_string(call.query), {{"host", host_}}, !call.body.empty()};
  if (!call.key.empty() || parts.path.empty()) parts.path += '/' + http::url_encode(call.key, "/");
  if (!call.into.empty()) parts.headers["range"] = "bytes=" + RangeReader(call).range();
  return {.method = call.method,
          .url = fmt::format("{}://{}{}{}{}", scheme_, host_, parts.path,
                             parts.query.empty() ? "" : "?", parts.query),
          .headers = signed_headers(parts, keys, utc_timestamp()),
          .body = call.body,
          .tls = {.authority = {.file = settled_.ca_file}},
          .proxy = proxy_for(scheme_ + "://" + host_),
          .stall_timeout = settled_.stall_timeout,
          .buffer_bytes = 512U << 10U};
}

S3Refusal S3Client::refusal(const S3Call& call, const http::Response& answer) const {
  const long status = answer.status;
  const std::string code = xml_text(answer.body, "Code");
  std::string why =
      printable(trim(fmt::format("status {} {} {}", status, code, xml_text(answer.body, "Message"))
                         .substr(0, 300)));
  if (status == 416) why = "the object ends before that range";
  if (status == 403 && role_) {
    why += "; check the policy of the role in AWS_ROLE_ARN, the region and this host's clock";
  } else if (status == 403) {
    why += settled_.access_key.empty()
               ? "; no key was found in AWS_ACCESS_KEY_ID or ~/.aws/credentials"
               : "; check the keys, the region and this host's clock";
  }
  if (const auto home = answer.header("x-amz-bucket-region"); !home.empty() && home != region()) {
    why += "; the bucket is in the region " + printable(home);
  }
  return {fmt::format("{} {} failed: {}", call.method, name_of(call.key), why), status, code};
}

http::Response S3Client::attempt(const S3Call& call, const S3Options& keys,
                                 http::Client& connection) {
  http::Request request = describe(call, keys);
  RangeReader reader(call);
  if (call.give_up) {
    request.check = [&] {
      if (call.on_progress) call.on_progress(connection.sent_bytes() + reader.filled());
      const auto limit = call.give_up();
      if (limit && (limit->passed() || !call.commits || !connection.has_sent_all())) {
        throw Unavailable("the call was given up");
      }
    };
  }
  if (!call.into.empty()) {
    request.on_body = [&](const auto& head, std::string_view bytes) { reader.take(head, bytes); };
  }
  http::Response answer = connection.perform(request);
  // Completing an upload can fail after its status has gone out.
  if (!answer.ok() || contains(answer.body, "<Error>")) throw refusal(call, answer);
  if (!reader.is_full()) {
    throw Error(fmt::format("{} ends within the bytes {} that were to be read", name_of(call.key),
                            reader.range()));
  }
  return answer;
}

http::Response S3Client::call(const S3Call& call) {
  const auto connection = borrow_connection();
  bool unconfirmed = false;
  // Throttling uses up no attempt. A request's own deadline ends it, through give_up.
  const Deadline throttling_limit = call.give_up ? Deadline::never() : Deadline::after(Seconds(60));
  int attempts = 0;
  for (int failures = 1;; ++failures) {
    const auto tries_again = [&] {
      return ++attempts < settled_.attempts && back_off(call, failures);
    };
    bool has_keys = false;
    try {
      const S3Options keys = credentials(call);
      has_keys = true;
      return attempt(call, keys, *connection);
    } catch (const S3Refusal& refused) {
      const bool has_expired = role_ && refused.code == "ExpiredToken";
      if (has_expired) role_->expire();
      if (refused.is_throttling() ? !throttling_limit.passed() && back_off(call, failures)
                                  : (is_transient(refused) || has_expired) && tries_again()) {
        continue;
      }
      if (unconfirmed) throw S3Unconfirmed(refused.what());
      throw;
    } catch (const Unavailable& error) {
      unconfirmed = unconfirmed || (has_keys && call.commits && connection->has_sent_all());
      if (tries_again()) continue;
      const std::string message =
          fmt::format("{} {} at {} failed after {}: {}", call.method, name_of(call.key), host_,
                      counted(static_cast<std::size_t>(attempts), "attempt"), error.what());
      if (unconfirmed) throw S3Unconfirmed(message);
      throw Unavailable(message);
    }
  }
}

}  // namespace gpuyard::transfer::detail
