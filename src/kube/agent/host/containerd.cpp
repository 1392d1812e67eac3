#include "kube/agent/host/containerd.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "host/parse.hpp"

namespace gpuyard::kube {
namespace {

constexpr const char* default_config = "/etc/containerd/config.toml";
constexpr int max_import_depth = 4;

/// Returns the configuration of each containerd that runs. Docker may run one beside kubelet's.
std::vector<std::string> configs_in_use(const Root& root) {
  std::vector<std::string> configs;
  for (const std::string& pid : host::names_in(root, "/proc")) {
    if (!parse_integer<int>(pid) ||
        root.text("/proc/" + pid + "/comm") != std::string("containerd")) {
      continue;
    }
    std::string command = root.read("/proc/" + pid + "/cmdline").value_or("");
    std::ranges::replace(command, '=', ' ');
    const auto arguments = words(command);
    const auto flag = std::ranges::find_if(
        arguments, [](std::string_view word) { return word == "-c" || word.ends_with("-config"); });
    configs.emplace_back(arguments.end() - flag > 1 ? *std::next(flag) : default_config);
  }
  return configs;
}

/// Returns the file without its comments, its white space and the kind of its quotes.
std::string settings_of(const std::string& text) {
  std::string settings;
  for (const auto line : lines(text)) settings += line.substr(0, line.find('#'));
  std::erase_if(settings, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::ranges::replace(settings, '\'', '"');
  return settings;
}

/// A file that cannot be read may enable CDI, but one that is missing does not.
bool may_enable_cdi(const Root& root, const std::filesystem::path& path, int depth) {
  const auto text = root.read(path.native());
  if (!text || depth > max_import_depth) return !text.is(Absence::Cause::missing);
  const std::string settings = settings_of(*text);
  if (contains(settings, "enable_cdi=true")) return true;
  const auto start = settings.find("imports=[");
  if (start == std::string::npos) return false;
  const std::string list = settings.substr(start, settings.find(']', start) - start);
  const auto pieces = split(list, '"');
  for (std::size_t quoted = 1; quoted < pieces.size(); quoted += 2) {
    const auto pattern = path.parent_path() / pieces[quoted];
    for (const std::string& name : host::names_in(root, pattern.parent_path().native())) {
      if (::fnmatch(pattern.filename().c_str(), name.c_str(), 0) == 0 &&
          may_enable_cdi(root, pattern.parent_path() / name, depth + 1)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::optional<std::string> containerd_config_without_cdi(const Root& root) {
  std::vector<std::string> configs = configs_in_use(root);
  if (configs.empty() && root.exists(default_config)) configs.emplace_back(default_config);
  const auto enables = [&](const std::string& path) { return may_enable_cdi(root, path, 0); };
  if (configs.empty() || std::ranges::any_of(configs, enables)) return std::nullopt;
  return configs.front();
}

}  // namespace gpuyard::kube
