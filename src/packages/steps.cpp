#include "packages/steps.hpp"

#include <fmt/format.h>

#include "base/shell.hpp"
#include "base/text.hpp"

namespace gpuyard::packages {

namespace {

using Family = Distribution::Family;

/// The release's name in sources.json.
std::string release_key(const Distribution& distribution) {
  const std::string major = distribution.major_version();
  if (distribution.family == Family::ubuntu) return "ubuntu-" + distribution.version;
  if (distribution.family == Family::debian) return "debian-" + major;
  if (distribution.id == "amzn") return "amzn-" + major;
  if (distribution.family == Family::other) return "";
  return (distribution.family == Family::el ? "el-" : "suse-") + major;
}

std::string key_file(const Distribution& distribution, const std::string& name) {
  return distribution.uses_apt() ? fmt::format("/etc/apt/keyrings/{}.gpg", name)
                                 : "/etc/pki/rpm-gpg/RPM-GPG-KEY-" + name;
}

/// DKMS comes from EPEL, which relies on CRB. CRB is enabled only for these commands.
std::vector<std::string> el_headers(const Distribution& distribution) {
  const std::string major = distribution.major_version();
  if (distribution.id == "amzn") {
    return {
        R"-(install_packages "$(kernel_package)-devel-$kernel" "$(kernel_package)-modules-extra-$kernel" dkms)-"};
  }
  const std::string packages =
      fmt::format(R"(install_packages kernel-headers "kernel-devel-$kernel" {}dkms)",
                  major == "8" ? "" : R"("kernel-devel-matched-$kernel" )");
  if (distribution.id != "rhel") {
    return {major == "8" ? "extra_repository=powertools" : "extra_repository=crb",
            "install_packages epel-release", packages};
  }
  return {
      fmt::format(R"(extra_repository="codeready-builder-for-rhel-{}-$(uname -m)-rpms")", major),
      fmt::format("is_installed epel-release || add_packages "
                  "https://dl.fedoraproject.org/pub/epel/epel-release-latest-{}.noarch.rpm",
                  major),
      packages};
}

std::vector<std::string> suse_headers(const Distribution& distribution) {
  std::vector<std::string> commands;
  if (distribution.id.starts_with("sles")) {
    for (const char* module :
         {"sle-module-desktop-applications", "sle-module-development-tools", "PackageHub"}) {
      commands.push_back(
          fmt::format(R"-(add_suse_module "{}/{}/$(uname -m)")-", module, distribution.version));
    }
  }
  commands.emplace_back("install_packages kernel-default-devel dkms");
  return commands;
}

}  // namespace

Sources::Sources(std::string_view vendor_name, std::string_view json,
                 const Distribution& distribution, const SetupOptions& options)
    : vendor_(Json::parse(json, "sources.json")) {
  const Json& release = vendor_["releases"][release_key(distribution)];
  if (release.is_null()) {
    std::vector<std::string> known;
    for (const auto& [name, value] : vendor_["releases"].members()) known.push_back(name);
    throw InputError(
        fmt::format("there is no {} plan for {} {}, only for {} (el is Rocky, RHEL and Alma); "
                    "choose one with --distribution",
                    vendor_name, distribution.id, distribution.version, join(known, ", ")));
  }
  layers_ = {Json::object({{"driver_version", options.driver_version},
                           {"runtime_version", options.runtime_version},
                           {"repository", options.repository},
                           {"fingerprint", options.key_fingerprint}}),
             release, vendor_};
}

void Sources::prefer(std::string_view variant) {
  layers_.insert(layers_.begin() + 1, vendor_[variant]);
}

std::string Sources::operator[](std::string_view key) const {
  for (const Json& layer : layers_) {
    if (!layer[key].is_null()) return layer.get<std::string>(key);
  }
  return "";
}

std::string command(const std::vector<std::string>& words) {
  std::string line;
  for (const auto& word : words) line += (line.empty() ? "" : " ") + shell_quote(word);
  return line;
}

Step key_step(const Distribution& distribution, const std::string& key_name, const std::string& url,
              const std::string& fingerprint) {
  // Looking for the programs spares the conflict between EL's curl and curl-minimal.
  const char* gpg = distribution.uses_apt()             ? "gpg"
                    : distribution.family == Family::el ? "gnupg2"
                                                        : "gpg2";
  return {"key",
          "Trust the repository's key, if its fingerprint is " + fingerprint,
          {"has curl || install_packages ca-certificates curl",
           fmt::format("has gpg || install_packages {}", gpg),
           command({"trust_key", url, fingerprint, key_file(distribution, key_name)})}};
}

std::string repository_command(const Distribution& distribution, const Repository& repository,
                               const std::string& key_name) {
  const auto& [name, url, suite] = repository;
  const std::string key = key_file(distribution, key_name);
  if (distribution.uses_apt()) {
    return command({"write_file", fmt::format("/etc/apt/sources.list.d/{}.list", name),
                    fmt::format("deb [{}signed-by={}] {} {}", suite == "/" ? "" : "arch=amd64 ",
                                key, url, suite)});
  }
  const char* directory = distribution.family == Family::el ? "yum.repos.d" : "zypp/repos.d";
  return command({"write_file", fmt::format("/etc/{}/{}.repo", directory, name), '[' + name + ']',
                  "name=" + name, "baseurl=" + url, "enabled=1", "priority=50", "gpgcheck=1",
                  "gpgkey=file://" + key});
}

void require_headers_first(std::vector<Step>& steps, const Distribution& distribution) {
  // SUSE's package of headers does not name a kernel.
  if (distribution.family == Family::suse) return;
  const char* package = distribution.uses_apt()     ? "linux-headers-$kernel"
                        : distribution.id == "amzn" ? "$(kernel_package)-devel-$kernel"
                                                    : "kernel-devel-$kernel";
  auto& commands = steps.at(0).commands;
  commands.insert(commands.begin(), fmt::format(R"(require_headers "{}")", package));
}

Step headers_step(const Distribution& distribution) {
  Step step{"headers", "Install the kernel's headers and DKMS"};
  if (distribution.family == Family::el) {
    step.commands = el_headers(distribution);
  } else if (distribution.family == Family::suse) {
    step.commands = suse_headers(distribution);
  } else {
    step.commands = {R"(install_packages "linux-headers-$kernel" dkms)"};
  }
  return step;
}

}  // namespace gpuyard::packages
