#include "transfer/transports/file/ring.hpp"

#ifdef GPUYARD_WITH_URING

#include <liburing.h>

#include <cerrno>

namespace gpuyard::transfer::detail {

/// A Ring never has more in flight than it has entries, so its completion queue cannot overflow.
class Ring {
 public:
  Ring() : open_(::io_uring_queue_init(ring_entries, &ring_, 0) == 0) {}
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { close(); }

  void run(bool writes, std::span<FileExtent> extents) {
    if (!open_) return;
    for (FileExtent& extent : extents) describe(writes, extent);
    const auto count = static_cast<unsigned>(extents.size());
    const int submitted = ::io_uring_submit_and_wait(&ring_, count);
    for (int left = submitted; left > 0;) {
      io_uring_cqe* completion = nullptr;
      if (::io_uring_wait_cqe(&ring_, &completion) != 0) continue;
      auto* extent = static_cast<FileExtent*>(::io_uring_cqe_get_data(completion));
      if (completion->res > 0) extent->done = static_cast<std::uint64_t>(completion->res);
      ::io_uring_cqe_seen(&ring_, completion);
      --left;
    }
    // Entries that the kernel did not take would be submitted with the next batch.
    if (submitted != static_cast<int>(count)) close();
  }

 private:
  void describe(bool writes, FileExtent& extent) {
    io_uring_sqe* entry = ::io_uring_get_sqe(&ring_);
    const auto prepare = writes ? ::io_uring_prep_writev : ::io_uring_prep_readv;
    prepare(entry, extent.file->fd(), extent.pieces.data(),
            static_cast<unsigned>(extent.pieces.size()), extent.offset);
    ::io_uring_sqe_set_data(entry, &extent);
  }

  void close() {
    if (std::exchange(open_, false)) ::io_uring_queue_exit(&ring_);
  }

  io_uring ring_{};
  bool open_;
};

void Rings::try_to_move(bool writes, std::span<FileExtent> extents) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_shared<Ring>());
  std::shared_ptr<Ring> ring = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  ring->run(writes, extents);
  lock.lock();
  idle_.push_back(std::move(ring));
}

}  // namespace gpuyard::transfer::detail

#else

void gpuyard::transfer::detail::Rings::try_to_move(bool /*writes*/,
                                                   std::span<FileExtent> /*extents*/) {}

#endif

void gpuyard::transfer::detail::Rings::close() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}
