// InfiniBand, RoCE and GPU-direct, through the user's UCX. It is loaded in the background, when
// memory is first registered or a peer on another host is added.

#include "transfer/transport.hpp"

#ifdef GPUYARD_WITH_UCX

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/transports/ucx/worker.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// Returns whether this process can join an NVLink domain that spans hosts.
bool has_imex_channel() {
  std::error_code error;
  return !std::filesystem::is_empty("/dev/nvidia-caps-imex-channels", error) && !error;
}

bool has_module_for(const RegionRecord& region, std::uint64_t memory_types) {
  if (region.range.kind == MemoryKind::device && region.api == Api::opencl) return false;
  return (memory_types >> ucx_memory_type(region) & 1U) != 0;
}

class UcxLink final : public Link {
 public:
  /// A link that only has TCP is refused if `needs_rdma`. Throws Unavailable.
  UcxLink(TransferEngine& engine, Connection& connection, std::shared_ptr<UcxWorker> worker,
          Decoder handshake, bool needs_rdma)
      : Link({4U << 20U, 256}, {5e-6, 3e-7, 1e10}),
        engine_(engine),
        connection_(connection),
        worker_(std::move(worker)),
        peer_memory_types_(handshake.get<std::uint64_t>()),
        endpoint_{connection.peer_name()} {
    worker_->open(endpoint_, handshake.get_text());
    try {
      if (needs_rdma && !why_not_rdma().empty()) throw Unavailable(why_not_rdma());
      // A peer that runs gpuyard 0.1.0, as in a rolling upgrade, sends no probe.
      if (handshake.left() > 0) {
        const UcxWorker::Probe probe{handshake.get<std::uint64_t>(), handshake.get<std::uint64_t>(),
                                     handshake.get_text()};
        prove(probe);
        // The probes are host memory, so they show whether this UCX's keys can be understood.
        checks_domains_ =
            (endpoint_.lanes.local_domains & domains_of_key(worker_->probe().key)) != 0 &&
            (endpoint_.lanes.remote_domains & domains_of_key(probe.key)) != 0;
      }
    } catch (...) {
      worker_->cut(endpoint_);
      throw;
    }
  }
  ~UcxLink() override { worker_->cut(endpoint_); }

  std::shared_ptr<void> attach(const RegionRecord& /*region*/, const RegionKey& key) override {
    // Of a key that cannot be used, prepare() gives the reason.
    if (key.bytes.empty() || !has_rdma(endpoint_.lanes.remote_domains, domains_of_key(key.bytes))) {
      return nullptr;
    }
    return worker_->unpack_key(endpoint_, key.bytes);
  }

  bool is_prepared(const TransferPlan& plan) override {
    const UcxContext& context = worker_->context();
    return std::ranges::all_of(plan.local, [&](const RegionPointer& region) {
      return !has_module_for(*region, context.memory_types()) || context.is_settled(*region);
    });
  }

  void prepare(TransferPlan& plan) override {
    require_module(plan.local, worker_->context().memory_types(), UcxApi::get().description);
    require_module(plan.remote, peer_memory_types_, "the peer's UCX");
    for (const auto& region : plan.local) {
      if (!has_rdma(endpoint_.lanes.local_domains, worker_->context().pin(*region)->domains)) {
        refuse_without_rdma(UcxApi::get().description);
      }
    }
    for (const auto& grant : plan.grants) {
      if (!grant->access && !grant->revoked) refuse_without_rdma("the peer's UCX");
    }
  }

  void start(const std::shared_ptr<TransferJob>& job) override { worker_->carry(endpoint_, job); }
  bool make_progress(TransferJob& /*job*/) override { return worker_->make_progress(); }
  void hand_back() override { worker_->hand_back(); }
  void close() override { worker_->cut(endpoint_); }
  void cancel_pending(TransferJob& job) override { worker_->dequeue(endpoint_, job); }

  /// UCX can take an operation back only by closing its endpoint.
  void force_cancel(TransferJob& /*job*/) override {
    connection_.lose({State::peer_lost, fmt::format("lost peer '{}': it did not answer over UCX",
                                                    connection_.peer_name())});
    worker_->cut(endpoint_);
  }
  [[nodiscard]] bool force_cancel_disconnects() const override { return true; }

  /// An emulated write waits in socket buffers, and its target does not check the key.
  [[nodiscard]] bool has_unchecked_stragglers() const override {
    return endpoint_.has_stragglers && !why_not_rdma().empty();
  }

  [[nodiscard]] std::string lanes() const override { return endpoint_.lanes.names; }

