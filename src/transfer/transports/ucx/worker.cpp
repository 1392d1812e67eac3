#include "transfer/transports/ucx/worker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// For each endpoint, so that a stalled peer holds up no other.
constexpr int max_flights = 8;

/// Each of UCX's transports has its own statuses for a dead peer, and an endpoint does not outlive
/// any of them. So only the refusals of an operation's arguments leave the connection in place.
bool means_a_lost_endpoint(ucs_status_t status) {
  return status != UCS_ERR_INVALID_PARAM && status != UCS_ERR_INVALID_ADDR &&
         status != UCS_ERR_UNSUPPORTED && status != UCS_ERR_NO_MEMORY;
}

}  // namespace

void UcxWorker::Flight::note(void* request) {
  if (UCS_PTR_IS_ERR(request)) status = UCS_PTR_STATUS(request);
  if (UCS_PTR_IS_PTR(request)) requests.push_back(request);
}

UcxWorker::UcxWorker(TransferEngine& engine, const UcxGpu& gpu)
    : api_(UcxApi::get()), context_(engine, gpu) {
  try {
    const GpuScope scope(gpu.get());
    make_worker();
    make_probe();
  } catch (const Error&) {
    close();
    throw;
  }
  start("gpuyard-ucx");
}

UcxWorker::~UcxWorker() {
  close();
}

void UcxWorker::call_ucx(const std::function<void(DeferredCalls&)>& work) {
  exclusively([&](DeferredCalls& deferred) {
    const GpuScope scope(context_.gpu());
    work(deferred);
  });
}

void UcxWorker::make_probe() {
  constexpr std::size_t page_bytes = 4096;
  probe_page_.reset(static_cast<std::uint64_t*>(std::aligned_alloc(page_bytes, page_bytes)),
                    std::free);
  if (!probe_page_) throw std::bad_alloc();
  std::fill_n(probe_page_.get(), page_bytes / sizeof(std::uint64_t), random_number() | 1U);
  // No registered region has an id as low as 1.
  const RegionEntry page({.id = 1, .range = Descriptor::host(probe_page_.get(), page_bytes)});
  probe_ = {page.range.address, *probe_page_, context_.pack_key(*context_.pin(page))};
}

void UcxWorker::make_worker() {
  const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  api_.check(api_.ucp_worker_create(context_.handle(), &parameters, &worker_), "make a worker");
  api_.check(api_.ucp_worker_get_efd(worker_, &event_fd_), "wait for events");
  ucp_address_t* address = nullptr;
  std::size_t bytes = 0;
  api_.check(api_.ucp_worker_get_address(worker_, &address, &bytes), "tell its address");
  address_.assign(reinterpret_cast<const char*>(address), bytes);
  api_.ucp_worker_release_address(worker_, address);
}

void UcxWorker::close() {
  stop();
  call_ucx([&](DeferredCalls& /*deferred*/) {
    ucp_worker_h worker = std::exchange(worker_, nullptr);
    if (worker == nullptr) return;
    if (has_open_endpoint_) {
      keep_forever(context_.share());
    } else {
      api_.ucp_worker_destroy(worker);
    }
  });
  context_.close();
}

void UcxWorker::unpin(const RegionEntry& region) {
  const auto pinned = context_.remove(region);
  if (!pinned) return;
  call_ucx([&](DeferredCalls& /*deferred*/) {
    // What a peer sent just before it died lands now, while the memory is still there.
    const auto enough = Deadline::after(Seconds(0.05));
    while (worker_ != nullptr && api_.ucp_worker_progress(worker_) > 0 && !enough.passed()) {
    }
  });
}

void UcxWorker::open(Endpoint& endpoint, const std::string& address) {
  const ucp_ep_params_t parameters{
      .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                    UCP_EP_PARAM_FIELD_ERR_HANDLER,
      .address = reinterpret_cast<const ucp_address_t*>(address.data()),
      .err_mode = UCP_ERR_HANDLING_MODE_PEER,
      // The operations fail too, and the control stream tells why.
      .err_handler = {.cb = [](void*, ucp_ep_h, ucs_status_t) {}}};
  call_ucx([&](DeferredCalls& /*deferred*/) {
    if (worker_ == nullptr) throw Error("the agent is closed");
    api_.check(api_.ucp_ep_create(worker_, &parameters, &endpoint.handle), "reach the peer");
    endpoint.lanes = lanes_of(api_, endpoint.handle);
  });
}

