// The grammar of gres.conf, and which of its lines apply to the node.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "slurm/check/review.hpp"

namespace gpuyard::slurm {
namespace {

/// Slurm's own limit on the device files of a node.
constexpr std::size_t most_files = 1024;

bool is_one_of(std::string_view word, std::string_view choices) {
  return std::ranges::count(words(choices), word) > 0;
}

bool may_follow(std::string_view first, std::string_view key) {
  if (first == "autodetect") return false;
  if (key == "autodetect" || key == "name") return first == "nodename";
  return is_one_of(key, "count cores cpus file files multiplefiles flags link links type");
}

void report_stray(Review& review, const Statement& statement, std::size_t index) {
  const Setting& stray = statement.settings[index];
  const std::string before = index > 0 ? statement.settings[index - 1].value : "";
  const bool in_list = before.ends_with(',') || stray.value.starts_with(',') ||
                       std::ranges::count(before, '[') > std::ranges::count(before, ']');
  if (in_list && index > 0) {
    review.error(stray.place, "space-in-list",
                 fmt::format("a space at column {} splits the list '{} {}'",
                             std::max(stray.place.column, 2U) - 1, before, stray.value),
                 slurmd_stops, "Remove the space.");
  } else {
    review.error(stray.place, "syntax",
                 fmt::format("'{}' at column {} is not key=value", stray.value.substr(0, 80),
                             stray.place.column),
                 slurmd_stops, "Remove it, or start the comment with #.");
  }
}

/// Slurm parses every line, whichever node it is for.
bool is_well_formed(Review& review, const Statement& statement) {
  const auto& settings = statement.settings;
  const auto stray = std::ranges::find(settings, "", &Setting::key);
  if (stray != settings.end()) {
    report_stray(review, statement, static_cast<std::size_t>(stray - settings.begin()));
    return false;
  }
  const std::string& first = settings.front().key;
  if (!is_one_of(first, "name nodename autodetect")) {
    review.error(statement.place(), "unknown-key",
                 fmt::format("a line cannot start with {}=", first), slurmd_stops,
                 "Start it with Name=, NodeName= or AutoDetect=.");
    return false;
  }
  for (auto setting = settings.begin() + 1; setting != settings.end(); ++setting) {
    if (!may_follow(first, setting->key)) {
      review.error(setting->place, "unknown-key",
                   fmt::format("{}={} is not a valid key of a line that starts with {}=",
                               setting->key, setting->value, first),
                   slurmd_stops,
                   "Remove it. The keys are Name, Type, File, MultipleFiles, Count, Cores, Links "
                   "and Flags.");
      return false;
    }
  }
  if (statement.find("name") != nullptr || statement.find("autodetect") != nullptr) return true;
  review.error(statement.place(), "syntax", "the line has no Name=", slurmd_stops, "Add Name=gpu.");
  return false;
}

void read_auto_detect(Review& review, const Setting& setting) {
  const std::string value = to_lower(setting.value);
  if (is_one_of(value, "off nvml rsmi oneapi nrt nvidia full")) {
    review.auto_detect = value == "off" ? nullptr : &setting;
    return;
  }
  review.error(setting.place, "autodetect-invalid",
               fmt::format("AutoDetect={} is not rsmi, nvml, nvidia, oneapi, nrt, full or off",
                           setting.value),
               "Slurm detects no GPU.",
               fmt::format("AMD's is rsmi. Or list the devices: {}", regenerate));
}

void read_files(Review& review, ResourceLine& line) {
  const Statement& statement = *line.statement;
  const Setting* multiple = statement.find("multiplefiles");
  line.files = statement.find("file");
  if (line.files == nullptr) line.files = statement.find("files");
  if (line.files != nullptr && multiple != nullptr) {
    review.error(
        multiple->place, "file-and-multiplefiles",
        "the line has both File= and MultipleFiles=", slurmd_stops,
        "Keep File= if each file is a GPU, or MultipleFiles= if the files belong to one GPU.");
  }
  if (line.files == nullptr) line.files = multiple;
  if (line.files == nullptr) return;
  const auto files = expand_setting(*line.files, most_files);
  if (line.files == multiple) return line.devices.push_back(files);
  for (const auto& file : files) line.devices.push_back({file});
}

void check_count(Review& review, const ResourceLine& line) {
  const Setting* setting = line.statement->find("count");
  if (setting == nullptr) return;
  const auto count = parse_count(setting->value);
  // Other resources may have counts and suffixes beyond those that parse_count() reads.
  if (!count && (line.name == "gpu" || setting->value.find_first_of("0123456789") != 0)) {
    review.error(setting->place, "count-mismatch",
                 fmt::format("Count={} is not a number", setting->value), slurmd_stops,
                 "Remove Count=.");
  } else if (line.name == "gpu" && line.files != nullptr && count != line.devices.size()) {
    review.error(setting->place, "count-mismatch",
                 fmt::format("Count={}, but the line names {}", setting->value,
                             counted(line.devices.size(), "device")),
                 slurmd_stops, "Remove Count=, and name one file for each GPU.");
  }
}

void read_resource(Review& review, const Statement& statement) {
  for (const char* key : {"type", "file", "multiplefiles", "count", "cores", "links", "flags"}) {
    if (std::ranges::count(statement.settings, key, &Setting::key) < 2) continue;
    review.report(statement.find(key)->place, "key-repeated", Severity::warning,
                  fmt::format("{}= is given twice", key), "Slurm uses only the last.", "Keep one.");
  }
  ResourceLine line{&statement, to_lower(statement.value("name")),
                    to_lower(statement.value("type"))};
  read_files(review, line);
  check_count(review, line);
  (line.name == "gpu" ? review.gpus : review.others).push_back(std::move(line));
}

}  // namespace

std::uint64_t ResourceLine::count() const {
  if (name == "gpu" && files != nullptr) return devices.size();
  return parse_count(statement->value("count")).value_or(std::max<std::size_t>(devices.size(), 1));
}

void read_lines(Review& review) {
  const Setting* own_auto_detect = nullptr;
  std::size_t files = 0;
  for (const Statement& statement : review.gres_conf.statements) {
    if (!is_well_formed(review, statement)) {
      review.incomplete = true;
      continue;
    }
    const Setting* hosts = statement.find("nodename");
    if (hosts != nullptr && !lists_node(*hosts, review.node_name)) continue;
    if (const Setting* setting = statement.find("autodetect")) {
      if (hosts != nullptr) own_auto_detect = setting;
      if (hosts == nullptr) read_auto_detect(review, *setting);
    }
    if (statement.find("name") == nullptr) continue;
    read_resource(review, statement);
    const bool gpu = to_lower(statement.value("name")) == "gpu";
    files += std::max<std::size_t>((gpu ? review.gpus : review.others).back().devices.size(), 1);
    if (files > 4 * most_files) {
      throw InputError(fmt::format("{}:{}: one node has more than the limit of {} devices",
                                   statement.place().file, statement.place().line, 4 * most_files));
    }
  }
  // A node's own AutoDetect overrides the global one, wherever it stands.
  if (own_auto_detect != nullptr) read_auto_detect(review, *own_auto_detect);
}

}  // namespace gpuyard::slurm