  [[nodiscard]] std::string why_not_rdma() const override {
    if (endpoint_.lanes.has_rdma || endpoint_.lanes.names.empty()) return "";
    return fmt::format(
        "{} reaches the peer only by {}, so check its verbs modules, UCX_TLS and UCX_NET_DEVICES "
        "on both hosts",
        UcxApi::get().description, lanes());
  }

 private:
  void prove(const UcxWorker::Probe& probe) {
    const Seconds timeout = engine_.options().connect_timeout / 4;
    Deadline deadline = Deadline::after(timeout);
    std::exception_ptr peer_is_sick;
    try {
      worker_->prove(endpoint_, probe, [&, asked = false]() mutable {
        try {
          if (const auto loss = connection_.loss()) loss->raise();
          if (!deadline.passed() || std::exchange(asked, true)) return !deadline.passed();
          // UCX is at fault only if the peer itself answers.
          connection_.ask({.kind = FrameKind::handshake, .body = "ucx"});
          deadline = Deadline::after(timeout);
          return true;
        } catch (const Error&) {
          peer_is_sick = std::current_exception();
          return false;
        }
      });
    } catch (const Unavailable&) {
      if (peer_is_sick) std::rethrow_exception(peer_is_sick);
      throw;
    }
  }

  /// Where an RDMA device cannot reach GPU memory, UCX registers that memory all the same, without
  /// the device, and later copies it through the host without a word.
  [[nodiscard]] bool has_rdma(UcxDomains of_lanes, UcxDomains of_memory) const {
    return !checks_domains_ || (of_lanes & of_memory) != 0;
  }

  [[noreturn]] void refuse_without_rdma(const std::string& whose) const {
    throw Unavailable(
        fmt::format("{} cannot register GPU memory with the RDMA device of {}, which needs dma-buf "
                    "or the GPU's peer-memory module",
                    whose, lanes()));
  }

  static void require_module(const std::vector<RegionPointer>& regions, std::uint64_t memory_types,
                             const std::string& whose) {
    if (regions.empty() || has_module_for(*regions.front(), memory_types)) return;
    throw Unavailable(fmt::format("{} has no {} module, which GPU-direct needs", whose,
                                  regions.front()->api == Api::hip ? "ROCm" : "CUDA"));
  }

  TransferEngine& engine_;
  Connection& connection_;
  const std::shared_ptr<UcxWorker> worker_;
  const std::uint64_t peer_memory_types_;
  UcxWorker::Endpoint endpoint_;
  bool checks_domains_ = false;
};

class Ucx final : public Transport {
 public:
  explicit Ucx(TransferEngine& engine)
      : Transport({.info = {.name = "ucx",
                            .summary = "InfiniBand, RoCE and GPU-direct, by the installed UCX",
                            .remote_kinds = {MemoryKind::host, MemoryKind::device},
                            .crosses_hosts = true,
                            .one_sided = true},
                   .rank = 40,
                   .fences_silent_peers = false,
                   .moves_device_memory = true,
                   .connects_early = true}),
        engine_(engine) {}

  std::string unsupported_reason(const Shape& shape) override {
    if (engine_.network() == nullptr) return "the agent has no network back end";
    if (is_outdone(shape.local_api == Api::cuda && shape.remote_api == Api::cuda)) {
      if (!engine_.rdma_obstacle().empty()) return engine_.rdma_obstacle();
      return "there is no RDMA device, and without one tcp is faster";
    }
    const auto fits = [](MemoryKind kind, std::optional<Api> api) {
      return kind == MemoryKind::host || api == Api::hip || api == Api::cuda;
    };
    if (fits(shape.local, shape.local_api) && fits(shape.remote, shape.remote_api)) return "";
    return "it reaches device memory directly only under HIP or CUDA";
  }

  Handshake answer_handshake(int /*socket*/) override {
    if (engine_.network() == nullptr) throw Unavailable("the peer has no network back end");
    const auto own = await_briefly(nullptr);
    Encoder encoder;
    encoder.put(own->context().memory_types()).put_text(own->address());
    return {encoder.put(own->probe().address)
                .put(own->probe().value)
                .put_text(own->probe().key)
                .bytes()};
  }

  std::shared_ptr<Link> connect(Connection& connection, const std::string& handshake) override {
    return std::make_shared<UcxLink>(engine_, connection, worker(),
                                     Decoder(handshake, "the peer's handshake"), has_tcp());
  }

  /// After one endpoint has been left open, each further failure would leave another.
  bool may_recover() override {
    const auto own = started_worker();
    return own && !own->has_open_endpoint();
  }