void UcxWorker::prove(Endpoint& endpoint, const Probe& probe,
                      const std::function<bool()>& keep_waiting) {
  const auto key = unpack_key(endpoint, probe.key);
  const auto word = std::make_shared<std::uint64_t>();
  Flight flight{&endpoint};
  call_ucx([&](DeferredCalls& /*deferred*/) {
    const ucp_request_param_t plain{};
    flight.note(api_.ucp_get_nbx(endpoint.handle, word.get(), sizeof *word, probe.address,
                                 static_cast<ucp_rkey_h>(key.get()), &plain));
  });
  bool landed = false;
  const auto look = [&](DeferredCalls& /*deferred*/) {
    api_.ucp_worker_progress(worker_);
    landed = has_landed(flight);
  };
  for (call_ucx(look); !landed && keep_waiting(); call_ucx(look)) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  const std::string action = "read a word of the peer over " + endpoint.lanes.names;
  if (!landed) {
    if (api_.aborts_on_unconnected_endpoint()) {
      keep_forever(key);
      keep_forever(word);
      call_ucx([&](DeferredCalls& /*deferred*/) {
        endpoint.handle = nullptr;
        has_open_endpoint_ = true;
      });
    }
    cut(endpoint);  // the key and the request must outlive the operation
    call_ucx([&](DeferredCalls& /*deferred*/) {
      for (void* stuck : flight.requests) api_.ucp_request_free(stuck);
    });
    api_.check(UCS_ERR_TIMED_OUT, action.c_str());
  }
  api_.check(flight.status, action.c_str());
  if (*word != probe.value) api_.check(UCS_ERR_IO_ERROR, action.c_str());
}

std::shared_ptr<void> UcxWorker::unpack_key(const Endpoint& endpoint, const std::string& key) {
  ucp_rkey_h unpacked = nullptr;
  call_ucx([&](DeferredCalls& /*deferred*/) {
    if (endpoint.handle == nullptr) throw PeerLost("the UCX endpoint has been closed");
    api_.check(api_.ucp_ep_rkey_unpack(endpoint.handle, key.data(), &unpacked), "unpack a key");
  });
  return {unpacked, [self = shared_from_this()](ucp_rkey_h handle) {
            self->call_ucx([&](DeferredCalls& /*deferred*/) {
              if (self->worker_ != nullptr) self->api_.ucp_rkey_destroy(handle);
            });
          }};
}

void UcxWorker::cut(Endpoint& endpoint) {
  call_ucx([&](DeferredCalls& deferred) {
    std::unique_lock lock(queue_mutex_);
    std::erase(busy_, &endpoint);
    while (!endpoint.waiting.empty())
      deferred.emplace_back([released_later = endpoint.waiting.pop()] {});
    lock.unlock();
    if (endpoint.handle == nullptr) return;
    const ucp_request_param_t force{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = UCP_EP_CLOSE_FLAG_FORCE};
    Flight closing{&endpoint};
    closing.note(api_.ucp_ep_close_nbx(std::exchange(endpoint.handle, nullptr), &force));
    const auto enough = Deadline::after(Seconds(1));
    const auto await = [&](Flight& flight) {
      while (!has_landed(flight) && !enough.passed()) api_.ucp_worker_progress(worker_);
      for (void* stuck : flight.requests) api_.ucp_request_free(stuck);
    };
    await(closing);
    flights_.remove_if([&](Flight& flight) {
      if (flight.endpoint != &endpoint) return false;
      await(flight);
      flight.status = UCS_ERR_CANCELED;
      settle(flight, deferred);
      return true;
    });
  });
}

void UcxWorker::carry(Endpoint& endpoint, const std::shared_ptr<TransferJob>& job) {
  {
    const std::lock_guard lock(queue_mutex_);
    if (!job->has_unclaimed()) return;
    if (std::ranges::count(busy_, &endpoint) == 0) busy_.push_back(&endpoint);
    endpoint.waiting.push(job.get(), job);
  }
  if (job->is_small()) {
    make_progress();
  } else {
    wake_thread();
  }
  if (job->is_watched()) hand_back();
}

void UcxWorker::dequeue(Endpoint& endpoint, const TransferJob& job) {
  const std::lock_guard lock(queue_mutex_);
  endpoint.waiting.remove(job);
}

