#include "setup/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "node/vendor.hpp"

namespace gpuyard::setup {
namespace {

/// These values also go into apt's, dnf's and udev's files, which have no quoting.
void require_plain(std::string_view what, const std::optional<std::string>& value,
                   std::string_view marks) {
  const auto plain = [&](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           marks.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!value || (!value->empty() && value->size() < 1024 && !value->starts_with('-') &&
                 std::ranges::all_of(*value, plain)))
    return;
  throw InputError(fmt::format("'{}' is not valid as {}: it may hold only letters, digits and {}",
                               printable(*value), what, marks));
}

void require_url(std::string_view what, std::optional<std::string>& url) {
  require_plain(what, url, ":/._-~%+@=?&");
  if (!url) return;
  if (!url->starts_with("https://") && !url->starts_with("http://") &&
      !url->starts_with("file:///")) {
    throw InputError(fmt::format("{} must start with https://, http:// or file:///", what));
  }
  if (url->ends_with('/')) url->pop_back();
}

SetupOptions checked(SetupOptions options) {
  require_plain("a driver version", options.driver_version, "._-");
  require_plain("a runtime version", options.runtime_version, "._-");
  require_plain("a kernel release", options.kernel, "._+-");
  require_plain("a group", options.group, "._-");
  for (const auto& user : options.users) require_plain("a user", user, "._@-");
  require_url("the repository's URL", options.repository);
  require_url("the key's URL", options.key_url);
  if (auto& fingerprint = options.key_fingerprint) {
    std::erase(*fingerprint, ' ');
    fingerprint = to_upper(*fingerprint);
    if (fingerprint->size() != 40 ||
        fingerprint->find_first_not_of("0123456789ABCDEF") != std::string::npos) {
      throw InputError("a key's fingerprint is 40 hex digits");
    }
  }
  return options;
}

std::vector<Vendor> vendors_of(const Inventory& inventory, const SetupOptions& options) {
  std::vector<Vendor> vendors;
  std::vector<std::string> flags;
  bool any_in_kernel = false;
  for (const node::GpuVendor* vendor : node::vendors()) {
    const node::VendorTraits& traits = vendor->traits();
    flags.push_back(fmt::format("--vendor {}", traits.name));
    const bool wanted = options.vendors.empty()
                            ? std::ranges::count(inventory.gpus, traits.id, &Gpu::vendor) > 0
                            : std::ranges::count(options.vendors, traits.name) > 0;
    if (!wanted) continue;
    vendors.push_back(traits.id);
    any_in_kernel = any_in_kernel || traits.module_is_in_kernel;
  }
  if (vendors.empty()) {
    throw Unavailable(fmt::format("no {} GPU was found; to plan for an image, pass {}",
                                  node::vendor_names(), join(flags, " or ")));
  }
  if (vendors.size() > 1 && (options.driver_version || options.runtime_version ||
                             options.repository || options.key_url || options.key_fingerprint)) {
    throw InputError(
        "versions, URLs and keys apply to one vendor; choose the vendor with --vendor");
  }
  if (!any_in_kernel && (options.inbox_driver || options.blacklist)) {
    throw InputError(fmt::format(
        "--driver inbox and --blacklist are for a driver that the kernel includes, unlike {}'s",
        node::traits_of(vendors.front()).display_name));
  }
  return vendors;
}

}  // namespace

SetupPlan make_plan(const Root& root, const Inventory& inventory, const SetupOptions& options) {
  const SetupOptions settled = checked(options);
  SetupPlan plan{settled.distribution ? packages::Distribution::parse(*settled.distribution)
                                      : packages::Distribution::of(root),
                 vendors_of(inventory, settled), settled.kernel};
  if (plan.distribution.id.empty() || plan.distribution.version.empty()) {
    throw InputError(
        "os-release does not name the distribution and its version; pass one, such as "
        "--distribution rocky-9.6");
  }
  require_plain("a distribution", plan.distribution.id, "._-");
  require_plain("a distribution's version", plan.distribution.version, ".");

  for (const Vendor vendor : plan.vendors) {
    const auto steps =
        node::vendor_of(vendor).setup_steps(root, inventory, plan.distribution, settled);
    plan.steps.insert(plan.steps.end(), steps.begin(), steps.end());
  }
  plan.steps.push_back(
      {"reboot", "Say whether a reboot is due; gpuyard never reboots by itself", {"finish"}});
  return plan;
}

}  // namespace gpuyard::setup
