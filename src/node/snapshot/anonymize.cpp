// Each file is edited by what it is, and one that is not known to be harmless is emptied. Replacing
// a host's name wherever it occurs would wreck the snapshot of a host called "gpu" or "node".

#include "node/snapshot/anonymize.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>
#include <span>

#include "base/json.hpp"
#include "base/text.hpp"
#include "host/groups.hpp"
#include "node/vendor.hpp"

namespace gpuyard::node {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

template <class Edit>
std::string edit_lines(std::string_view text, Edit edit) {
  std::string edited;
  for (const auto line : lines(text)) edited += edit(line) + '\n';
  return edited;
}

/// "(root@node7)" or "root@node7.example.org" is who built a module, and where.
std::string without_builder(std::string_view line) {
  const auto at = line.find('@');
  if (at == std::string_view::npos) return std::string(line);
  const auto start = line.find_last_of(" (", at) + 1;
  const auto end = std::min(line.find_first_of(" )", at), line.size());
  return fmt::format("{}builder{}", line.substr(0, start), line.substr(end));
}

/// These files describe hardware and drivers. The snapshot's parts have chosen each by its name.
bool is_harmless(const std::string& path) {
  const auto matches = [&](std::string_view pattern) {
    return ::fnmatch(std::string(pattern).c_str(), path.c_str(), 0) == 0;
  };
  return std::ranges::any_of(words("/sys/* /proc/cpuinfo /proc/sys/kernel/* /proc/driver/* "
                                   "/proc/device-tree/* /etc/nv_tegra_release */pci.ids"),
                             matches) &&
         std::ranges::none_of(
             words("*serial* *guid *uuid */address */node_desc */gids/* */domainname"), matches);
}

/// A site's image may add its own name, addresses and build numbers.
std::string standard_release_line(std::string_view line) {
  const auto keys = words("ID ID_LIKE VERSION_ID VERSION_CODENAME UBUNTU_CODENAME PLATFORM_ID");
  return std::string(std::ranges::count(keys, line.substr(0, line.find('='))) > 0 ? line : "");
}

/// The name that is shown to people is free text, so it is made again from the standard fields.
std::string standard_release(std::string_view text) {
  const std::string kept = edit_lines(text, standard_release_line);
  std::string name;
  for (const std::string_view key : {"ID=", "VERSION_ID="}) {
    for (const auto line : lines(kept)) {
      if (line.starts_with(key)) name += fmt::format(" {}", line.substr(key.size()));
    }
  }
  std::erase_if(name, [](char letter) { return letter == '"' || letter == '\''; });
  return fmt::format("{}PRETTY_NAME=\"{}\"\n", kept, trim(name));
}

/// A site names its own files in these directories, perhaps after itself or one of its people.
bool is_named_by_site(const std::filesystem::path& path) {
  const std::string directory = path.parent_path().filename();
  if (std::ranges::count(words("modprobe.d sources.list.d yum.repos.d repos.d"), directory) == 0) {
    return false;
  }
  std::string stem = path.stem();
  std::ranges::replace(stem, '-', ' ');
  return !std::ranges::all_of(words(stem), [](std::string_view word) {
    return word.size() <= 2 ||
           std::ranges::count(words("amdgpu amdgraphics blacklist cuda disable drivers gpu gpuyard "
                                    "graphics installer nouveau nvidia radeon rocm site"),
                              word) > 0;
  });
}

/// The vendors' modules have their own names as prefixes, as nvidia_uvm has.
bool is_gpu_module(std::string_view name) {
  return std::ranges::any_of(vendors(), [&](const GpuVendor* vendor) {
    const auto is_named = [&](const auto& other) { return other.name == name; };
    return name.starts_with(vendor->traits().kernel_module) ||
           std::ranges::any_of(vendor->traits().other_drivers, is_named);
  });
}

/// Numbers, PCI addresses and UUIDs are made of these. The UUIDs are replaced afterwards.
std::string plain_option(std::string_view option) {
  const auto sign = option.find('=');
  if (sign == std::string_view::npos) return "";
  const bool plain = option.find_first_not_of("0123456789abcdefABCDEFxGPUYN,:-\"", sign + 1) ==
                     std::string_view::npos;
  return fmt::format(" {}{}", option.substr(0, sign + 1),
                     plain ? option.substr(sign + 1) : "removed");
}

/// Keeps only what modprobe is told about the GPUs' modules, and no comment or command of the site.
std::string gpu_module_line(std::string_view line) {
  const auto parts = words(line.substr(0, line.find('#')));
  if (parts.size() < 2 || !is_gpu_module(parts[1])) return "";
  std::string kept = fmt::format("{} {}", parts[0], parts[1]);
  if (parts[0] == "options") {
    for (const auto option : std::span(parts).subspan(2)) kept += plain_option(option);
    return kept;
  }
  if (parts[0] == "blacklist") return kept;
  if (parts.size() != 3 || (parts[0] != "install" && parts[0] != "alias")) return "";
  const std::string_view command = host::name_of(parts[2]);
  if (command != "false" && command != "true" && command != "off") return "";
  return kept + (parts[2].starts_with('/') ? " /bin/" : " ") + std::string(command);
}

/// The options of the GPUs' modules lose their text here, as they do in modprobe.d.
std::string plain_command_line(std::string_view line) {
  std::string kept;
  for (const auto word : words(line))
    kept += is_gpu_module(word.substr(0, word.find('.'))) ? plain_option(word)
                                                          : ' ' + std::string(word);
  return std::string(trim(kept)) + '\n';
}

class Anonymizer {
 public:
  std::string edit(const std::string& path, const std::string& bytes) {
    const std::string_view name = host::name_of(path);
    if (name == "hostname") return "node-" + digits_for("host").substr(0, 6) + '\n';
    if (name == "serial_number") return serial(trim(bytes)) + '\n';
    if (name == "unique_id") return id(parse_integer<std::uint64_t>(trim(bytes), 16), 16) + '\n';
    if (name == "boot_id") return uuid(trim(bytes)) + '\n';
    if (name == "properties")
      return edit_lines(bytes, [this](auto line) { return property(line); });
    if (name == "information" || path == "/dev/kmsg") return uuids(bytes);
    if (path == "/proc/cmdline") return uuids(plain_command_line(bytes));
    if (path.starts_with("/proc/driver/") && name == "version")
      return edit_lines(bytes, without_builder);
    if (path == "/etc/group") return groups(bytes);
    if (path.starts_with("/gpuyard/")) return saved("", Json::parse(bytes, path)).pretty();
    if (contains(path, "/modprobe.d/")) return uuids(edit_lines(bytes, gpu_module_line));
    if (name == "os-release") return standard_release(bytes);
    // The vendors have kept only the lines that name their own repositories.
    if (path.starts_with("/etc/apt/") || path.ends_with(".repo"))
      return edit_lines(bytes, [](auto line) {
        return std::string(line.starts_with('[') ? "[repository]" : line.substr(0, line.find('#')));
      });
    return is_harmless(path) ? bytes : "";
  }