bool UcxWorker::step(DeferredCalls& deferred) {
  if (worker_ == nullptr) return false;
  const GpuScope scope(context_.gpu());
  bool moved = launch_next(deferred);
  moved = api_.ucp_worker_progress(worker_) > 0 || moved;
  flights_.remove_if([&](Flight& flight) {
    if (!has_landed(flight)) return false;
    settle(flight, deferred);
    return moved = true;
  });
  return moved;
}

bool UcxWorker::launch_next(DeferredCalls& deferred) {
  std::unique_lock lock(queue_mutex_);
  std::erase_if(busy_, [](const Endpoint* endpoint) { return endpoint->waiting.empty(); });
  const auto next = std::ranges::find_if(
      busy_, [](const Endpoint* endpoint) { return endpoint->flights < max_flights; });
  if (next == busy_.end()) return false;
  Endpoint& endpoint = **next;
  busy_.splice(busy_.end(), busy_, next);
  Flight flight{&endpoint, endpoint.waiting.front()};
  const auto batch = flight.job->claim();
  if (!flight.job->has_unclaimed()) endpoint.waiting.pop();
  lock.unlock();
  if (batch) {
    ++endpoint.flights;
    launch(flights_.emplace_back(std::move(flight)), *batch);
  } else {
    deferred.emplace_back([released_later = std::move(flight.job)] {});
  }
  return true;
}

void UcxWorker::launch(Flight& flight, std::size_t batch) {
  const TransferPlan& plan = flight.job->plan();
  ucp_ep_h endpoint = flight.endpoint->handle;
  if (endpoint == nullptr) return flight.note(UCS_STATUS_PTR(UCS_ERR_CANCELED));
  const RegionEntry* previous = nullptr;
  std::shared_ptr<const UcxContext::Pinned> pinned;
  std::optional<GpuScope> scope;
  for (const Segment& segment : plan.batch(batch)) {
    const RegionEntry& region = *plan.local[segment.local_region];
    if (std::exchange(previous, &region) != &region) {
      scope.reset();
      pinned = context_.find(region);
      if (pinned) scope.emplace(pinned->gpu.get());
    }
    ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                   .memory_type = ucx_memory_type(region)};
#if UCP_API_MINOR >= 13
    if (pinned) {
      parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
      parameters.memh = pinned->handle;
    }
#endif
    auto* key = plan.access<ucp_rkey>(segment);
    void* data = segment.local_data();
    flight.note(
        plan.writes()
            ? api_.ucp_put_nbx(endpoint, data, segment.bytes, segment.remote, key, &parameters)
            : api_.ucp_get_nbx(endpoint, data, segment.bytes, segment.remote, key, &parameters));
    if (flight.status != UCS_OK) return;
  }
  // A put completes when its source may be reused. Only a flush says that it has landed.
  const ucp_request_param_t plain{};
  if (plan.writes()) flight.note(api_.ucp_ep_flush_nbx(endpoint, &plain));
}

bool UcxWorker::has_landed(Flight& flight) const {
  for (; !flight.requests.empty(); flight.requests.pop_back()) {
    const ucs_status_t status = api_.ucp_request_check_status(flight.requests.back());
    if (status == UCS_INPROGRESS) return false;
    if (status != UCS_OK) flight.status = status;
    api_.ucp_request_free(flight.requests.back());
  }
  return true;
}

void UcxWorker::settle(Flight& flight, DeferredCalls& deferred) const {
  --flight.endpoint->flights;
  std::optional<Failure> failure;
  if (flight.status == UCS_OK) {
    flight.job->link().count_progress();
  } else {
    failure = {means_a_lost_endpoint(flight.status) ? State::peer_lost : State::failed,
               fmt::format("UCX failed with peer '{}': {}", flight.endpoint->peer_name,
                           api_.ucs_status_string(flight.status))};
    if (flight.job->plan().writes()) {
      flight.job->add_straggler();
      flight.endpoint->has_stragglers = true;
    }
  }
  deferred.emplace_back([job = std::move(flight.job), failure] { job->settle(failure); });
}

int UcxWorker::prepare_to_sleep(std::vector<pollfd>& watched) {
  const GpuScope scope(context_.gpu());
  if (api_.ucp_worker_arm(worker_) != UCS_OK) return 0;
  watched.push_back({.fd = event_fd_, .events = POLLIN});
  // Not every transport of UCX signals that it has room to send again.
  return flights_.empty() ? -1 : 1;
}

}  // namespace gpuyard::transfer::detail
