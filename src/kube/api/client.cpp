#include "kube/api/client.hpp"

#include <fmt/format.h>

#include <condition_variable>

#include "base/line_splitter.hpp"
#include "base/text.hpp"
#include "http/url.hpp"
#include "kube/api/session.hpp"

namespace gpuyard::kube_api {
namespace {

constexpr int page_size = 250;

std::string target(const Ref& ref,
                   std::initializer_list<std::pair<std::string_view, std::string>> query) {
  std::string text = ref.path();
  char separator = '?';
  for (const auto& [name, value] : query) {
    if (value.empty()) continue;
    text += fmt::format("{}{}={}", std::exchange(separator, '&'), name, http::url_encode(value));
  }
  return text;
}

/// The message of a Status, or else the start of whatever a proxy sent.
std::string refusal_text(const http::Response& response) {
  try {
    return Json::parse(response.body, "").get<std::string>("message");
  } catch (const InputError&) {
    return fmt::format("HTTP {}: {}", response.status, trim(response.body).substr(0, 200));
  }
}

/// An eviction gets the status 429 both from a disruption budget and from flow control.
bool names_disruption_budget(const http::Response& response) try {
  const Json status = Json::parse(response.body, "");
  return std::ranges::any_of(status["details"]["causes"].items(), [](const Json& cause) {
    return cause["reason"] == Json("DisruptionBudget");
  });
} catch (const InputError&) {
  return false;
}

/// JSON is YAML, but for how it escapes characters beyond 16 bits.
std::string as_yaml(const std::string& json) {
  std::string yaml;
  for (std::size_t i = 0; i < json.size(); ++i) {
    yaml += json[i];
    if (json[i] != '\\') continue;
    const auto unit = [&](std::size_t at) {
      return parse_integer<unsigned>(std::string_view(json).substr(at, 4), 16).value_or(0);
    };
    if (json[++i] == 'u' && unit(i + 1) >> 10U == 0xD800U >> 10U) {
      yaml += fmt::format("U{:08x}", 0x10000 + (unit(i + 1) % 1024 << 10U) + unit(i + 7) % 1024);
      i += 10;
    } else {
      yaml += json[i];
    }
  }
  return yaml;
}

Json parse_answer(std::string_view text, const Ref& ref) try {
  return Json::parse(text, "the API server's answer");
} catch (const InputError& error) {
  throw Unavailable(fmt::format("cannot read {}: {}", ref.describe(), error.what()));
}

}  // namespace

bool pause_until(Deadline deadline, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, deadline.when(), [] { return false; });
  return !stop.stop_requested();
}

Client::Client(Config config) : session_(std::make_shared<Session>(std::move(config))) {}

Client Client::within(Seconds timeout) const {
  Client copy = *this;
  copy.timeout_ = timeout;
  return copy;
}

Client Client::stopped_by(std::stop_token stop) const {
  Client copy = *this;
  copy.stop_ = std::move(stop);
  return copy;
}

Client Client::read_only() const {
  Client copy = *this;
  copy.read_only_ = true;
  return copy;
}

bool Client::serves(std::string_view api_version) const try {
  send({.target = fmt::format("/apis/{}", api_version)}, "find", {{api_version, "", api_version}});
  return true;
} catch (const ApiError& error) {
  if (error.status != 404) throw;
  return false;
}

const Config& Client::config() const {
  return session_->config();
}

std::string Client::send(Request request, std::string_view verb, const Ref& ref) const {
  if (request.target.empty()) request.target = ref.path();
  request.deadline = Deadline::after(timeout_);
  request.stop = stop_;
  const auto failed = [&](std::string_view why) {
    return fmt::format("cannot {} {}: {}", verb, ref.describe(), printable(why));
  };
  if (read_only_ && request.method != "GET") throw Error(failed("this client may only read"));
  for (;;) {
    http::Response response;
    try {
      response = session_->perform(request);
    } catch (const Timeout& error) {
      throw Timeout(failed(error.what()));
    } catch (const Unavailable& error) {
      throw Unavailable(failed(error.what()));
    }
    if (response.ok()) return std::move(response.body);
    ApiError error(failed(refusal_text(response)), response.status);
    error.disruption_budget = names_disruption_budget(response);
    error.retry_after =
        Seconds(parse_integer<unsigned>(response.header("retry-after")).value_or(0));
    const bool busy = response.status == 429
                          ? !error.disruption_budget
                          : response.status >= 500 && error.retry_after > Seconds(0);
    const Seconds pause = std::max(error.retry_after, Seconds(1));
    if (!busy || request.stream || request.deadline.remaining() < pause + Seconds(1) ||
        !pause_until(Deadline::after(pause), stop_)) {
      throw ApiError(error);
    }
  }
}

