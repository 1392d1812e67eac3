#include "fleet/records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"

namespace gpuyard::fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::ptrdiff_t most_values = 2'000'000;

/// Every value but the outermost follows one of these, so their count bounds a document's memory.
constexpr auto starts_value = [](char letter) {
  return letter == ',' || letter == '[' || letter == '{';
};

struct Found {
  std::vector<fs::path> files;
  std::vector<fs::path> linked_directories;  ///< These are not followed, to avoid cycles.
};

void find_files(const fs::path& directory, Found& found, Fleet& fleet) {
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    if (entry->is_directory(ignored)) {
      if (entry->is_symlink(ignored)) {
        found.linked_directories.push_back(path);
      } else {
        find_files(path, found, fleet);
      }
    } else if (to_lower(path.extension().native()) == ".json" &&
               !path.filename().native().starts_with("._")) {  // macOS leaves those in archives
      found.files.push_back(path);
    }
  }
  if (error) fleet.unreadable.push_back({directory, "cannot be listed: " + error.message()});
}

/// Returns whether one directory contains the other.
bool overlap(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  const fs::path a = canonical(first, ignored);
  const fs::path b = canonical(second, ignored);
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return in_a == a.end() || in_b == b.end();
}

void read_one(const fs::path& path, const Thresholds& thresholds, Fleet& fleet,
              std::mutex& mutex) try {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) throw InputError("it is not a regular file");
  const std::string text = read_user_text(path, record_limit_bytes);
  if (std::ranges::count_if(text, starts_value) > most_values)
    throw InputError(fmt::format("it has more than the limit of {} values", most_values));
  // A document can take 40 times its size in memory, so large ones are parsed one at a time.
  static std::mutex large_document_mutex;
  std::unique_lock turn(large_document_mutex, std::defer_lock);
  if (text.size() > record_limit_bytes / 16) turn.lock();
  const Json document = Json::parse(text, "it");
  require_known_schema(document, "it");
  const Json& kind = document["kind"];
  if (kind == Json(link_kind)) {
    auto link = from_json<LinkResult>(document);
    const std::scoped_lock lock(mutex);
    fleet.links.push_back(std::move(link));
  } else if (kind == Json(plan_kind)) {
    auto plan = from_json<RunPlan>(document);
    const std::scoped_lock lock(mutex);
    fleet.plans.emplace(path, std::move(plan));
  } else if (kind != Json(comparison_kind)) {
    Node node = make_node(document, thresholds, *fleet.pool);
    node.path = path;
    // Nodes that have not been given names yet all answer to one of these.
    if (node.host.empty() || split(node.host, '.').front() == "localhost") node.host = path;
    const std::scoped_lock lock(mutex);
    fleet.nodes.push_back(std::move(node));
  }
} catch (const InputError& error) {
  const std::scoped_lock lock(mutex);
  fleet.unreadable.push_back({path, error.what()});
}

void read_all(const std::vector<fs::path>& files, const Thresholds& thresholds,
              const ReadProgress& progress, Fleet& fleet) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (auto& reader : readers) {
    reader = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < files.size(); index = next++) {
        progress(index + 1, files.size());
        read_one(files[index], thresholds, fleet, mutex);
      }
    });
  }
  for (auto& reader : readers) reader.get();
}

}  // namespace

std::string_view Pool::keep(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  const auto found = texts_.find(text);
  return found != texts_.end() ? *found : *texts_.emplace(text).first;
}

const Series* Pool::keep(const Series& series) {
  const std::scoped_lock lock(mutex_);
  return &*series_.insert(series).first;
}

std::string_view Node::serial_at(std::string_view pci) const {
  const auto found = std::ranges::find(serials, pci, &decltype(serials)::value_type::first);
  return found != serials.end() ? found->second : std::string_view();
}

void describe(JsonFields& field, RunPlan& plan) {
  field.schema("plan.json");
  field.computed("kind", plan_kind);
  field.required("id", plan.id);
  field("settings", plan.settings);
  field("finished", plan.finished);
  field("network_hosts", plan.network_hosts);
}

Fleet read_fleet(const std::vector<fs::path>& places, const Thresholds& thresholds,
                 const ReadProgress& progress) {
  Fleet fleet;
  Found found;
  std::vector<std::string> names;
  for (const fs::path& place : places) {
    std::error_code error;
    const auto status = fs::status(place, error);
    if (error) throw InputError(fmt::format("cannot read {}: {}", place.native(), error.message()));
    if (is_directory(status)) {
      find_files(place, found, fleet);
    } else {
      found.files.push_back(place);
    }
    names.push_back(place);
  }
  for (const fs::path& link : found.linked_directories) {
    if (std::ranges::any_of(places, [&](const auto& place) { return overlap(link, place); }))
      continue;
    fleet.unreadable.push_back({link, "it is a link to a directory elsewhere; name it as well"});
  }
  read_all(found.files, thresholds, progress, fleet);
  if (fleet.nodes.empty() && fleet.unreadable.empty()) {
    throw InputError(fmt::format("there is no record (*.json) in {}; `gpuyard prove` writes them",
                                 join(names, ", ")));
  }
  keep_latest_of_each_machine(fleet);
  keep_latest_of_each_link(fleet.links);
  std::ranges::sort(fleet.unreadable, {}, &Unreadable::path);
  return fleet;
}

}  // namespace gpuyard::fleet
