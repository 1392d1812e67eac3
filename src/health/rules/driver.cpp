// Whether each GPU has its driver, and if not, why.

#include <fmt/format.h>

#include "base/shell.hpp"
#include "base/text.hpp"
#include "health/module_state.hpp"

namespace gpuyard::health {
namespace {

constexpr const char* secure_boot_variable =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

class DriverCheck {
 public:
  DriverCheck(CheckContext& context, const node::VendorTraits& vendor)
      : context_(context),
        vendor_(vendor),
        module_(vendor.kernel_module),
        kernel_(context.inventory.host.kernel.value_or("")) {}

  void run() {
    std::vector<const Gpu*> unbound;
    bool any = false;
    for (const Gpu& gpu : context_.inventory.gpus) {
      if (gpu.vendor != vendor_.id) continue;
      any = true;
      // A host leaves its virtual functions for guests to bind.
      if (gpu.driverless && !gpu.virtual_function) unbound.push_back(&gpu);
      if (context_.has(gpu.driver, Fault::gpu_unbound, &gpu) && *gpu.driver != module_)
        other_driver(gpu);
      if (gpu.driver.is(Absence::Cause::missing) && !gpu.driverless) {
        context_.leave_unknown(Fault::gpu_unbound,
                               {Absence::Cause::missing, "the capture does not name its driver"},
                               &gpu);
      }
    }
    if (!any) return;
    loaded_ =
        !context_.driven_gpus(vendor_.id).empty() || context_.root.exists("/sys/module/" + module_);
    dkms_ = read_dkms_state(context_, module_, kernel_);
    if (!loaded_ && !unbound.empty()) {
      blacklist();
      secure_boot();
    }
    dkms(!unbound.empty());
    for (const Gpu* gpu : unbound) no_driver(*gpu);
  }

 private:
  void other_driver(const Gpu& gpu) {
    node::Symptom symptom{
        .fault = Fault::passthrough_driver,
        .gpu = gpu.pci,
        .evidence = fmt::format("it is bound to {}, not {}", *gpu.driver, module_),
        .consequence = fmt::format("{} cannot use it.", vendor_.platform),
        .fix =
            "None if it is meant for a virtual machine. Otherwise: sudo driverctl "
            "unset-override " +
            to_string(gpu.pci)};
    const std::string& driver = *gpu.driver;
    if (!contains(driver, "vfio") && !contains(driver, "pciback") && driver != "pci-stub" &&
        driver != "gim") {
      symptom.fault = Fault::conflicting_driver;
      symptom.fix = fmt::format("Blacklist {} in /etc/modprobe.d, run {}, and reboot.", driver,
                                packages::initramfs_command(context_.distribution));
    }
    for (const auto& other : vendor_.other_drivers) {
      if (other.name != *gpu.driver) continue;
      symptom.fault = other.fault;
      symptom.fix = other.fix;
    }
    context_.report(std::move(symptom));
  }

  /// Sites blacklist the driver at boot on purpose and load it later, so this is asked only when
  /// nothing has loaded it.
  void blacklist() {
    for (const auto& [file, line, text] : find_blacklistings(context_, vendor_)) {
      causes_.emplace_back("it is blacklisted in " + file);
      context_.report(
          {.fault = Fault::driver_blacklisted,
           .file = file,
           .line = line,
           .evidence = fmt::format("{} has '{}', and nothing has loaded {}", file, text, module_),
           .fix = line ? fmt::format("Remove the line, then: {} && sudo modprobe {}. If it is "
                                     "there on purpose, load {} from a service after boot.",
                                     packages::initramfs_command(context_.distribution), module_,
                                     module_)
                       : fmt::format("{}, then reboot.", parameter_removal(text))});
    }
  }

  [[nodiscard]] std::string parameter_removal(const std::string& parameter) const {
    const packages::Distribution& distribution = context_.distribution;
    if (distribution.family == packages::Distribution::Family::el) {
      return "sudo grubby --update-kernel=ALL --remove-args=" + shell_quote(parameter);
    }
    return fmt::format("Take {} out of /etc/default/grub, run {}", parameter,
                       distribution.uses_apt() ? "sudo update-grub"
                                               : "sudo grub2-mkconfig -o /boot/grub2/grub.cfg");
  }

