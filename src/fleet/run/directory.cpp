#include "fleet/run/directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <random>

#include "base/text.hpp"
#include "fleet/run/protocol.hpp"
#include "prove/blame/archive.hpp"

namespace gpuyard::fleet {
namespace {

namespace fs = std::filesystem;

Json read_document(const fs::path& path) {
  return Json::parse(read_user_text(path, record_limit_bytes), path.native());
}

/// These return nothing for a file that is missing or damaged. Either way, the work is done again.
std::optional<proving::ProveRecord> try_read_record(const fs::path& path) try {
  return proving::read_record(read_document(path));
} catch (const InputError&) {
  return std::nullopt;
}

std::optional<LinkResult> try_read_link(const fs::path& path) try {
  return from_json<LinkResult>(read_document(path));
} catch (const InputError&) {
  return std::nullopt;
}

std::string safe_name(const std::string& host) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  if (host.empty() || host[0] == '.' || !std::ranges::all_of(host, allowed)) {
    throw InputError(fmt::format("'{}' is not a valid host name", host));
  }
  return host;
}

void rename_to_earlier(const fs::path& path) {
  if (exists(path)) fs::rename(path, path.native() + ".earlier");
}

}  // namespace

RunDirectory::RunDirectory(fs::path path, const Json& settings) : path_(std::move(path)) {
  lock_.reset(::open((path_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  // Some cluster file systems have no locks.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(
        fmt::format("another `gpuyard fleet prove` is writing into {}", path_.native()));
  }
  const fs::path plan_file = path_ / "plan.json";
  if (!exists(plan_file)) {
    plan_ = {.id = fmt::format("{:08x}", std::random_device()()), .settings = settings};
    return;
  }
  const Json document = read_document(plan_file);
  require_known_schema(document, plan_file.native());
  plan_ = from_json<RunPlan>(document);
  const Json defaults = prove_settings({});  // for the settings that an earlier release lacked
  for (const auto& [key, value] : settings.members()) {
    const Json& earlier = (plan_.settings.contains(key) ? plan_.settings : defaults)[key];
    if (key == "deadline_seconds" || earlier == value) continue;
    throw InputError(
        fmt::format("{} holds a run whose {} is {}, not {}; resume it with the same flags, or name "
                    "another --out",
                    path_.native(), key, earlier.dump().substr(0, 60), value.dump().substr(0, 60)));
  }
}

void RunDirectory::begin(const std::vector<std::string>& hosts, int rounds) {
  std::set owed(plan_.network_hosts.begin(), plan_.network_hosts.end());
  for (const std::string& host : hosts) {
    (void)safe_name(host);
    if (rounds == 0) owed.erase(host);
    if (rounds > 0 && hosts.size() > 1) owed.insert(host);
  }
  plan_.network_hosts.assign(owed.begin(), owed.end());
  plan_.finished = false;
  replace_file(path_ / "plan.json", to_json(plan_).pretty());
}

void RunDirectory::finish() {
  plan_.finished = true;
  replace_file(path_ / "plan.json", to_json(plan_).pretty());
}

fs::path RunDirectory::node_directory(const std::string& host) const {
  return path_ / "nodes" / safe_name(host);
}

fs::path RunDirectory::link_file(const std::string& from, const std::string& to) const {
  return path_ / "links" / fmt::format("{}+{}.json", safe_name(from), safe_name(to));
}

bool RunDirectory::has_finished(const std::string& host) const {
  const auto record = try_read_record(node_directory(host) / "record.json");
  return record && record->interrupted == false;
}

bool RunDirectory::has_failed(const std::string& host) const {
  const auto record = try_read_record(node_directory(host) / "record.json");
  return record && record->verdict == Verdict::fail;
}

std::vector<LinkResult> RunDirectory::links() const {
  std::vector<LinkResult> all;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(path_ / "links", none_yet)) {
    if (entry.path().extension() != ".json") continue;
    // A damaged link is measured again, or else the comparison names its file.
    if (auto link = try_read_link(entry.path())) all.push_back(*std::move(link));
  }
  return all;
}

bool RunDirectory::has_measured(const std::string& from, const std::string& to) const {
  const auto link = try_read_link(link_file(from, to));
  return link && link->verdict != Verdict::unknown;
}

void RunDirectory::save(const std::string& host, const Json& record,
                        std::string_view report) const {
  create_directories(node_directory(host));
  replace_file(node_directory(host) / "record.json", record.pretty());
  if (!report.empty()) replace_file(node_directory(host) / "report.html", report);
}

void RunDirectory::save_archive(const std::string& host, std::string_view bytes) const {
  replace_file(node_directory(host) / proving::blame::archive_name, bytes);
}

void RunDirectory::forget(const LinkResult& link) const {
  fs::remove(link_file(link.from, link.to));
}

void RunDirectory::save(LinkResult link) const {
  link.started = utc_timestamp();
  create_directories(path_ / "links");
  replace_file(link_file(link.from, link.to), to_json(link).pretty());
}

void RunDirectory::save_unfinished(const std::string& host, const std::string& reason) const {
  const fs::path file = node_directory(host) / "record.json";
  const std::string summary = "It did not finish: " + reason + '.';
  const auto sent = try_read_record(file);
  if (!sent) {
    const proving::ProveRecord record{.summary = summary,
                                      .host = {.name = host},
                                      .started = utc_timestamp(),
                                      .interrupted = true};
    save(host, to_json(record), "");
  } else if (sent->verdict != Verdict::fail) {  // a failure keeps its own summary
    // The document is edited as JSON, since the node's gpuyard may store fields that this one
    // lacks.
    save(host, read_document(file).set("summary", summary), "");
  }
}

void RunDirectory::set_aside(const std::set<std::string>& hosts) const {
  if (hosts.empty()) return;
  for (const std::string& host : hosts) {
    for (const char* name : {"record.json", "report.html", proving::blame::archive_name})
      rename_to_earlier(node_directory(host) / name);
    save_unfinished(host,
                    "--again superseded its earlier results, and the new run has not finished");
  }
  for (const LinkResult& link : links()) {
    if (link.verdict == Verdict::unknown ||
        (!hosts.contains(link.from) && !hosts.contains(link.to)))
      continue;
    rename_to_earlier(link_file(link.from, link.to));
    save(
        {.from = link.from,
         .to = link.to,
         .round = link.round,
         .detail = "--again superseded its earlier result; resume the run with both of its nodes"});
  }
}

}  // namespace gpuyard::fleet
