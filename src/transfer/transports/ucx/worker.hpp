#pragma once

#include <list>

#include "transfer/job.hpp"
#include "transfer/job_queue.hpp"
#include "transfer/pump.hpp"
#include "transfer/transports/ucx/context.hpp"
#include "transfer/transports/ucx/lanes.hpp"

namespace gpuyard::transfer::detail {

/// A UcxWorker holds one agent's UCX worker. A target must drive its worker too, because without
/// RDMA, UCX emulates one-sided operations with messages.
class UcxWorker final : public Pump, public std::enable_shared_from_this<UcxWorker> {
 public:
  struct Endpoint {
    std::string peer_name;
    ucp_ep_h handle = nullptr;  ///< The handle is null once the endpoint is closed.
    UcxLanes lanes;
    std::atomic<bool> has_stragglers = false;
    JobQueue<std::shared_ptr<TransferJob>> waiting;  ///< The worker's queue mutex guards this.
    int flights = 0;
  };

  /// A Probe is a word of the worker's own memory, which a peer reads to prove a new endpoint.
  struct Probe {
    std::uint64_t address;
    std::uint64_t value;
    std::string key;
  };

  /// Starts UCX. Throws Unavailable.
  UcxWorker(TransferEngine& engine, const UcxGpu& gpu);
  ~UcxWorker() override;

  /// Stops the thread and releases all of UCX, after every endpoint has been closed.
  void close();

  UcxContext& context() { return context_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const Probe& probe() const { return probe_; }

  /// Returns whether an endpoint could not be closed safely, and so stays open for good.
  [[nodiscard]] bool has_open_endpoint() const { return has_open_endpoint_; }

  void unpin(const RegionEntry& region);

  void open(Endpoint& endpoint, const std::string& address);
  std::shared_ptr<void> unpack_key(const Endpoint& endpoint, const std::string& key);

  /// Reads a peer's probe for as long as `keep_waiting` allows. Throws Unavailable unless the right
  /// word arrives, and the caller must then cut() the endpoint.
  void prove(Endpoint& endpoint, const Probe& probe, const std::function<bool()>& keep_waiting);

  /// Closes an endpoint without the peer's cooperation. Its batches fail, and count as stragglers.
  void cut(Endpoint& endpoint);

  void carry(Endpoint& endpoint, const std::shared_ptr<TransferJob>& job);

  /// Removes a failed job from the queue.
  void dequeue(Endpoint& endpoint, const TransferJob& job);

 private:
  struct Flight {
    Endpoint* endpoint;
    std::shared_ptr<TransferJob> job;
    std::vector<void*> requests;
    ucs_status_t status = UCS_OK;

    void note(void* request);
  };

  bool step(DeferredCalls& deferred) override;
  [[nodiscard]] bool expects_more() const override { return true; }
  [[nodiscard]] bool needs_attention() const override { return true; }
  int prepare_to_sleep(std::vector<pollfd>& watched) override;

  /// Runs `work` under the pump's lock, with the GPU's context current.
  void call_ucx(const std::function<void(DeferredCalls&)>& work);
  void make_worker();
  void make_probe();
  bool launch_next(DeferredCalls& deferred);
  void launch(Flight& flight, std::size_t batch);
  bool has_landed(Flight& flight) const;
  void settle(Flight& flight, DeferredCalls& deferred) const;

  const UcxApi& api_;
  UcxContext context_;
  ucp_worker_h worker_ = nullptr;
  int event_fd_ = -1;
  std::string address_;
  /// A peer may read this whole page, so it holds nothing but the probe's word.
  std::shared_ptr<std::uint64_t> probe_page_;
  Probe probe_{};
  std::list<Flight> flights_;
  /// An endpoint could not be closed safely, so the worker must not be destroyed either.
  std::atomic<bool> has_open_endpoint_ = false;

  std::mutex queue_mutex_;
  std::list<Endpoint*> busy_;  ///< These endpoints may have waiting jobs, and take turns.
};

}  // namespace gpuyard::transfer::detail
