#pragma once

#include <memory>

#include "base/json.hpp"
#include "base/visibility.hpp"
#include "gpuyard/inventory.hpp"
#include "node/fault.hpp"
#include "node/log_events.hpp"

namespace gpuyard::packages {
struct Distribution;
struct SetupOptions;
struct Step;
}  // namespace gpuyard::packages

namespace gpuyard::node {

class Capture;
struct CheckContext;
class ClockControl;
struct ErrorCounters;
struct GpuSettings;
class KubernetesConventions;
struct LinkCounters;
enum class LockMethod;
class PartitionControl;
class SensorReader;

/// These are the constant facts about a vendor's driver and runtime.
struct VendorTraits {
  /// An other driver is a kernel module that binds the vendor's GPUs and cannot compute.
  struct OtherDriver {
    std::string_view name;
    Fault fault;
    std::string_view fix;
    bool has_sensors = false;
  };

  /// A library is named without ".so", and has the major versions to look for, newest first.
  struct Library {
    std::string_view name;
    std::vector<int> versions;
  };

  /// These sentences tell an administrator how to repair the device files.
  struct DeviceFileAdvice {
    std::string_view create;
    std::string_view pass_to_container;
    std::string_view open_to_all;
  };

  Vendor id;                      ///< Its value is the PCI vendor id.
  std::string_view name;          ///< JSON, flags and resource names use this lower-case name.
  std::string_view display_name;  ///< Messages use this name.

  std::string_view kernel_module;
  bool module_is_in_kernel = false;                   ///< Linux itself ships a build of the module.
  std::vector<std::string_view> blocking_parameters;  ///< These kernel parameters disable it.
  std::vector<OtherDriver> other_drivers;
  std::vector<std::uint16_t> ignored_device_ids;  ///< These display controllers are not GPUs.

  std::string_view platform;     ///< This is the name of the software stack, such as "ROCm".
  std::string_view compute_api;  ///< This is the name of the Api that runs kernels, such as "hip".
  std::vector<Library> libraries;  ///< Every compute program needs the first.
  /// Sensors and counters come from a library, which is costly to load and reads only this machine.
  bool reads_through_library = false;

  std::vector<VisibilityVariables::Stage> visibility;  ///< The runtime applies these in order.
  bool numbers_partitions = false;  ///< Each partition has an index, rather than only a UUID.

  std::string_view shared_device_file;  ///< Every process opens this file, whichever GPU it uses.
  Fault shared_device_fault = Fault::device_file_missing;  ///< The lack of that file is this fault.
  /// Every process opens these files too. The runtime makes them where they are missing.
  std::vector<std::string_view> on_demand_device_files;
  DeviceFileAdvice device_file_advice;
  std::string_view cdi_command;  ///< This writes the vendor's own CDI spec. If empty, gpuyard does.

  std::string_view slurm_flag = "opencl_env";  ///< This goes into Flags= in gres.conf.
  std::vector<LockMethod>
      lock_methods;  ///< A journal entry with another method is not for this vendor.
  bool lock_hides_clock_range = false;  ///< Under a lock the driver shows only the lock's range.

  std::vector<Fault> own_faults;  ///< No other vendor's GPUs have these, unless it lists them too.
};

/// This interface holds everything that differs between GPU vendors. Each directory of vendors/
/// implements it once, and no other code depends on which vendor a GPU has. A vendor only reads and
/// observes: health/ judges. What a vendor does not override is reported as not offered.
class GpuVendor {
 public:
  explicit GpuVendor(VendorTraits traits) : traits_(std::move(traits)) {}
  GpuVendor(const GpuVendor&) = delete;
  GpuVendor& operator=(const GpuVendor&) = delete;
  virtual ~GpuVendor() = default;

  [[nodiscard]] const VendorTraits& traits() const { return traits_; }

  // Discovery.

  /// Adds what the driver knows to an inventory that already holds the GPUs of the PCI bus. This
  /// function notes a failure in the inventory instead of throwing, and wakes no GPU.
  virtual void discover(const Root& root, Inventory& inventory) const = 0;

  /// Returns a text that changes when GPUs or partitions come or go. It must not ask a GPU.
  [[nodiscard]] virtual std::string fingerprint(const Root& root) const;

  /// Returns the model in a word or two, such as "mi300x", or an empty string if it is not known.
  [[nodiscard]] virtual std::string model(const Gpu& gpu) const;

  /// Returns how many units the GPU's partition mode gives, if the vendor knows.
  [[nodiscard]] virtual std::optional<std::size_t> expected_units(const Gpu& gpu) const;

  /// Adds to a snapshot whatever the other members read.
  virtual void capture(const Capture& capture) const;

