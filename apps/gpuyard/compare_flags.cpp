#include "compare_flags.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "destinations.hpp"
#include "fleet/comparison_json.hpp"
#include "host/host_list.hpp"
#include "report/fleet/export.hpp"
#include "status_line.hpp"
#include "views/fleet.hpp"

namespace gpuyard::cli {
namespace {

/// Returns whether reading `place` would read `file`.
bool is_read_with(const std::filesystem::path& file, const std::filesystem::path& place) {
  std::error_code absent;
  if (equivalent(file, place, absent)) return true;
  const auto real_file = canonical(file, absent);
  const auto real_place = canonical(place, absent);
  return !absent && to_lower(real_file.extension().native()) == ".json" &&
         std::ranges::mismatch(real_place, real_file).in1 == real_place.end();
}

void withdraw(const std::optional<std::string>& file,
              std::string (*render)(const fleet::Comparison&)) {
  std::error_code ignored;
  // What has been written to a stream cannot be replaced, even if the stream leads to a file.
  if (!file || file->starts_with("/dev/") || !std::filesystem::is_regular_file(*file, ignored))
    return;
  const fleet::Fleet none;
  write_user_file(*file, render({.fleet = &none, .summary = "The latest run has not finished."}));
}

}  // namespace

void CompareFlags::declare(Command& command) {
  command
      .option("--baseline", baseline_, "Also compare with the records of an accepted earlier run")
      .value_name("DIR");
  command
      .option("--least-effect", min_effect_percent_,
              "The minimum effect size: how much slower an outlier must be")
      .value_name("PERCENT")
      .between(0, 99);
  command
      .option("--network-floor", network_threshold_gb_per_s,
              "Fail a transfer between nodes that is slower than this")
      .value_name("GB/S")
      .between(0, 1e6);
  command.flag("--strict", strict_, "Fail on drift, and count whatever is not covered as unknown");
  command.option("--junit", junit_, "Write the verdicts as JUnit XML").value_name("FILE");
}

void CompareFlags::expect(const std::string& nodes) {
  expected_nodes_ = parse_integer<std::size_t>(trim(nodes));
  if (!expected_nodes_) {
    expected_hosts_ = expand_host_list(nodes);
    expected_nodes_ = std::set(expected_hosts_.begin(), expected_hosts_.end()).size();
  }
  if (expected_nodes_ == 0U) throw InputError("--nodes names no node");
}

void CompareFlags::refuse_to_replace_inputs(
    const Paths& places, const std::optional<std::filesystem::path>& peaks_file) const {
  require_distinct({html, csv, junit_}, {});
  Paths inputs = places;
  if (baseline_) inputs.emplace_back(*baseline_);
  if (peaks_file) inputs.push_back(*peaks_file);
  for (const auto& file : {html, csv, junit_}) {
    const std::string name = file.value_or("");
    if (name.empty() || name.starts_with("/dev/")) continue;
    for (const auto& input : inputs) {
      if (!is_read_with(name, input)) continue;
      throw InputError(fmt::format("'{}' is one of the inputs; name another file to write", name));
    }
  }
}

void CompareFlags::withdraw_reports() const {
  withdraw(html, report::comparison_page);
  withdraw(csv, report::comparison_csv);
}

void CompareFlags::withdraw_junit() const {
  withdraw(junit_, report::comparison_junit);
}

void CompareFlags::prepare(const std::optional<std::filesystem::path>& peaks_file) {
  if (html) require_writable(*html, "the report");
  if (csv) require_writable(*csv, "the table");
  if (junit_) require_writable(*junit_, "the JUnit file");
  peaks_file_ = peaks_file.value_or("");
  thresholds_ = {proving::Peaks::load(peaks_file), peaks_file.has_value()};
  if (baseline_) earlier_ = read({*baseline_});
}

int CompareFlags::compare(const Paths& places, const Output& output) const {
  fleet::Fleet all = read(places);
  require_hosts(all, expected_hosts_);
  const fleet::Comparison comparison =
      fleet::compare(all, {min_effect(), strict_, earlier_ ? &*earlier_ : nullptr,
                           network_threshold_gb_per_s, expected_nodes_});
  // The files come first, since a closed standard output ends the program.
  if (junit_) write_user_file(*junit_, report::comparison_junit(comparison));
  if (html) write_user_file(*html, report::comparison_page(comparison));
  if (csv) write_user_file(*csv, report::comparison_csv(comparison));
  output.result(comparison_json(comparison), comparison_text(comparison));
  return exit_status(comparison.verdict);
}

/// The peaks may lie among the records, and so may the file of `--json > summary.json`.
fleet::Fleet CompareFlags::read(const Paths& places) const {
  StatusLine status("Looking for records");
  fleet::Fleet all = read_fleet(places, thresholds_, [&](std::size_t number, std::size_t total) {
    status.set(fmt::format("Reading record {} of {}", number, total));
  });
  std::erase_if(all.unreadable, [&](const fleet::Unreadable& file) {
    std::error_code ignored;
    return equivalent(file.path, peaks_file_, ignored) ||
           equivalent(file.path, "/dev/stdout", ignored);
  });
  return all;
}

}  // namespace gpuyard::cli
