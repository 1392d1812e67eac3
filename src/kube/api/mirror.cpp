#include "kube/api/mirror.hpp"

#include <random>

#include "base/text.hpp"

namespace gpuyard::kube_api {
namespace {

constexpr Seconds first_pause{0.2};
constexpr Seconds longest_pause{10};
constexpr Seconds watch_span{400};

std::string metadata_text(const Json& object, std::string_view key) {
  return object["metadata"].get<std::optional<std::string>>(key).value_or("");
}

std::pair<std::string, std::string> key_of(const Json& object) {
  return {metadata_text(object, "namespace"), metadata_text(object, "name")};
}

/// Versions of one kind are etcd's revisions, which only grow.
std::uint64_t version_of(const Json& object) {
  return parse_integer<std::uint64_t>(metadata_text(object, "resourceVersion")).value_or(0);
}

bool same_but_for_version(const Json& one, const Json& other) {
  const auto same_but = [](const Json& a, const Json& b, std::string_view skipped) {
    return a.members().size() == b.members().size() &&
           std::ranges::all_of(a.members(), [&](const Json::Member& member) {
             return member.first == skipped || member.second == b[member.first];
           });
  };
  return same_but(one, other, "metadata") &&
         same_but(one["metadata"], other["metadata"], "resourceVersion");
}

}  // namespace

Mirror::Mirror(const Client& client, Ref collection, MirrorOptions options)
    : collection_(std::move(collection)),
      options_(std::move(options)),
      thread_(
          [this, client](const std::stop_token& stop) { follow(client.stopped_by(stop), stop); }) {}

void Mirror::follow(const Client& client, const std::stop_token& stop) {
  // Jitter keeps a thousand agents from returning to a restarted server at the same moment.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution jitter(0.75, 1.0);
  Seconds pause = first_pause;
  std::string version;
  std::string reported;
  while (!stop.stop_requested()) {
    const Stopwatch attempt;
    std::string problem;
    Seconds asked{0};
    try {
      if (version.empty()) version = relist(client);
      client.watch(collection_, options_.selector, version, watch_span * jitter(random),
                   [&](std::string_view type, const Json& object) {
                     if (take(type, object)) announce();
                     version = metadata_text(object, "resourceVersion");
                   });
    } catch (const ApiError& error) {
      version.clear();
      asked = std::min(error.retry_after, watch_span);
      if (error.status == 404) {
        install({}, false, 0);
      } else if (error.status != 410) {
        problem = error.what();
      }
    } catch (const std::exception& error) {
      problem = error.what();
    }
    if (stop.stop_requested()) return;
    if (!problem.empty() && problem != reported && options_.on_error) options_.on_error(problem);
    reported = problem;
    if (Seconds(attempt.seconds()) > longest_pause + Seconds(5)) pause = first_pause;
    pause_until(Deadline::after(std::max(asked, pause * jitter(random))), stop);
    pause = std::min(pause * 2, longest_pause);
  }
}

std::string Mirror::relist(const Client& client) {
  std::map<Key, Object> objects;
  std::string version = client.for_each(collection_, options_.selector, [&](const Json& item) {
    objects[key_of(item)] = trimmed(item);
  });
  install(std::move(objects), true, parse_integer<std::uint64_t>(version).value_or(0));
  return version;
}

void Mirror::install(std::map<Key, Object> objects, bool served, std::uint64_t version) {
  bool changed = false;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, object] : objects_) {
      // Remembered from a write that came after the list.
      if (served && version_of(*object) > std::max(version, seen_version_)) objects[key] = object;
    }
    changed = !synced_ || served != served_ ||
              !std::ranges::equal(objects, objects_, [](const auto& a, const auto& b) {
                return same_but_for_version(*a.second, *b.second);
              });
    objects_.swap(objects);
    seen_version_ = version;
    served_ = served;
    synced_ = true;
  }
  synced_signal_.notify_all();
  if (changed) announce();
}

bool Mirror::take(std::string_view type, const Json& object) {
  const bool present = type == "ADDED" || type == "MODIFIED";
  const Object kept = present ? trimmed(object) : nullptr;
  const std::lock_guard lock(mutex_);
  seen_version_ = version_of(object);
  if (present) return store(kept);
  const auto known = objects_.find(key_of(object));
  if (type != "DELETED" || known == objects_.end() || version_of(*known->second) > seen_version_) {
    return false;
  }
  objects_.erase(known);
  return true;
}

bool Mirror::store(const Object& object) {
  Object& slot = objects_[key_of(*object)];
  if (slot && version_of(*slot) > version_of(*object)) return false;
  const Object earlier = std::exchange(slot, object);
  return !earlier || !same_but_for_version(*earlier, *object);
}

Object Mirror::trimmed(const Json& object) const {
  if (!options_.trim) return std::make_shared<const Json>(object);
  Json kept = options_.trim(object);
  Json metadata = kept["metadata"];
  for (const char* key : {"name", "namespace", "uid", "resourceVersion"}) {
    if (const Json& value = object["metadata"][key]; !value.is_null()) metadata.set(key, value);
  }
  return std::make_shared<const Json>(std::move(kept).set("metadata", std::move(metadata)));
}

void Mirror::announce() const {
  if (options_.on_change) options_.on_change();
}

bool Mirror::wait_until_synced(Deadline deadline) const {
  std::unique_lock lock(mutex_);
  return synced_signal_.wait_until(lock, deadline.when(), [this] { return synced_; });
}

bool Mirror::served() const {
  const std::lock_guard lock(mutex_);
  return served_;
}

std::vector<Object> Mirror::objects() const {
  const std::lock_guard lock(mutex_);
  std::vector<Object> all;
  all.reserve(objects_.size());
  for (const auto& [key, object] : objects_) all.push_back(object);
  return all;
}

Object Mirror::find(const std::string& space, const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find({space, name});
  return found == objects_.end() ? nullptr : found->second;
}

void Mirror::remember(const Json& object) {
  const Object kept = trimmed(object);
  bool changed = false;
  if (const std::lock_guard lock(mutex_); version_of(object) > seen_version_) changed = store(kept);
  if (changed) announce();
}

void Mirror::forget(const std::string& space, const std::string& name) {
  bool changed = false;
  if (const std::lock_guard lock(mutex_); objects_.erase({space, name}) > 0) changed = true;
  if (changed) announce();
}

}  // namespace gpuyard::kube_api
