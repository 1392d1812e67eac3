// Files of this agent, by io_uring or by threads.

#include <algorithm>
#include <climits>

#include "transfer/engine.hpp"
#include "transfer/pool.hpp"
#include "transfer/transports/file/ring.hpp"

namespace gpuyard::transfer::detail {
namespace {

int thread_count() {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 2, 8);
}

/// Joins segments that follow each other in a file. `pieces` is filled, and must outlive the
/// result.
std::vector<FileExtent> merge(const TransferPlan& plan, std::span<const Segment> segments,
                              std::vector<iovec>& pieces) {
  std::vector<FileExtent> extents;
  pieces.reserve(segments.size());
  std::shared_ptr<OpenFile> file;
  for (const Segment& segment : segments) {
    if (!file || (&segment - 1)->remote_region != segment.remote_region) {
      file = plan.remote[segment.remote_region]->backing()->file;
    }
    pieces.push_back({segment.local_data(), segment.bytes});
    if (extents.empty() || extents.back().file != file ||
        extents.back().offset + extents.back().bytes != segment.remote) {
      extents.push_back({file, segment.remote, 0, {&pieces.back(), 0}});
    }
    FileExtent& extent = extents.back();
    extent.bytes += segment.bytes;
    extent.pieces = {extent.pieces.data(), extent.pieces.size() + 1};
  }
  return extents;
}

class FileLink final : public PooledLink {
 public:
  explicit FileLink(bool io_uring)
      : PooledLink(std::make_shared<Pool>("gpuyard-file", thread_count()), Batches::may_block,
                   {1U << 20U, ring_entries}, {10e-6, 1e-6, 3e9}),
        io_uring_(io_uring) {}

  void prepare(TransferPlan& plan) override {
    std::ranges::sort(plan.segments, {}, [&](const Segment& segment) {
      return std::pair(plan.remote[segment.remote_region]->range.id, segment.remote);
    });
  }

  void cut(TransferPlan& plan) override {
    const auto is_first_file = [&](const RegionPointer& region) {
      return region->range.id == plan.remote.front()->range.id;
    };
    // Buffered writes to one file take its lock in turn, so a second thread would only queue.
    const bool serial = plan.writes() && std::ranges::all_of(plan.remote, is_first_file) &&
                        !plan.remote.front()->backing()->file->is_direct();
    plan.cut(serial ? BatchLimits{32U << 20U, IOV_MAX} : limits());
  }

  /// A write stays on the pool's threads, which block the SIGXFSZ that it may raise.
  bool work_while_waiting(TransferJob& job) override {
    return !job.plan().writes() && pool().make_progress(job);
  }

  void close() override {
    pool().close();
    rings_.close();
  }

 private:
  void run(TransferJob& job, std::size_t batch) override {
    const TransferPlan& plan = job.plan();
    std::vector<iovec> pieces;
    auto extents = merge(plan, plan.batch(batch), pieces);
    // The ring hands buffered writes to kernel threads, which is slower than making them here.
    if (io_uring_ && extents.size() > 1 && (!plan.writes() || extents[0].file->is_direct())) {
      rings_.try_to_move(plan.writes(), extents);
    }
    for (const FileExtent& extent : extents) {
      extent.file->move(plan.writes(), extent.offset, extent.pieces, extent.done);
    }
  }

  const bool io_uring_;
  Rings rings_;
};

class File final : public Transport {
 public:
  explicit File(TransferEngine& engine)
      : Transport({.info = {.name = "file",
                            .summary = "this agent's files, by io_uring or threads",
                            .remote_kinds = {MemoryKind::file},
                            .always_fences = true},
                   .rank = 60}),
        engine_(engine) {}

  std::shared_ptr<Link> connect(Connection& /*self*/, const std::string& /*handshake*/) override {
    return std::make_shared<FileLink>(engine_.options().io_uring);
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> file(TransferEngine& engine) {
  return std::make_unique<File>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
