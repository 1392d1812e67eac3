#include "kube/operator/config/spec_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_kind.hpp"
#include "base/text.hpp"

namespace gpuyard::kube_operator {

const Json& SpecReader::take(const std::string& path) {
  read_.insert(path);
  return peek(path);
}

bool SpecReader::flag(const std::string& path, bool fallback) {
  return get<std::optional<bool>>(path).value_or(fallback);
}

std::string SpecReader::text(const std::string& path, const std::string& fallback) {
  const std::string value(trim(get<std::optional<std::string>>(path).value_or("")));
  return value.empty() ? fallback : value;
}

std::string SpecReader::choice(const std::string& path, const std::vector<std::string>& choices) {
  std::string value = text(path, choices.front());
  if (std::ranges::find(choices, value) == choices.end()) {
    refuse(path, fmt::format("\"{}\" is not supported; use {}", value, join(choices, " or ")));
  }
  return value;
}

std::string SpecReader::directory(const std::string& path, const std::string& fallback) {
  std::string value = text(path, fallback);
  if (!value.empty() && !value.starts_with('/')) refuse(path, "expected an absolute path");
  while (value.size() > 1 && value.ends_with('/')) value.pop_back();
  return value;
}

int SpecReader::number(const std::string& path, int fallback, int least, int most) {
  const auto value = get<std::optional<int>>(path);
  if (value && (*value < least || *value > most)) {
    refuse(path, fmt::format("{} is not between {} and {}", *value, least, most));
  }
  return value.value_or(fallback);
}

Labels SpecReader::labels(const std::string& path) try {
  return labels_from(take(path));
} catch (const InputError& error) {
  refuse(path, error.what());
}

Json SpecReader::items(const std::string& path) {
  const Json& value = take(path);
  if (!value.is_null() && kind_of(value) != JsonKind::array) refuse(path, "expected a list");
  return value;
}

Json SpecReader::members(const std::string& path) {
  const Json& value = take(path);
  if (!value.is_null() && kind_of(value) != JsonKind::object) refuse(path, "expected a mapping");
  return value;
}

void SpecReader::refuse(std::string_view path, std::string_view why) const {
  throw InputError(fmt::format("{}.{}: {}", name_, path, why));
}

std::vector<std::string> SpecReader::unread() const {
  std::vector<std::string> found;
  collect(spec_, "", found);
  // A feature that we lack is named by its switch alone, and before the lesser fields.
  const auto is_switch = [](const std::string& path) { return path.ends_with(".enable"); };
  std::vector<std::string> features;
  for (const auto& path : found) {
    if (is_switch(path) && !read_.contains(path.substr(name_.size() + 1))) {
      features.push_back(path.substr(0, path.rfind('.') + 1));
    }
  }
  std::erase_if(found, [&](const std::string& path) {
    return !is_switch(path) && std::ranges::any_of(features, [&](const std::string& feature) {
      return feature != name_ + '.' && path.starts_with(feature);
    });
  });
  std::ranges::stable_partition(found, is_switch);
  return found;
}

void SpecReader::collect(const Json& value, const std::string& path,
                         std::vector<std::string>& found) const {
  for (const auto& [key, member] : value.members()) {
    const std::string here = path + key;
    // A key with a dot in it only looks like a path that was read.
    if (read_.contains(here) && !contains(key, ".")) continue;
    if (kind_of(member) == JsonKind::object && !contains(key, ".")) {
      if (member["enable"] != Json(false)) collect(member, here + '.', found);
    } else if (!member.is_null() && member != Json("") && member != list({})) {
      found.push_back(name_ + '.' + here);
    }
  }
}

}  // namespace gpuyard::kube_operator
