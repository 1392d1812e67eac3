#include "transfer/metadata/etcd.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cmath>
#include <condition_variable>

#include "base/base64.hpp"
#include "base/line_splitter.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr std::size_t max_response_bytes = 64U << 20U;

/// A quiet watch and a hung member look alike, so the watched member is asked for a read this
/// often.
constexpr Seconds probe_interval{2};
constexpr Seconds probe_timeout{3};

Json key_range(const std::string& prefix) {
  std::string end = prefix;
  ++end.back();
  return Json::object({{"key", to_base64(prefix)}, {"range_end", to_base64(end)}});
}

Json put_request(std::string_view key, std::string_view value, const std::string& lease) {
  return Json::object({{"key", to_base64(key)}, {"value", to_base64(value)}, {"lease", lease}});
}

/// The gateway leaves out a field that has its default.
std::string text_of(const Json& json, std::string_view key) {
  return json.get<std::optional<std::string>>(key).value_or("");
}

}  // namespace

Etcd::Etcd(EtcdOptions options) : options_(std::move(options)) {
  if (options_.endpoints.empty()) throw InputError("name at least one etcd endpoint");
  for (auto& endpoint : options_.endpoints) {
    endpoint = trim(endpoint);
    if (!contains(endpoint, "://")) {
      endpoint.insert(0, options_.ca_file.empty() ? "http://" : "https://");
    }
    if (!endpoint.starts_with("http://") && !endpoint.starts_with("https://")) {
      throw InputError(
          fmt::format("'{}' is not a valid etcd endpoint; write http://HOST:2379", endpoint));
    }
    while (endpoint.ends_with('/')) endpoint.pop_back();
  }
  if (!(options_.lease >= Seconds(1) && options_.lease <= Seconds(86400))) {
    throw InputError("an etcd lease lasts from 1 to 86,400 seconds");
  }
}

http::Request Etcd::post_to(std::size_t member, std::string_view path, const iovec& body) const {
  return {.method = "POST",
          .url = fmt::format("{}/v3/{}", options_.endpoints[member], path),
          // A member that is cut off from the others then refuses calls, and ends its watches.
          .headers = {"Grpc-Metadata-Hasleader: true"},
          .body = {&body, 1},
          .tls = {{options_.ca_file}, {options_.certificate_file}, {options_.key_file}},
          .connect_timeout = options_.timeout,
          .max_body_bytes = max_response_bytes};
}

Json Etcd::call_member(std::size_t member, std::string_view path, const Json& request,
                       Seconds timeout, std::stop_token stop) {
  const std::string text = request.dump();
  const iovec body = http::piece_of(text);
  http::Request post = post_to(member, path, body);
  post.deadline = Deadline::after(timeout);
  post.stop = std::move(stop);
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<http::Client>());
  auto client = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  const http::Response response = client->perform(post);
  lock.lock();
  idle_.push_back(std::move(client));
  lock.unlock();
  if (!response.ok()) {
    throw Error(fmt::format("status {}, {}", response.status,
                            printable(trim(response.body).substr(0, 200))));
  }
  return Json::parse(response.body, "its answer");
}

void Etcd::leave(std::size_t member) {
  member_.compare_exchange_strong(member, (member + 1) % options_.endpoints.size());
}

Json Etcd::call(std::string_view path, const Json& request) {
  std::vector<std::string> reasons;
  const std::size_t count = options_.endpoints.size();
  for (std::size_t member = member_; reasons.size() < count; member = (member + 1) % count) {
    try {
      return call_member(member, path, request, options_.timeout);
    } catch (const Error& error) {
      leave(member);
      reasons.push_back(fmt::format("{}: {}", options_.endpoints[member], error.what()));
    }
  }
  throw Unavailable("cannot use etcd at " + join(reasons, "; nor at "));
}

void Etcd::put(std::string_view key, std::string_view value, const std::string& lease) {
  call("kv/put", put_request(key, value, lease));
}

bool Etcd::create(std::string_view key, std::string_view value, const std::string& lease) {
  const Json absent =
      Json::object({{"key", to_base64(key)}, {"target", "CREATE"}, {"create_revision", "0"}});
  const Json put = Json::object({{"request_put", put_request(key, value, lease)}});
  const Json request =
      Json::object({{"compare", Json::Array(1, absent)}, {"success", Json::Array(1, put)}});
  return call("kv/txn", request).get<std::optional<bool>>("succeeded").value_or(false);
}