  RegionKey key(const RegionEntry& region) override {
    UcxContext& context = worker()->context();
    // The initiator knows our memory types, and will stage.
    if (!has_module_for(region, context.memory_types())) return {};
    await_briefly(engine_.regions().find(region.id));
    return {context.pack_key(*context.pin(region))};
  }

  void registered(const RegionPointer& region) override {
    const bool is_device = region->range.kind == MemoryKind::device;
    if (is_device && region->api == Api::opencl) return;
    if (engine_.network() == nullptr || is_outdone(is_device && region->api == Api::cuda)) return;
    std::unique_lock lock(mutex_);
    if (!gpu_) gpu_ = gpu_of(*region);
    to_pin_.push_back(region);
    start_pinning(lock);
  }

  void forget(const RegionEntry& region) override {
    if (const auto own = started_worker()) own->unpin(region);
  }

  void close() override {
    if (const auto own = started_worker()) own->close();
  }

 private:
  [[nodiscard]] bool has_tcp() const { return engine_.find_transport("tcp") != nullptr; }

  [[nodiscard]] bool is_outdone(bool is_cuda) const {
    return !engine_.has_rdma_device() && !(is_cuda && has_imex_) && has_tcp();
  }

  /// Starts UCX unless it is running, which can take seconds. Throws Unavailable.
  std::shared_ptr<UcxWorker> worker() {
    const std::lock_guard starting(starting_mutex_);
    std::unique_lock lock(mutex_);
    if (!worker_ && start_failure_.empty()) {
      const UcxGpu gpu = gpu_;
      lock.unlock();
      std::shared_ptr<UcxWorker> started;
      std::string failure;
      try {
        started = std::make_shared<UcxWorker>(engine_, gpu);
      } catch (const Unavailable& error) {
        failure = error.what();
      }
      lock.lock();
      worker_ = std::move(started);
      start_failure_ = std::move(failure);
      advanced_.notify_all();
    }
    if (!worker_) throw Unavailable(start_failure_);
    return worker_;
  }

  std::shared_ptr<UcxWorker> started_worker() {
    const std::lock_guard lock(mutex_);
    return worker_;
  }

  /// Has UCX started and `region`, if any, pinned before the others. If that takes more than a
  /// moment, this tells the peer to ask again.
  std::shared_ptr<UcxWorker> await_briefly(const RegionPointer& region) {
    std::unique_lock lock(mutex_);
    const auto is_done = [&] {
      return !start_failure_.empty() ||
             (worker_ && (!region || worker_->context().is_settled(*region)));
    };
    if (!is_done()) {
      if (to_pin_.empty() || to_pin_.front().lock() != region) to_pin_.push_front(region);
      start_pinning(lock);
      if (!advanced_.wait_for(lock, std::chrono::milliseconds(20), is_done)) {
        throw Unavailable(std::string(still_preparing));
      }
    }
    if (!worker_) throw Unavailable("the peer cannot start UCX: " + start_failure_);
    return worker_;
  }

  void start_pinning(std::unique_lock<std::mutex>& lock) {
    if (std::exchange(is_pinning_, true)) return;
    lock.unlock();
    engine_.background().start([this] { pin_all(); });
    lock.lock();
  }

  void pin_all() {
    std::unique_lock lock(mutex_);
    while (!to_pin_.empty() && !engine_.is_closed()) {
      const RegionPointer region = to_pin_.front().lock();
      to_pin_.pop_front();
      lock.unlock();
      try {
        UcxContext& context = worker()->context();
        if (region && has_module_for(*region, context.memory_types())) context.pin(*region);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a request reports it
      }
      lock.lock();
      advanced_.notify_all();
    }
    is_pinning_ = false;
  }

  TransferEngine& engine_;
  const bool has_imex_ = has_imex_channel();
  std::mutex starting_mutex_;

  std::mutex mutex_;  ///< This mutex is never held for long.
  std::condition_variable advanced_;
  std::shared_ptr<UcxWorker> worker_;
  std::string start_failure_;
  UcxGpu gpu_;
  std::deque<std::weak_ptr<RegionEntry>> to_pin_;
  bool is_pinning_ = false;
};

}  // namespace
}  // namespace gpuyard::transfer::detail

#endif

namespace gpuyard::transfer::detail::transports {

std::unique_ptr<Transport> ucx([[maybe_unused]] TransferEngine& engine) {
#ifdef GPUYARD_WITH_UCX
  return std::make_unique<Ucx>(engine);
#else
  return nullptr;
#endif
}

}  // namespace gpuyard::transfer::detail::transports
