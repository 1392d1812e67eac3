#include "kube/operator/objects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/hash.hpp"
#include "base/json_kind.hpp"
#include "base/text.hpp"

namespace gpuyard::kube_operator {
namespace {

bool is_blank(const Json& value) {
  return value.is_null() || value == Json("") || value == object() || value == list({});
}

/// Sorts the members, so that a status with a thousand nodes is not compared in quadratic time.
std::map<std::string_view, const Json*> by_key(const Json& value) {
  std::map<std::string_view, const Json*> members;
  for (const auto& [key, member] : value.members()) members[key] = &member;
  return members;
}

}  // namespace

const Json& at(const Json& value, std::string_view path) {
  static const Json none;
  const Json* here = &value;
  for (const auto key : split(path, '.')) {
    if (kind_of(*here) != JsonKind::object) return none;
    here = &(*here)[key];
  }
  return *here;
}

std::string text_at(const Json& value, std::string_view path) {
  const Json& found = at(value, path);
  return kind_of(found) == JsonKind::string ? found.as<std::string>() : "";
}

std::int64_t number_at(const Json& value, std::string_view path) {
  const Json& found = at(value, path);
  return kind_of(found) == JsonKind::integer ? found.as<std::int64_t>() : 0;
}

Labels labels_from(const Json& members) {
  Labels labels;
  for (const auto& [key, value] : members.members()) labels[key] = value.as<std::string>();
  return labels;
}

Json labels_json(const Labels& labels) {
  return Json::Object(labels.begin(), labels.end());
}

std::string value_of(const Labels& labels, const std::string& key) {
  const auto found = labels.find(key);
  return found == labels.end() ? "" : found->second;
}

void set_or_erase(Labels& labels, const std::string& key, const std::string& value) {
  if (value.empty()) {
    labels.erase(key);
  } else {
    labels[key] = value;
  }
}

bool selects(const Labels& selector, const Labels& labels) {
  return std::ranges::all_of(selector, [&](const auto& wanted) {
    const auto found = labels.find(wanted.first);
    return found != labels.end() && found->second == wanted.second;
  });
}

Json without_blanks(const Json& members) {
  Json::Object kept = members.members();
  std::erase_if(kept, [](const Json::Member& member) { return is_blank(member.second); });
  return kept;
}

Json picked(const Json& members, std::initializer_list<const char*> keys) {
  Json kept = object();
  for (const char* key : keys) {
    if (members.contains(key)) kept.set(key, members[key]);
  }
  return kept;
}

Json joined(const Json& first, const Json& second) {
  Json::Array items = first.items();
  items.insert(items.end(), second.items().begin(), second.items().end());
  return items;
}

Json united(const Json& first, const Json& second) {
  Json::Array items;
  for (const Json all = joined(first, second); const Json& item : all.items()) {
    if (std::ranges::count(items, item) == 0) items.push_back(item);
  }
  return items;
}

bool covers(const Json& live, const Json& wanted) {
  if (live.is_null()) return is_blank(wanted) || wanted == Json(false) || wanted == Json(0);
  if (kind_of(live) != kind_of(wanted)) return false;
  if (kind_of(wanted) == JsonKind::array) {
    return std::ranges::equal(live.items(), wanted.items(), covers);
  }
  if (kind_of(wanted) != JsonKind::object) return live == wanted;
  return std::ranges::all_of(wanted.members(), [&](const Json::Member& member) {
    return covers(live[member.first], member.second);
  });
}

bool equivalent(const Json& one, const Json& other) {
  if (kind_of(one) != kind_of(other)) return false;
  if (kind_of(one) == JsonKind::array) {
    return std::ranges::equal(one.items(), other.items(), equivalent);
  }
  if (kind_of(one) != JsonKind::object) return one == other;
  return std::ranges::equal(by_key(one), by_key(other), [](const auto& a, const auto& b) {
    return a.first == b.first && equivalent(*a.second, *b.second);
  });
}

bool condition_holds(const Json& value, std::string_view type) {
  return std::ranges::any_of(at(value, "status.conditions").items(), [&](const Json& condition) {
    return text_at(condition, "type") == type && text_at(condition, "status") == "True";
  });
}

std::string some_of(std::vector<std::string> items, std::size_t most) {
  const std::size_t count = items.size();
  items.resize(std::min(count, most));
  for (auto& item : items) item = printable(item.substr(0, 600));
  return join(items, ", ") + (count > most ? fmt::format(" and {} more", count - most) : "");
}

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", fnv1a(text));
}

std::int64_t seconds_now() {
  return std::time(nullptr);
}

std::string timestamp(std::int64_t seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

}  // namespace gpuyard::kube_operator
