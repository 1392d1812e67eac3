#include "transfer/transports/s3/web_identity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "transfer/transports/s3/client.hpp"
#include "transfer/transports/s3/signature.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr Seconds sts_timeout{10};
constexpr Seconds pause_after_failure{1};

/// Returns how long the keys of this answer last. The server's own clock is the one that counts.
Seconds lifetime_of(const http::Response& answer) {
  const auto parse = [](const std::string& text, const char* format) -> std::optional<std::time_t> {
    std::tm fields{};
    if (::strptime(text.c_str(), format, &fields) == nullptr) return std::nullopt;
    return ::timegm(&fields);
  };
  const std::time_t now =
      parse(answer.header("date"), "%a, %d %b %Y %H:%M:%S").value_or(std::time(nullptr));
  constexpr std::time_t shortest_session = 900;
  const std::time_t end = parse(xml_text(answer.body, "Expiration"), "%Y-%m-%dT%H:%M:%S")
                              .value_or(now + shortest_session);
  return Seconds(static_cast<double>(std::max<std::time_t>(end - now, 1)));
}

http::Response assume(const WebIdentity& identity, const std::string& ca_file,
                      const std::function<bool()>& is_given_up) {
  // The platform replaces the token before it expires, so it is read each time.
  const std::string form = query_string(
      {{"Action", "AssumeRoleWithWebIdentity"},
       {"RoleArn", identity.role_arn},
       {"RoleSessionName", identity.session_name},
       {"Version", "2011-06-15"},
       {"WebIdentityToken", std::string(trim(read_user_text(identity.token_file, 64U << 10U)))}});
  const iovec body = http::piece_of(form);
  const std::string what =
      fmt::format("cannot assume the role {} of AWS_WEB_IDENTITY_TOKEN_FILE at {}",
                  printable(identity.role_arn), printable(identity.endpoint));
  http::Response answer;
  try {
    answer = http::Client().perform({.method = "POST",
                                     .url = identity.endpoint,
                                     .headers = {"Content-Type: application/x-www-form-urlencoded"},
                                     .body = {&body, 1},
                                     .tls = {.authority = {.file = ca_file}},
                                     .proxy = proxy_for(identity.endpoint),
                                     .deadline = Deadline::after(sts_timeout),
                                     .check = [&] {
                                       if (is_given_up())
                                         throw Unavailable("the call was given up");
                                     }});
  } catch (const Unavailable& error) {
    throw Unavailable(fmt::format("{}: {}", what, error.what()));
  }
  const auto is_valid = [&](std::string_view element) {
    const std::string text = xml_text(answer.body, element);
    return !text.empty() && printable(text) == text;
  };
  if (answer.ok() && is_valid("AccessKeyId") && is_valid("SecretAccessKey") &&
      is_valid("SessionToken")) {
    return answer;
  }
  const std::string code = xml_text(answer.body, "Code");
  const std::string why = answer.ok() ? "its answer has no keys"
                                      : fmt::format("status {} {} {}", answer.status, code,
                                                    xml_text(answer.body, "Message"));
  const std::string message = fmt::format("{}: {}", what, printable(trim(why).substr(0, 300)));
  if (answer.status >= 500 || answer.status == 429 || code == "Throttling" ||
      code == "IDPCommunicationError") {
    throw Unavailable(message);
  }
  throw Error(message);
}

}  // namespace

S3Options AssumedRole::keys(const std::function<bool()>& is_given_up) {
  for (;;) {
    std::unique_lock renewing(renewing_, std::try_to_lock);
    std::unique_lock lock(mutex_);
    const bool is_due = next_renewal_.passed();
    if (is_due && renewing) {
      lock.unlock();
      renew(is_given_up);
      lock.lock();
    }
    if (!expiry_.passed()) return options_;
    if (failure_ && (renewing || !is_due)) std::rethrow_exception(failure_);
    lock.unlock();
    if (renewing) renewing.unlock();
    if (is_given_up()) throw Unavailable("the call was given up while it waited for STS");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void AssumedRole::renew(const std::function<bool()>& is_given_up) try {
  const http::Response answer = assume(identity_, options_.ca_file, is_given_up);
  const Seconds lifetime = lifetime_of(answer);
  const std::lock_guard lock(mutex_);
  options_.access_key = xml_text(answer.body, "AccessKeyId");
  options_.secret_key = xml_text(answer.body, "SecretAccessKey");
  options_.session_token = xml_text(answer.body, "SessionToken");
  expiry_ = Deadline::after(lifetime);
  next_renewal_ = Deadline::after(lifetime / 2);  // the old keys bridge an outage of STS
  failure_ = nullptr;
} catch (const Error&) {
  if (is_given_up()) throw;  // that is no news for the other callers
  const std::lock_guard lock(mutex_);
  failure_ = std::current_exception();
  next_renewal_ = Deadline::after(expiry_.passed() ? pause_after_failure : 3 * sts_timeout);
  if (!expiry_.passed()) next_renewal_ = std::min(next_renewal_, expiry_);
}

void AssumedRole::expire() {
  const std::lock_guard lock(mutex_);
  expiry_ = next_renewal_ = Deadline::after(Seconds(0));
}

}  // namespace gpuyard::transfer::detail
