#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "device/backend.hpp"
#include "device/stream/calls.hpp"

namespace gpuyard::detail {

/// A stream device is a device of CUDA or HIP. What differs between the two is the protected
/// interface.
class StreamDevice : public DeviceImpl, public std::enable_shared_from_this<StreamDevice> {
 public:
  /// Makes the device current in this thread for a scope.
  class Current {
   public:
    explicit Current(const StreamDevice& device) : device_(device), earlier_(device.enter()) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { device_.leave(earlier_); }

   private:
    const StreamDevice& device_;
    int earlier_;
  };

  StreamDevice(DeviceInfo description, const StreamCalls& driver_calls)
      : DeviceImpl(std::move(description)), calls(driver_calls) {}

  Buffer allocate(std::size_t bytes) override;
  PinnedBuffer allocate_pinned(std::size_t bytes) override;
  std::shared_ptr<QueueImpl> make_queue() override;
  std::shared_ptr<ProgramImpl> compile(const std::string& source) override;
  std::optional<std::uint64_t> free_bytes() override;
  bool enable_peer_access(const DeviceImpl& peer) override;
  Buffer borrow(void* address, std::size_t bytes) override;
  /// Returns a buffer over memory that lives as long as `manager`.
  Buffer adopt(std::shared_ptr<void> manager, std::size_t bytes);
  std::string export_buffer(const Buffer& buffer) override;
  Buffer import_buffer(std::string_view exported) override;

  /// Throws on failure. `action` completes "cannot ...".
  void check(Status status, std::string_view action) const;

  /// Returns an owner of `handle`. The last copy calls `release` with the device current, after the
  /// device's work.
  std::shared_ptr<void> own(Handle handle, std::function<Status(Handle)> release);

  /// Takes over an event that missed its deadline. Until it completes, own() leaks what it would
  /// release, since releasing waits for the device.
  void adopt_overdue(Handle event);

  virtual Status copy_between(void* to, const StreamDevice& to_device, void* from,
                              const StreamDevice& from_device, std::size_t bytes,
                              Handle stream) const = 0;

  /// Queues copies in any direction, and in no order among themselves, with one call. Returns
  /// status_not_supported where the driver has no such call.
  virtual Status copy_batch(void** to, void** from, std::size_t* bytes, std::size_t count,
                            Handle stream) const = 0;

  /// Gives back what `calls.chunk_retain` gave.
  virtual void release_retained(Handle chunk) const { calls.chunk_release(chunk); }
  virtual Status import_chunk(Handle* chunk, int fd) const;

  [[nodiscard]] virtual std::string describe(Status status) const = 0;

  const StreamCalls& calls;

 protected:
  /// Returns what leave() needs to put the thread back as it was.
  [[nodiscard]] virtual int enter() const = 0;
  virtual void leave(int earlier) const noexcept = 0;
  [[nodiscard]] virtual Status enable_peer(const StreamDevice& peer) const = 0;

  /// Returns whether work was still overdue when it was last looked at, which destructors need to
  /// know.
  [[nodiscard]] bool was_stalled() const { return !overdue_.empty(); }

 private:
  bool is_stalled();

  std::mutex mutex_;
  std::set<Handle> overdue_;
  /// The key is the IPC handle, so that each is mapped once.
  std::map<std::string, std::weak_ptr<void>> imports_;
};

struct StreamKernel final : KernelImpl {
  using KernelImpl::KernelImpl;

  std::shared_ptr<void> module;
  Handle function = nullptr;
};

/// Starts the driver and describes each of its devices. Throws Unavailable.
std::vector<DeviceInfo> list_stream_devices(const StreamCalls& calls,
                                            std::string (*describe_status)(Status),
                                            DeviceInfo (*describe_device)(int index));

/// Returns the open device of that id. Throws Unavailable for a device of OpenCL.
std::shared_ptr<StreamDevice> open_stream_device(const DeviceId& id);

/// Returns the index of the device that owns `address`, or nothing if the driver cannot tell.
/// Throws Unavailable for an address that the driver does not know.
std::optional<int> owner_of_address(const StreamCalls& calls,
                                    std::string (*describe_status)(Status), void* address);

std::optional<PciAddress> pci_address_of(const StreamCalls& calls, int device);

}  // namespace gpuyard::detail