Json Client::exchange(Request request, std::string_view verb, const Ref& ref) const {
  return parse_answer(send(std::move(request), verb, ref), ref);
}

Json Client::get(const Ref& object) const {
  return exchange({}, "get", object);
}

std::optional<Json> Client::find(const Ref& object) const try {
  return get(object);
} catch (const ApiError& error) {
  if (error.status != 404) throw;
  return std::nullopt;
}

std::vector<Json> Client::list(const Ref& collection, const Selector& selector) const {
  std::vector<Json> items;
  for_each(collection, selector, [&](const Json& item) { items.push_back(item); });
  return items;
}

std::string Client::for_each(const Ref& collection, const Selector& selector,
                             const std::function<void(const Json&)>& visit) const {
  for (std::string next;;) {
    const Json page = exchange({.target = target(collection, {{"labelSelector", selector.labels},
                                                              {"fieldSelector", selector.fields},
                                                              {"limit", std::to_string(page_size)},
                                                              {"continue", next}})},
                               "list", collection);
    for (const auto& item : page["items"].items()) visit(item);
    const Json& metadata = page["metadata"];
    next = metadata.get<std::optional<std::string>>("continue").value_or("");
    if (next.empty()) {
      return metadata.get<std::optional<std::string>>("resourceVersion").value_or("");
    }
  }
}

Json Client::create(const Ref& where, const Json& body) const {
  return exchange({.method = "POST", .body = body.dump()}, "create", where);
}

Json Client::replace(const Ref& object, const Json& body) const {
  return exchange({.method = "PUT", .body = body.dump()}, "update", object);
}

Json Client::patch(const Ref& object, const Json& body, PatchType type) const {
  const char* content_type = type == PatchType::merge  ? "application/merge-patch+json"
                             : type == PatchType::json ? "application/json-patch+json"
                                                       : "application/strategic-merge-patch+json";
  return exchange({.method = "PATCH", .body = body.dump(), .content_type = content_type}, "patch",
                  object);
}

Json Client::apply(const Ref& object, Json body, std::string_view manager) const {
  Json metadata = body["metadata"];
  metadata.set("name", object.name);
  if (!object.space.empty()) metadata.set("namespace", object.space);
  body.set("apiVersion", object.kind.api_version).set("kind", object.kind.name);
  body.set("metadata", std::move(metadata));
  return exchange(
      {.method = "PATCH",
       .target = target(object, {{"fieldManager", std::string(manager)}, {"force", "true"}}),
       .body = as_yaml(body.dump()),
       .content_type = "application/apply-patch+yaml"},
      "apply", object);
}

bool Client::remove(const Ref& object, Json options) const try {
  if (object.name.empty()) throw InputError("refusing to delete all " + object.describe());
  if (!options.contains("propagationPolicy")) options.set("propagationPolicy", "Background");
  send({.method = "DELETE", .body = options.dump()}, "delete", object);
  return true;
} catch (const ApiError& error) {
  if (error.status != 404) throw;
  return false;
}

std::string Client::logs(const Ref& pod, const LogOptions& options) const {
  const Ref log{pod.kind, pod.space, pod.name, "log"};
  const std::string tail = options.tail_lines ? std::to_string(*options.tail_lines) : "";
  return send({.target = target(log, {{"container", options.container}, {"tailLines", tail}})},
              "read", log);
}

void Client::watch(const Ref& collection, const Selector& selector, const std::string& version,
                   Seconds span,
                   const std::function<void(std::string_view, const Json&)>& changed) const {
  const auto hand_on = [&](std::string_view line) {
    const Json event = parse_answer(line, collection);
    const auto type = event.get<std::string>("type");
    const Json& object = event["object"];
    if (type == "ERROR") {
      throw ApiError(fmt::format("cannot watch {}: {}", collection.describe(),
                                 printable(refusal_text({.body = object.dump()}))),
                     object.get<std::optional<int>>("code").value_or(500));
    }
    changed(type, object);
  };
  LineSplitter events("an event from the API server", max_answer_bytes);
  const auto take = [&](std::string_view bytes) {
    events.append(bytes);
    while (const auto line = events.next()) {
      if (!trim(*line).empty()) hand_on(*line);
    }
  };
  const auto seconds = std::max<std::int64_t>(1, static_cast<std::int64_t>(span.count()));
  within(span + timeout_)
      .send({.target = target(collection, {{"watch", "true"},
                                           {"allowWatchBookmarks", "true"},
                                           {"resourceVersion", version},
                                           {"timeoutSeconds", std::to_string(seconds)},
                                           {"labelSelector", selector.labels},
                                           {"fieldSelector", selector.fields}}),
             .stream = take},
            "watch", collection);
}

}  // namespace gpuyard::kube_api
