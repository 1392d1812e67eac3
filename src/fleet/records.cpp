#include "fleet/records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "node/parse.hpp"

namespace gpuyard::fleet {
namespace {

namespace fs = std::filesystem;

/// Links to folders are not followed, so there is no cycle.
void find_files(const fs::path& folder, std::vector<fs::path>& files, Fleet& fleet) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    if (entry->is_directory(ignored)) {
      if (!entry->is_symlink(ignored)) find_files(path, files, fleet);
    } else if (to_lower(path.extension().native()) == ".json" &&
               !path.filename().native().starts_with("._")) {  // macOS leaves those in archives
      files.push_back(path);
    }
  }
  if (error) fleet.unreadable.push_back({folder, "cannot be listed: " + error.message()});
}

void read_one(const fs::path& path, const Floors& floors, Fleet& fleet, std::mutex& mutex) try {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) throw InputError("it is not a regular file");
  const Json document = Json::parse(read_user_text(path, record_limit_bytes), "it");
  require_known_schema(document, "it");
  const Json& kind = document["kind"];
  if (kind == Json("fleet-link")) {
    LinkResult link = link_from_json(document);
    const std::scoped_lock lock(mutex);
    fleet.links.push_back(std::move(link));
  } else if (kind != Json("fleet-plan") && kind != Json("fleet-comparison")) {
    Node node = read_node(document, floors, *fleet.pool);
    node.path = path;
    if (node.host.empty()) node.host = path;
    const std::scoped_lock lock(mutex);
    fleet.nodes.push_back(std::move(node));
  }
} catch (const InputError& error) {
  const std::scoped_lock lock(mutex);
  fleet.unreadable.push_back({path, error.what()});
}

void read_all(const std::vector<fs::path>& files, const Floors& floors, Fleet& fleet) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (auto& reader : readers) {
    reader = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < files.size(); index = next++) {
        read_one(files[index], floors, fleet, mutex);
      }
    });
  }
  for (auto& reader : readers) reader.get();
}

/// Of two that started together, the worse stands.
void keep_latest_of_each_host(Fleet& fleet) {
  std::ranges::sort(fleet.nodes, [](const Node& a, const Node& b) {
    if (a.host == b.host) {
      return std::tie(a.started, a.verdict, a.path) > std::tie(b.started, b.verdict, b.path);
    }
    return node::natural_less(a.host, b.host) ||
           (!node::natural_less(b.host, a.host) && a.host < b.host);
  });
  std::vector<Node> latest;
  for (Node& node : fleet.nodes) {
    if (!latest.empty() && latest.back().host == node.host) {
      fleet.superseded.push_back(node.path);
    } else {
      latest.push_back(std::move(node));
    }
  }
  fleet.nodes = std::move(latest);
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

Json link_json(const LinkResult& link) {
  return Json::document({{"kind", "fleet-link"},
                         {"from", link.from},
                         {"to", link.to},
                         {"round", link.round},
                         {"verdict", to_string(link.verdict)},
                         {"outward_gb_per_s", link.outward_gb_per_s},
                         {"inward_gb_per_s", link.inward_gb_per_s},
                         {"transport", link.transport},
                         {"detail", link.detail}});
}

LinkResult link_from_json(const Json& document) {
  return {document.get<std::string>("from"),
          document.get<std::string>("to"),
          document.get<int>("round"),
          parse_verdict(document.get<std::string>("verdict")),
          document.get<std::optional<double>>("outward_gb_per_s"),
          document.get<std::optional<double>>("inward_gb_per_s"),
          document.get<std::string>("transport"),
          document.get<std::string>("detail")};
}

Fleet read_fleet(const std::vector<fs::path>& places, const Floors& floors) {
  Fleet fleet;
  std::vector<fs::path> files;
  std::vector<std::string> names;
  for (const fs::path& place : places) {
    std::error_code error;
    const auto status = fs::status(place, error);
    if (error) throw InputError(fmt::format("cannot read {}: {}", place.native(), error.message()));
    if (is_directory(status)) {
      find_files(place, files, fleet);
    } else {
      files.push_back(place);
    }
    names.push_back(place);
  }
  read_all(files, floors, fleet);
  if (fleet.nodes.empty() && fleet.unreadable.empty()) {
    throw InputError(fmt::format("there is no record (*.json) in {}; `gpuyard prove` writes them",
                                 join(names, ", ")));
  }
  keep_latest_of_each_host(fleet);
  std::ranges::sort(fleet.unreadable, {}, &Unreadable::path);
  std::ranges::sort(fleet.links, {}, [](const LinkResult& link) {
    return std::tie(link.round, link.from, link.to);
  });
  return fleet;
}

}  // namespace gpuyard::fleet
