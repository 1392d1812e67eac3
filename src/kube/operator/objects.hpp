#pragma once

#include <map>

#include "base/json.hpp"

/// These functions read and build Kubernetes objects.
namespace gpuyard::kube_operator {

using Labels = std::map<std::string, std::string>;

/// Returns the value at a path such as "spec.nodeName", or null if there is none.
const Json& at(const Json& value, std::string_view path);

/// Returns the string at `path`, or "".
std::string text_at(const Json& value, std::string_view path);

/// Returns the integer at `path`, or 0.
std::int64_t number_at(const Json& value, std::string_view path);

inline Json object(std::initializer_list<Json::Member> members = {}) {
  return Json::object(members);
}

inline Json list(std::initializer_list<Json> items) {
  return Json::Array(items);
}

Labels labels_from(const Json& members);
Json labels_json(const Labels& labels);

/// Returns the label's value, or "".
std::string value_of(const Labels& labels, const std::string& key);

/// Stores the value, or removes the key if the value is "".
void set_or_erase(Labels& labels, const std::string& key, const std::string& value);

bool selects(const Labels& selector, const Labels& labels);

/// Drops the members that are null, "", [] or {}, so that a manifest holds only what it sets.
Json without_blanks(const Json& members);

/// Returns the members that have one of these keys.
Json picked(const Json& members, std::initializer_list<const char*> keys);

/// Concatenates two arrays.
Json joined(const Json& first, const Json& second);

/// Returns the items of two arrays, each only once.
Json united(const Json& first, const Json& second);

/// Returns whether `live` holds all that `wanted` sets. The server adds defaults and omits zeros.
bool covers(const Json& live, const Json& wanted);

/// Returns whether two values are equal, whatever the order of their keys.
bool equivalent(const Json& one, const Json& other);

/// Returns whether the object has a condition of this type that is True.
bool condition_holds(const Json& value, std::string_view type);

/// Joins the first `most` items, and counts the others. A message so stays readable, and far below
/// the server's limit.
std::string some_of(std::vector<std::string> items, std::size_t most);

/// Returns a hash of `text` as 16 hexadecimal digits.
std::string digest(std::string_view text);

std::int64_t seconds_now();
std::string timestamp(std::int64_t seconds);  ///< Formats a Unix time as "2026-01-31T12:00:00Z".

}  // namespace gpuyard::kube_operator