  // Sensors, error counters and checks. Each of these may hang in the driver.

  /// Throws Unavailable, with the reason, if the GPU's sensors cannot be read from this root.
  [[nodiscard]] virtual std::unique_ptr<SensorReader> open_sensors(const Root& root,
                                                                   const Gpu& gpu) const;
  [[nodiscard]] virtual GpuSettings read_settings(const Root& root, const Gpu& gpu) const;
  [[nodiscard]] virtual Reading<ErrorCounters> read_error_counters(const Root& root,
                                                                   const Gpu& gpu) const;

  /// Returns how many bad pages of memory the driver has not yet retired.
  [[nodiscard]] virtual Reading<std::size_t> read_unretired_pages(const Root& root,
                                                                  const Gpu& gpu) const;

  /// Returns whether the driver narrows the PCIe link to this width in order to save power.
  [[nodiscard]] virtual bool saves_power_at_width(const Root& root, const Gpu& gpu,
                                                  unsigned width) const;

  /// Returns whether the GPU's PCIe link may run below its top speed while the GPU is idle.
  [[nodiscard]] virtual bool slows_idle_link(const Root& root, const Gpu& gpu) const;

  /// Returns the error counters of the GPU's links to its peers and to the host.
  [[nodiscard]] virtual LinkCounters read_link_counters(const Root& root, const Gpu& gpu) const;

  /// Returns what to do so that NICs can reach GPU memory, unless they can or that is not known.
  /// `dma_buf` says whether the kernel's RDMA stack takes dma-buf.
  [[nodiscard]] virtual std::optional<std::string> peer_memory_fix(const Root& root,
                                                                   bool dma_buf) const;

  /// Looks for the faults that only this vendor's GPUs or software can have.
  virtual void check(CheckContext& context) const;

  /// Answers a query that the vendor's own code has passed to query_gpus().
  [[nodiscard]] virtual Reading<Json> answer(std::string_view query, const Gpu& gpu) const;

  // Log lines.

  /// Returns what a message of the kernel log says, if it comes from this vendor's driver.
  [[nodiscard]] virtual std::optional<LogEvent> read_log_message(std::string_view message) const;

  /// Subscribes to the driver's own reports of faults, which need no privilege. Throws Unavailable.
  [[nodiscard]] virtual std::unique_ptr<EventSource> open_events(const Root& root,
                                                                 const Gpu& gpu) const;

  // Clock control and partition modes.

  /// Throws Unavailable, with the reason, if the GPU's clocks cannot be locked.
  [[nodiscard]] virtual std::unique_ptr<ClockControl> open_clock_control(const Root& root,
                                                                         const Gpu& gpu) const;

  /// Returns why the host's built-in GPU cannot be locked, if it has one that is on no PCI bus.
  [[nodiscard]] virtual std::optional<std::string> integrated_gpu_note(const Root& root) const;

  /// Returns null unless gpuyard can set the partition modes of this vendor's GPUs.
  [[nodiscard]] virtual const PartitionControl* partition_control() const { return nullptr; }

  // Device files and schedulers.

  /// Returns the device files that belong to the unit alone, the one that compute needs first.
  [[nodiscard]] virtual Reading<std::vector<std::string>> device_files(const Gpu& gpu,
                                                                       const Unit& unit) const = 0;

  /// Returns whether Slurm finds the unit with this value of AutoDetect=.
  [[nodiscard]] virtual bool is_found_by_slurm(std::string_view method, const Unit& unit) const;

  [[nodiscard]] virtual const KubernetesConventions& kubernetes() const;

  // Driver packages.

  /// Returns where the vendor installs its libraries, apart from the dynamic linker's own path.
  [[nodiscard]] virtual std::vector<std::string> library_directories(const Root& root) const;

  /// Returns the steps that install the driver. Throws InputError if there is no such plan.
  [[nodiscard]] virtual std::vector<packages::Step> setup_steps(
      const Root& root, const Inventory& inventory, const packages::Distribution& distribution,
      const packages::SetupOptions& options) const;

 private:
  VendorTraits traits_;
};

/// Returns every vendor that this program was built with. vendors/ defines this function.
const std::vector<const GpuVendor*>& vendors();

/// Returns the vendor with this PCI vendor id, or null.
const GpuVendor* find_vendor(std::uint64_t pci_vendor_id);

/// These functions throw InputError for a vendor that this program was not built with.
const GpuVendor& vendor_of(Vendor vendor);
const VendorTraits& traits_of(Vendor vendor);

/// Returns the vendors' names for a message, joined by "or".
std::string vendor_names();

}  // namespace gpuyard::node