  /// Equal names stay equal, because a file in /etc hides the one of that name in /usr.
  std::string renamed(std::filesystem::path path) {
    const std::string stem = "site-" + digits_for(path.filename().native()).substr(0, 6);
    return path.replace_filename(stem + path.extension().native());
  }

 private:
  /// 32 random hex digits, the same for the same secret.
  const std::string& digits_for(std::string_view secret) {
    std::string& digits = pseudonyms_[std::string(secret)];
    while (digits.size() < 32) digits += hex_digits[1 + random_() % 15];
    return digits;
  }

  std::string serial(std::string_view original) {
    return original.empty() ? "" : "S" + digits_for(original).substr(0, 11);
  }

  /// Zero means that there is no id, and stays.
  std::string id(std::optional<std::uint64_t> original, int base) {
    if (!original || *original == 0) return "0";
    const std::string digits = digits_for(fmt::format("{:016x}", *original)).substr(0, 16);
    return base == 16 ? digits : std::to_string(std::stoull(digits, nullptr, 16));
  }

  std::string property(std::string_view line) {
    const auto pair = words(line);
    if (pair.size() < 2 || (pair[0] != "unique_id" && pair[0] != "hive_id"))
      return std::string(line);
    return fmt::format("{} {}", pair[0], id(parse_integer<std::uint64_t>(pair[1]), 10));
  }

  /// Keeps the dashes.
  std::string uuid(std::string_view original) {
    const std::string& digits = digits_for(to_lower(original));
    std::string replaced(original);
    for (std::size_t place = 0; place < replaced.size(); ++place) {
      if (replaced[place] != '-') replaced[place] = digits[place % digits.size()];
    }
    return replaced;
  }

  std::string uuids(std::string text) {
    for (const std::string_view prefix : {"GPU-", "MIG-"}) {
      for (auto start = text.find(prefix); start != std::string::npos;
           start = text.find(prefix, start)) {
        start += prefix.size();
        const auto length = text.find_first_not_of("0123456789abcdefABCDEF-", start) - start;
        const std::string original = text.substr(start, length);
        text.replace(start, original.size(), uuid(original));
      }
    }
    return text;
  }

  std::string groups(std::string_view text) {
    auto all = host::parse_groups(text);
    for (host::Group& group : all) {
      if (std::ranges::count(words("root video render"), group.name) == 0)
        group.name = "group-" + digits_for(group.name).substr(0, 6);
      for (auto& member : group.members) member = "user-" + digits_for(member).substr(0, 6);
    }
    return host::group_file(all);
  }

  /// A value in one of the documents that a snapshot saves, under `key`.
  Json saved(std::string_view key, const Json& value) {
    const char kind = value.dump().front();
    if (kind == '[')
      return Json::array(value.items(), [&](const Json& item) { return saved(key, item); });
    if (kind == '{') {
      Json::Object members = value.members();
      for (auto& [name, member] : members) member = saved(name, member);
      return members;
    }
    if (kind != '"') return value;
    const auto text = value.as<std::string>();
    if (key == "serial") return serial(text);
    // A library may lie in someone's home.
    if (key.starts_with("lib")) return host::name_of(text);
    return uuids(text);
  }

  std::random_device random_;
  std::map<std::string, std::string> pseudonyms_;
};

}  // namespace

void anonymize(host::MemoryTree& files) {
  Anonymizer anonymizer;
  std::vector<std::string> named_by_site;
  for (auto& [path, entry] : files.entries()) {
    if (is_named_by_site(path)) named_by_site.push_back(path);
    if (entry.status.type != FileStatus::Type::file || entry.bytes.empty()) continue;
    entry.bytes = anonymizer.edit(path, entry.bytes);
  }
  for (const std::string& path : named_by_site) {
    auto file = files.entries().extract(path);
    file.key() = anonymizer.renamed(path);
    files.entries().insert(std::move(file));
  }
}

}  // namespace gpuyard::node
