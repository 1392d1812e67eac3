#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "gpuyard/device.hpp"

namespace gpuyard {

/// This is the text of gather.cl.
extern const std::string_view gather_kernel;

/// A BatchCopier collects copies, and gives them to the driver together, because a call costs as
/// much as copying a page. It uses the driver's batched copy, or else the gather kernel, or else a
/// call for each copy. The copies of a batch run in no order. It is for one thread at a time.
class BatchCopier {
 public:
  /// `warn` is told why, if CUDA or HIP has to be called for each copy.
  BatchCopier(Device device, std::function<void(const std::string&)> warn);

  /// These are as in Queue, except that the host memory must be a PinnedBuffer's.
  void upload(const Buffer& to, const std::byte* from);
  void download(std::byte* to, const Buffer& from);
  void copy(const Buffer& to, const Buffer& from);

  /// Runs the copies that have been collected. No copy is running when this returns or throws,
  /// unless it throws Timeout.
  void run(Deadline deadline);

  /// Forgets the copies that have been collected.
  void clear() { copies_.clear(); }

 private:
  /// One of the buffers is empty where that side is the host.
  struct Copy {
    Buffer to;
    Buffer from;
    std::byte* host = nullptr;

    [[nodiscard]] std::size_t bytes() const { return std::max(to.size(), from.size()); }
    [[nodiscard]] void* target() const { return to.size() > 0 ? to.address() : host; }
    [[nodiscard]] void* source() const { return from.size() > 0 ? from.address() : host; }
  };

  void enqueue(const std::vector<Copy>& copies);
  bool enqueue_in_driver(const std::vector<Copy>& copies);
  bool enqueue_in_kernel(const std::vector<Copy>& copies);
  void finish(Deadline deadline);

  Device device_;
  std::function<void(const std::string&)> warn_;
  Queue queue_;
  std::vector<Copy> copies_;
  bool driver_batches_ = true;
  bool kernel_compiles_ = true;
  std::shared_ptr<const Kernel> kernel_;
  PinnedBuffer rows_;  ///< The kernel reads its rows from the host, which spares a call.
};

/// BatchCopiers holds a BatchCopier for each device that it has been asked about.
class BatchCopiers {
 public:
  explicit BatchCopiers(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

  /// Calls `collect`, which gives copies to the copiers that of() returns, and runs those copies.
  /// Throws as BatchCopier::run() does, and no copy is left over for the next batch.
  void run(const std::function<void()>& collect, Deadline deadline);

  BatchCopier& of(const Device& device);

 private:
  std::function<void(const std::string&)> warn_;
  std::map<DeviceId, BatchCopier> copiers_;
};

}  // namespace gpuyard