  void secure_boot() {
    // Four bytes of attributes, and then the value.
    const auto variable = context_.root.read(secure_boot_variable);
    if (!context_.has(variable, Fault::secure_boot_blocks) || variable->size() < 5 ||
        (*variable)[4] != 1)
      return;
    const bool out_of_tree = !dkms_.registered.empty() || !vendor_.module_is_in_kernel;
    const bool ubuntu = context_.distribution.family == packages::Distribution::Family::ubuntu;
    causes_.emplace_back("Secure Boot is on");
    context_.report(
        {.fault = out_of_tree ? Fault::secure_boot_blocks : Fault::secure_boot_may_block,
         .evidence = fmt::format("Secure Boot is on, and {} is not loaded", module_),
         .fix =
             fmt::format("sudo mokutil --import {}, reboot, and confirm the key at the console. Or "
                         "turn Secure Boot off.",
                         ubuntu ? "/var/lib/shim-signed/mok/MOK.der" : "/var/lib/dkms/mok.pub")});
  }

  void dkms(bool any_unbound) {
    if (dkms_.registered.empty() || dkms_.built_for_kernel) return;
    if (kernel_.empty())
      return context_.leave_unknown(Fault::dkms_module_missing,
                                    context_.inventory.host.kernel.absence());
    causes_.emplace_back("DKMS has no module for this kernel");
    std::string evidence = fmt::format("DKMS has {}, but no module for the running kernel {}",
                                       some_of(dkms_.registered), kernel_);
    if (!dkms_.other_kernels.empty())
      evidence += "; it has one for " + some_of(dkms_.other_kernels);
    if (!dkms_.build_log.empty()) evidence += "; a build left " + dkms_.build_log;
    const bool works = loaded_ && !any_unbound;
    context_.report(
        {.fault = works ? Fault::dkms_module_unused : Fault::dkms_module_missing,
         .evidence = evidence,
         .fix = fmt::format("{} && sudo dkms autoinstall. If the build fails, the kernel is newer "
                            "than the driver: boot an older one, or run sudo gpuyard setup --apply "
                            "with a newer --driver-version.",
                            packages::header_install_command(context_.distribution))});
  }

  void no_driver(const Gpu& gpu) {
    std::string evidence = fmt::format("no driver is bound to it; {} is {}", module_,
                                       loaded_ ? "loaded" : "not loaded");
    std::string fix = "Fix the other findings, then: sudo modprobe " + module_;
    if (!causes_.empty()) {
      evidence += "; " + join(causes_, "; ");
    } else if (loaded_) {
      fix = fmt::format(
          "See why the driver refused it: sudo dmesg | grep {}. A GPU newer than the driver needs: "
          "sudo gpuyard setup --apply",
          to_string(gpu.pci));
    } else if (dkms_.registered.empty()) {
      evidence += "; it is not blacklisted, and DKMS does not have it";
      fix = "sudo gpuyard setup --apply";
    } else {
      evidence += "; it is not blacklisted, and DKMS has built " + some_of(dkms_.registered);
      fix = fmt::format("sudo modprobe {}; if that fails: sudo dkms install --force {}", module_,
                        shell_quote(dkms_.registered.back()));
    }
    context_.report(
        {.fault = Fault::gpu_unbound, .gpu = gpu.pci, .evidence = evidence, .fix = fix});
  }

  CheckContext& context_;
  const node::VendorTraits& vendor_;
  std::string module_;
  std::string kernel_;
  bool loaded_ = false;
  DkmsState dkms_;
  std::vector<std::string> causes_;
};

}  // namespace

namespace rules {

void driver(CheckContext& context) {
  for (const auto* vendor : node::vendors()) DriverCheck(context, vendor->traits()).run();
}

}  // namespace rules
}  // namespace gpuyard::health
