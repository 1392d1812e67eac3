#include "gpuyard/root.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "host/manifest.hpp"
#include "host/open_root.hpp"
#include "host/parse.hpp"
#include "host/tree/archive.hpp"
#include "host/tree/directory_tree.hpp"

namespace gpuyard {
namespace {

using host::DirectoryTree;

Root open_directory(const std::filesystem::path& location) {
  std::error_code ignored;
  if (equivalent(location, "/", ignored)) return Root::live();
  UniqueFd directory(::open(location.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) throw InputError(errno_text(errno));
  auto tree =
      std::make_shared<DirectoryTree>(std::move(directory), DirectoryTree::Confinement::kernel);
  return {host::with_manifest(std::move(tree)), Root::Kind::folder, location};
}

Root open_archive(const std::filesystem::path& location, Deadline deadline) {
  const UniqueFd file(::open(location.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw InputError(errno_text(errno));
  std::error_code ignored;
  if (file_size(location, ignored) > Root::max_archive_bytes) {
    throw InputError("the archive is larger than the limit of " +
                     format_bytes(Root::max_archive_bytes));
  }
  const auto bytes = read_all(file.get(), "the archive", Root::max_archive_bytes);
  if (!bytes) throw InputError(bytes.absence().detail);
  return {host::with_manifest(host::read_archive(*bytes, deadline)), Root::Kind::archive, location};
}

Root open_location(const std::filesystem::path& location, Deadline deadline) try {
  std::error_code error;
  const auto found = std::filesystem::status(location, error);
  if (error) throw InputError(error.message());
  if (is_directory(found)) return open_directory(location);
  if (is_regular_file(found)) return open_archive(location, deadline);
  throw InputError("it is neither a directory nor an archive");
} catch (const InputError& error) {
  throw InputError(fmt::format("cannot replay '{}': {}", location.native(), error.what()));
}

bool holds_a_host(const Root& root, const std::string& directory) {
  return std::ranges::any_of(
      std::array{"/sys/bus", "/sys/class", "/sys/devices", "/sys/module", "/proc/driver",
                 "/proc/sys", "/etc/os-release", "/dev/kmsg", "/gpuyard/snapshot.json"},
      [&](const char* path) { return root.exists(directory + path); });
}

/// A wrong directory would otherwise pass for a node without GPUs.
void require_a_host(const Root& root) {
  if (root.is_live() || holds_a_host(root, "")) return;
  std::string hint;
  for (const std::string& name : host::names_in(root, "/")) {
    if (hint.empty() && holds_a_host(root, '/' + name))
      hint = fmt::format("; '{}' inside it is one", name);
  }
  throw InputError(
      fmt::format("cannot replay '{}': it is not a host's file system or a snapshot, "
                  "since it has no sys/, proc/ or etc/os-release{}",
                  root.location().native(), hint));
}

}  // namespace

Root::Root(std::shared_ptr<const host::Tree> tree, Kind kind, std::filesystem::path location)
    : tree_(std::move(tree)), kind_(kind), location_(std::move(location)) {}

Root Root::live() {
  return {std::make_shared<DirectoryTree>(UniqueFd(), DirectoryTree::Confinement::none), Kind::live,
          "/"};
}

Root Root::open(const std::filesystem::path& location) {
  return open_location(location, Deadline::never());
}

Root Root::open_or_live(const std::optional<std::string>& location) {
  return host::open_root(location, Deadline::never());
}

Root host::open_root(const std::optional<std::string>& location, Deadline deadline) {
  Root root = location ? open_location(*location, deadline) : Root::live();
  require_a_host(root);
  return root;
}

Reading<std::string> Root::read(std::string_view path) const {
  return tree_->read(path);
}

Reading<std::string> Root::text(std::string_view path) const {
  return read(path).map([](std::string bytes) {
    std::erase(bytes, '\0');
    return std::string(trim(bytes));
  });
}

Reading<std::uint64_t> Root::number(std::string_view path, int base) const {
  const auto bytes = read(path);
  if (!bytes) return bytes.absence();
  if (const auto value = parse_integer<std::uint64_t>(trim(*bytes), base)) return *value;
  return host::malformed(path, *bytes, "a number");
}

Reading<std::vector<std::string>> Root::list(std::string_view path) const {
  auto names = tree_->list(path);
  if (names) std::ranges::sort(*names, host::natural_less);
  return names;
}

Reading<std::string> Root::link(std::string_view path) const {
  return tree_->link(path);
}

Reading<std::string> Root::resolve(std::string_view path) const {
  if (const auto found = status(path); !found) return found.absence();
  return host::follow_links(path, *tree_);
}

Reading<FileStatus> Root::status(std::string_view path) const {
  return tree_->status(path);
}

Reading<std::shared_ptr<const OpenFile>> Root::open_file(std::string_view path) const {
  return tree_->open(path);
}

std::error_code Root::write(std::string_view path, std::string_view bytes) const {
  return tree_->write(path, bytes);
}

}  // namespace gpuyard
