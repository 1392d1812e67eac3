// Region, Peer, PreparedList, Request and CompletionQueue.

#include <unistd.h>

#include "transfer/engine.hpp"

namespace gpuyard::transfer {
namespace {

void require_same_process(const detail::TransferEngine& engine) {
  if (::getpid() != engine.pid()) {
    throw Error("this was made before a fork, and works only in the parent");
  }
}

}  // namespace

class detail::Completions {
 public:
  void add(std::uint64_t tag) {
    const std::lock_guard lock(mutex_);
    if (tags_.empty()) flag_.set();
    tags_.push_back(tag);
  }

  std::vector<std::uint64_t> take() {
    const std::lock_guard lock(mutex_);
    flag_.clear();
    return std::exchange(tags_, {});
  }

  [[nodiscard]] int fd() const { return flag_.fd(); }

 private:
  std::mutex mutex_;
  std::vector<std::uint64_t> tags_;
  Flag flag_;
};

Region::Region(std::shared_ptr<detail::TransferEngine> engine,
               std::shared_ptr<detail::RegionEntry> entry)
    : engine_(std::move(engine)), entry_(std::move(entry)) {}

Region& Region::operator=(Region&& other) noexcept {
  Region replaced(std::move(other));
  engine_.swap(replaced.engine_);
  entry_.swap(replaced.entry_);
  return *this;
}

Region::~Region() {
  if (!entry_ || !entry_->registered) return;
  try {
    deregister();
  } catch (const std::exception& error) {
    engine_->warn(error.what());
  }
}

Descriptor Region::descriptor() const {
  if (!entry_ || !entry_->registered) throw NotRegistered("the region has been deregistered");
  return entry_->range;
}

std::byte* Region::data() const {
  const Descriptor range = descriptor();
  return range.kind == MemoryKind::host ? reinterpret_cast<std::byte*>(range.address) : nullptr;
}

std::shared_ptr<void> Region::share_memory() const {
  return entry_ && entry_->registered && entry_->mappable ? entry_->backing()->memory : nullptr;
}

void Region::mark_immutable() const {
  if (entry_) entry_->immutable = true;
}

void Region::deregister(Deadline deadline) {
  if (entry_) engine_->deregister(entry_, deadline);
}

const std::string& Peer::name() const {
  return state_->identity().name;
}

std::uint64_t Peer::incarnation() const {
  return state_->identity().incarnation;
}

std::vector<Descriptor> Peer::regions() const {
  require_same_process(*engine_);
  std::vector<Descriptor> ranges;
  for (const auto& region : state_->regions().all()) {
    if (!region->is_staging) ranges.push_back(region->range);
  }
  return ranges;
}

void Peer::connect() const {
  require_same_process(*engine_);
  state_->connection();
}

bool Peer::connected() const {
  require_same_process(*engine_);
  return state_->connected();
}

std::uint64_t PreparedList::size() const {
  return list_->size;
}

std::string_view to_string(Operation operation) {
  return operation == Operation::read ? "read" : "write";
}

std::string_view to_string(State state) {
  switch (state) {
    case State::not_posted:
      return "not posted";
    case State::in_progress:
      return "in progress";
    case State::done:
      return "done";
    case State::failed:
      return "failed";
    case State::cancelled:
      return "cancelled";
    case State::timed_out:
      return "timed out";
    case State::peer_lost:
      return "peer lost";
  }
  return "unknown";
}

Request::Request(std::shared_ptr<detail::TransferEngine> engine,
                 std::shared_ptr<detail::TransferJob> job)
    : engine_(std::move(engine)), job_(std::move(job)) {}

Request& Request::operator=(Request&& other) noexcept {
  Request replaced(std::move(other));
  engine_.swap(replaced.engine_);
  job_.swap(replaced.job_);
  return *this;
}

Request::~Request() {
  try {
    if (job_ && job_->in_progress() && !job_->is_abandoned())
      job_->cancel(Deadline::after(default_timeout));
  } catch (const std::exception& error) {
    engine_->warn(std::string("a request that was dropped could not be cancelled: ") +
                  error.what());
  }
}

detail::TransferJob& Request::job() const {
  if (!job_) throw InputError("the request is empty; make one with Agent::request()");
  return *job_;
}

State Request::post(const PostOptions& options) {
  return job().post(options);
}

State Request::poll() {
  return job().poll();
}

State Request::wait(Deadline deadline) {
  return job().wait(deadline);
}

void Request::finish() {
  const State state = wait();
  if (state == State::done) return;
  if (state == State::not_posted) throw InputError("the request has not been posted yet");
  job().failure().value_or(detail::Failure{state, std::string(to_string(state))}).raise();
}

void Request::run(const PostOptions& options) {
  post(options);
  finish();
}

bool Request::cancel(Deadline deadline) {
  return job().cancel(deadline);
}

bool Request::abandon() {
  return job().abandon();
}

bool Request::in_progress() const {
  return job().in_progress();
}

bool Request::fenced() const {
  return job().fenced();
}

int Request::completion_fd() const {
  return job().completion_fd();
}

std::string Request::error() const {
  return job().failure().value_or(detail::Failure{}).message;
}

bool Request::peer_was_removed() const {
  const auto failure = job().failure();
  return failure && failure->peer_removed;
}

const Route& Request::route() const {
  job().await_binding();
  return job().route();
}

Telemetry Request::telemetry() const {
  return job().telemetry();
}

Estimate Request::estimate() const {
  job().await_binding();
  return job().link().cost().estimate(job().plan());
}

CompletionQueue::CompletionQueue() : completions_(std::make_shared<detail::Completions>()) {}

void CompletionQueue::watch(const Request& request, std::uint64_t tag) {
  request.job().watch();
  request.job().hold(
      {nullptr, [completions = completions_, tag](void*) { completions->add(tag); }});
}

std::vector<std::uint64_t> CompletionQueue::take() {
  return completions_->take();
}

int CompletionQueue::fd() const {
  return completions_->fd();
}

}  // namespace gpuyard::transfer
