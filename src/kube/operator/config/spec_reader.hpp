#pragma once

#include <set>

#include "kube/operator/objects.hpp"

namespace gpuyard::kube_operator {

/// A SpecReader reads a spec by dotted paths, and records which paths were read. A field that no
/// code reads can then be reported instead of being dropped silently. A wrong value throws an
/// InputError that names its path.
class SpecReader {
 public:
  SpecReader(const Json& spec, std::string name) : spec_(spec), name_(std::move(name)) {}

  /// Returns a value without counting it as read.
  [[nodiscard]] const Json& peek(std::string_view path) const { return at(spec_, path); }

  const Json& take(const std::string& path);

  template <class T>
  T get(const std::string& path) try {
    return take(path).as<T>();
  } catch (const InputError& error) {
    refuse(path, error.what());
  }

  bool flag(const std::string& path, bool fallback);
  std::string text(const std::string& path, const std::string& fallback = "");
  std::string choice(const std::string& path, const std::vector<std::string>& choices);
  std::string directory(const std::string& path, const std::string& fallback = "");
  int number(const std::string& path, int fallback, int least, int most = 1'000'000'000);
  Labels labels(const std::string& path);
  Json items(const std::string& path);
  Json members(const std::string& path);

  [[noreturn]] void refuse(std::string_view path, std::string_view why) const;

  /// Returns the paths of the fields that are set and have not been read. What lies under
  /// `enable: false` is left out.
  [[nodiscard]] std::vector<std::string> unread() const;

 private:
  void collect(const Json& value, const std::string& path, std::vector<std::string>& found) const;

  const Json& spec_;
  std::string name_;
  std::set<std::string> read_;
};

}  // namespace gpuyard::kube_operator
