#include "kube/operator/driver/system.hpp"

#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::kube_operator {

extern const std::string_view collect_recipe;
extern const std::string_view deb_recipe;
extern const std::string_view el_recipe;
extern const std::string_view from_rpm_recipe;
extern const std::string_view from_source_image_recipe;
extern const std::string_view suse_prebuilt_recipe;
extern const std::string_view suse_recipe;
extern const std::string_view toolkit_recipe;

namespace {

using Family = System::Family;

/// Returns the first `count` whole numbers in the text, joined by dots.
std::string numbers(std::string_view text, int count) {
  constexpr std::string_view digits = "0123456789";
  std::vector<std::string> found;
  for (std::size_t start = 0;
       count-- > 0 && (start = text.find_first_of(digits, start)) != std::string_view::npos;) {
    const std::size_t end = text.find_first_not_of(digits, start);
    found.emplace_back(text.substr(start, end - start));
    start = end;
  }
  return join(found, ".");
}

}  // namespace

std::string enterprise_release(const std::string& kernel) {
  const std::size_t start = kernel.find(".el");
  if (start == std::string::npos) return "";
  const auto tag = split(std::string_view(kernel).substr(start + 1), '.').front();
  return contains(tag, "_") ? numbers(tag, 2) : "";
}

std::string system_name(const std::string& os_image, const std::string& kernel) {
  const std::string text = to_lower(os_image);
  // CoreOS's own version, such as 416.94, spells that of RHEL in several ways.
  if (text.starts_with("red hat enterprise linux coreos")) {
    return "coreos-" + enterprise_release(kernel);
  }
  if (text.starts_with("debian")) return "debian-" + numbers(text, 1);
  for (const auto& [start, name] : {std::pair{"ubuntu", "ubuntu-"},
                                    {"red hat enterprise linux", "rhel-"},
                                    {"rocky", "rocky-"},
                                    {"almalinux", "almalinux-"},
                                    {"suse linux enterprise server", "sles-"}}) {
    if (text.starts_with(start)) return name + numbers(text, 2);
  }
  return "";
}

std::string tag_prefix(const System& system, const std::string& os_image) {
  const std::string own_version = numbers(os_image, 2);
  const bool coreos = system.family == Family::coreos && contains(to_lower(os_image), "coreos");
  return coreos && contains(own_version, ".") ? "coreos-" + own_version : system.name;
}

std::optional<System> system_named(const std::string& name) {
  static const std::map<std::string, std::string> suites{{"ubuntu-22.04", "jammy"},
                                                         {"ubuntu-24.04", "noble"},
                                                         {"ubuntu-26.04", "resolute"},
                                                         {"debian-12", "jammy"},
                                                         {"debian-13", "noble"}};
  const std::string id = name.substr(0, name.find('-'));
  const std::string release = numbers(name, 2);
  const std::string major = numbers(name, 1);
  if (name != id + '-' + release) return std::nullopt;
  if (suites.contains(name)) {
    return System{name, Family::deb, "docker.io", id + ':' + release, suites.at(name)};
  }
  if (release == major) return std::nullopt;  // the others are built for each minor release
  if (name == "sles-15.7" || name == "sles-16.0") {
    return System{name, Family::suse_prebuilt, "registry.suse.com", names::suse_driver_repository,
                  release};
  }
  if (id == "sles" && major == "15") {
    return System{name, Family::suse, "registry.suse.com", "suse/sle15:" + release, release};
  }
  if (major != "9" && major != "10") return std::nullopt;
  constexpr const char* red_hat = "registry.access.redhat.com";
  if (id == "coreos") {
    return System{name, Family::coreos, red_hat, "ubi9/ubi-minimal", release};
  }
  if (id == "rhel") {
    return System{name, Family::el, red_hat, fmt::format("ubi{}/ubi:{}", major, release), release};
  }
  if (id != "rocky" && id != "almalinux") return std::nullopt;
  const char* repository = id == "rocky" ? "rockylinux/rockylinux:" : "almalinux:";
  return System{name, Family::el, "docker.io", repository + release, release};
}

std::string dockerfile(Family family, bool from_source_image) {
  const auto text = [](std::string_view start, std::string_view middle = "") {
    return fmt::format("{}{}{}", start, middle, collect_recipe);
  };
  if (family == Family::deb) return text(deb_recipe);
  if (family == Family::suse_prebuilt) return std::string(suse_prebuilt_recipe);
  if (family == Family::suse) return text(suse_recipe);
  if (family == Family::el) return text(el_recipe, from_rpm_recipe);
  return from_source_image ? text(from_source_image_recipe) : text(toolkit_recipe, from_rpm_recipe);
}

}  // namespace gpuyard::kube_operator
