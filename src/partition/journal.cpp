#include "partition/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "base/json.hpp"

namespace gpuyard::partition {
namespace {

constexpr std::size_t max_journal_bytes = std::size_t{1} << 20U;

Json modes_json(const Modes& modes) {
  return Json::array(modes, [](const auto& entry) {
    return Json::object({{"pci", to_string(entry.first)},
                         {"compute", entry.second.compute},
                         {"memory", entry.second.memory}});
  });
}

Modes modes_from(const Json& list) {
  Modes modes;
  for (const Json& gpu : list.items()) {
    const auto address = PciAddress::parse(gpu.get<std::string>("pci"));
    if (!address) throw InputError("a GPU's address is not valid");
    modes[*address] = {gpu.get<std::string>("compute"), gpu.get<std::string>("memory")};
  }
  return modes;
}

}  // namespace

Journal::Journal(const std::filesystem::path& directory) : file_(directory / "partitions.json") {
  std::error_code ignored;  // The next step names the failure.
  create_directories(directory, ignored);
  const auto lock = directory / "partitions.lock";
  lock_.reset(::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock_) throw_errno(fmt::format("cannot journal the change in {}", directory.native()));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Error("another process is changing the partition modes");
  }
}

std::optional<Journal::Entry> Journal::read() const try {
  const auto text = read_file(file_, max_journal_bytes);
  if (text.is(Absence::Cause::missing)) return std::nullopt;
  const Json document = Json::parse(*text, "the journal");
  require_known_schema(document, "the journal");
  return Entry{modes_from(document["before"]), modes_from(document["wanted"]),
               document.get<std::string>("state"),
               document.get<std::optional<std::string>>("boot_id").value_or("")};
} catch (const Error& error) {
  throw InputError(
      fmt::format("{} cannot be read: {}; remove it to go on without the earlier modes",
                  file_.native(), error.what()));
}

void Journal::write(const Entry& entry) const {
  const Json document = Json::document({{"state", entry.state},
                                        {"boot_id", entry.boot_id},
                                        {"before", modes_json(entry.before)},
                                        {"wanted", modes_json(entry.wanted)}});
  replace_file(file_, document.pretty(), 0644);
}

}  // namespace gpuyard::partition
