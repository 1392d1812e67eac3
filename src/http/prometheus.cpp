#include "http/prometheus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "gpuyard/error.hpp"

namespace gpuyard::http {
namespace {

std::string_view to_string(MetricType type) {
  if (type == MetricType::gauge) return "gauge";
  return type == MetricType::counter ? "counter" : "untyped";
}

void append_label(std::string& text, std::string_view name, std::string_view value) {
  text.append(name).append("=\"");
  for (const char letter : printable(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  text += '"';
}

}  // namespace

PrometheusWriter::PrometheusWriter(std::string_view prefix) : prefix_(prefix) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (!std::ranges::all_of(prefix, fits) || parse_integer<int>(prefix.substr(0, 1))) {
    throw InputError(
        fmt::format("'{}' is not a valid prefix for a metric's name; try amd_", prefix));
  }
}

void PrometheusWriter::begin(std::string_view name, MetricType type, std::string_view help) {
  name_ = prefix_ + std::string(name);
  unwritten_heading_ =
      fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, to_string(type));
}

void PrometheusWriter::add(const MetricLabels& labels, double value) {
  text_.append(std::exchange(unwritten_heading_, "")).append(name_);
  char separator = '{';
  for (const auto& [name, label_value] : labels) {
    text_ += std::exchange(separator, ',');
    append_label(text_, name, label_value);
  }
  text_ += fmt::format("{} {:.15g}\n", labels.empty() ? "" : "}", value);
}

}  // namespace gpuyard::http