std::optional<Etcd::Value> Etcd::get(std::string_view key, const std::string& revision) {
  const Json answer =
      call("kv/range", Json::object({{"key", to_base64(key)}, {"revision", revision}}));
  if (answer["kvs"].items().empty()) return std::nullopt;
  return Value{from_base64(text_of(answer["kvs"].at(0), "value")),
               text_of(answer["header"], "revision")};
}

void Etcd::erase(std::string_view key) {
  call("kv/deleterange", Json::object({{"key", to_base64(key)}}));
}

void Etcd::erase_all(const std::string& prefix) {
  call("kv/deleterange", key_range(prefix));
}

std::string Etcd::grant_lease() {
  const auto seconds = static_cast<std::int64_t>(std::ceil(options_.lease.count()));
  return call("lease/grant", Json::object({{"TTL", seconds}})).get<std::string>("ID");
}

bool Etcd::renew_lease(const std::string& lease) {
  const Json answer = call("lease/keepalive", Json::object({{"ID", lease}}));
  if (!answer.contains("result")) throw Unavailable("etcd could not renew a lease");
  return answer["result"].contains("TTL");
}

void Etcd::revoke_lease(const std::string& lease) {
  call("kv/lease/revoke", Json::object({{"ID", lease}}));
}

void Etcd::await_failure_of(std::size_t member, const std::stop_token& stop) {
  // Only a member that is in touch with a quorum serves this read.
  const Json read = Json::object({{"key", to_base64(options_.prefix + '/')}, {"count_only", true}});
  std::mutex mutex;
  std::condition_variable_any never_notified;
  std::unique_lock lock(mutex);
  try {
    while (!never_notified.wait_for(lock, stop, probe_interval,
                                    [&] { return stop.stop_requested(); })) {
      call_member(member, "kv/range", read, probe_timeout, stop);
    }
  } catch (const Error&) {
    return;
  }
}

void Etcd::watch(const std::string& prefix, const std::stop_token& stop,
                 const std::function<void(const std::optional<std::string>&)>& changed) {
  const std::string text = Json::object({{"create_request", key_range(prefix)}}).dump();
  const iovec body = http::piece_of(text);
  const std::size_t member = member_;
  std::stop_source ended;
  const std::stop_callback on_stop(stop, [&] { ended.request_stop(); });
  std::thread prober = start_thread("gpuyard-probe", [&] {
    await_failure_of(member, ended.get_token());
    ended.request_stop();
  });
  const std::shared_ptr<void> on_exit(nullptr, [&](void*) {
    ended.request_stop();
    prober.join();
    if (!stop.stop_requested()) leave(member);
  });
  http::Request post = post_to(member, "watch", body);
  post.stop = ended.get_token();
  LineSplitter messages("a message of etcd's watch", max_response_bytes);
  post.on_body = [&](const http::Response& /*head*/, std::string_view piece) {
    messages.append(piece);
    while (const auto line = messages.next()) {
      const Json result = Json::parse(*line, "etcd's watch")["result"];
      if (result.is_null() || result.contains("canceled")) throw Error("etcd ended the watch");
      if (result.contains("created")) changed(std::nullopt);
      for (const Json& event : result["events"].items()) {
        changed(from_base64(text_of(event["kv"], "key")));
      }
    }
  };
  http::Client().perform(post);
}

Lease::Lease(Etcd& etcd, Restore restore)
    : etcd_(etcd),
      restore_(std::move(restore)),
      id_(etcd.grant_lease()),
      thread_(start_thread("gpuyard-lease", [this] { keep_alive(); })) {}

Lease::~Lease() {
  stop_.set();
  thread_.join();
  try {
    etcd_.revoke_lease(id_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it expires by itself
  }
}

std::string Lease::id() const {
  const std::lock_guard lock(mutex_);
  return id_;
}

void Lease::keep_alive() {
  bool restored = true;
  while (!wait_readable(stop_.fd(), Deadline::after(etcd_.options().lease / 3))) {
    try {
      if (!etcd_.renew_lease(id())) {
        const std::string fresh = etcd_.grant_lease();
        restored = false;
        const std::lock_guard lock(mutex_);
        id_ = fresh;
      }
      if (!restored && restore_) restore_(id());
      restored = true;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): etcd is away, and is asked again
    }
  }
}

std::string escape_name(std::string_view name) {
  std::string escaped;
  for (const char character : name) {
    const auto byte = static_cast<unsigned char>(character);
    const bool plain = byte < 128 && (std::isalnum(byte) != 0 || contains("-_.:", {&character, 1}));
    escaped += plain ? std::string(1, character) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace gpuyard::transfer::detail
