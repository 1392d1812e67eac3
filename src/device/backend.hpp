#pragma once

// What a back end implements. The public classes check arguments first, and pass on no empty work.

#include <span>

#include "gpuyard/device.hpp"

namespace gpuyard::detail {

/// A Memory is one allocation. A back end derives from it to free it.
struct Memory {
  Memory(const DeviceImpl* owner, void* api_handle) : device(owner), handle(api_handle) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  const DeviceImpl* device;
  void* handle;  ///< This is an address, or a cl_mem.
};

class KernelImpl {
 public:
  KernelImpl(const DeviceImpl* owner, std::string kernel_name)
      : device(owner), name(std::move(kernel_name)) {}
  virtual ~KernelImpl() = default;

  const DeviceImpl* device;
  std::string name;
};

class ProgramImpl {
 public:
  virtual ~ProgramImpl() = default;
  virtual std::shared_ptr<KernelImpl> kernel(const std::string& name) = 0;
};

class EventImpl {
 public:
  virtual ~EventImpl() = default;
  [[nodiscard]] virtual const DeviceImpl& device() const = 0;
  virtual bool done() = 0;
  /// Returns false at the deadline.
  virtual bool wait(Deadline deadline) = 0;
  virtual double seconds_since(const EventImpl& earlier) = 0;
};

class QueueImpl {
 public:
  virtual ~QueueImpl() = default;
  [[nodiscard]] virtual const DeviceImpl& device() const = 0;
  virtual void upload(const Buffer& to, const void* from) = 0;
  virtual void download(void* to, const Buffer& from) = 0;
  virtual void copy(const Buffer& to, const Buffer& from) = 0;
  virtual void fill(const Buffer& buffer, std::uint8_t byte) = 0;
  virtual void launch(KernelImpl& kernel, Grid grid, std::span<const KernelArgument> arguments) = 0;
  virtual std::shared_ptr<EventImpl> record() = 0;
  /// This is called once all the queued work is known to be done, and makes its writes visible.
  virtual void settle() {}
  [[nodiscard]] virtual void* stream() const { return nullptr; }
};

class DeviceImpl {
 public:
  explicit DeviceImpl(DeviceInfo description) : info(std::move(description)) {}
  virtual ~DeviceImpl() = default;

  virtual Buffer allocate(std::size_t bytes) = 0;
  virtual PinnedBuffer allocate_pinned(std::size_t bytes) = 0;
  virtual std::shared_ptr<QueueImpl> make_queue() = 0;
  /// `source` already has its prelude.
  virtual std::shared_ptr<ProgramImpl> compile(const std::string& source) = 0;

  // What only APIs with a unified address space can do.
  virtual std::optional<std::uint64_t> free_bytes() { return std::nullopt; }
  virtual bool enable_peer_access(const DeviceImpl& /*peer*/) { return false; }
  virtual Buffer borrow(void* address, std::size_t bytes);
  virtual std::string export_buffer(const Buffer& buffer);
  virtual Buffer import_buffer(std::string_view exported);

  const DeviceInfo info;
};

/// The APIs give zero for a figure that they do not know.
inline std::optional<int> if_positive(int value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

/// A backend's functions load the runtime on first use, and throw Unavailable without it.
struct Backend {
  std::vector<DeviceInfo> (*list)();
  std::shared_ptr<DeviceImpl> (*open)(const DeviceInfo& info);
  /// This is null for an API without addresses.
  std::optional<int> (*owner_of)(void* address) = nullptr;
};

Backend hip_backend();
Backend cuda_backend();
Backend opencl_backend();
Backend backend(Api api);

/// Returns what Device::open() wraps.
std::shared_ptr<DeviceImpl> open_device(const DeviceId& id);

}  // namespace gpuyard::detail
