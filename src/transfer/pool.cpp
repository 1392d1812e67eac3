#include "transfer/pool.hpp"

namespace gpuyard::transfer::detail {
namespace {

void execute(TransferJob& job, std::size_t batch) {
  static_cast<PooledLink&>(job.link()).execute(job, batch);
}

}  // namespace

void Pool::open() {
  const std::lock_guard lock(mutex_);
  while (!closed_ && std::ssize(threads_) < size_) {
    threads_.push_back(start_thread(name_, [this] { work(); }));
  }
}

void Pool::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  auto threads = std::exchange(threads_, {});
  lock.unlock();
  called_.notify_all();
  for (auto& thread : threads) thread.join();
  lock.lock();
  const auto ended_jobs = std::exchange(jobs_, {});
  lock.unlock();
}

void Pool::add(const std::shared_ptr<TransferJob>& job) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  jobs_.push_back(job);
  if (active_ == 0 || (jobs_.size() > 1 && active_ < wanted())) call_worker();
}

bool Pool::make_progress(TransferJob& job) {
  const auto batch = job.claim();
  if (!batch) return false;
  ++driving_callers_;
  busy_core_ = current_core();
  if (calls_ > 0) std::this_thread::yield();  // the called worker may be queued behind us
  execute(job, *batch);
  last_progress_at_ = Clock::now();
  --driving_callers_;
  return true;
}

int Pool::wanted() const {
  const bool progressed =
      driving_callers_ > 0 || Clock::now() - Spinner::limit / 4 < last_progress_at_.load();
  return std::max(1, size_ - (progressed ? 1 : 0));
}

void Pool::call_worker() {
  ++active_;
  busy_core_ = current_core();
  if (++calls_ > spinning_) called_.notify_one();
}

bool Pool::await_call(std::unique_lock<std::mutex>& lock) {
  if (spinning_ == 0 && active_ == 0) {
    ++spinning_;
    lock.unlock();
    for (Spinner spinner; calls_ == 0 && spinner.again();) {
    }
    lock.lock();
    --spinning_;
  }
  called_.wait(lock, [&] { return calls_ > 0 || closed_; });
  if (calls_ == 0) return false;
  --calls_;
  return true;
}

void Pool::work_while_wanted(std::unique_lock<std::mutex>& lock) {
  // The first batch gives the caller time to start making progress before another thread is woken.
  for (bool first = true; !jobs_.empty() && active_ <= wanted(); first = false) {
    std::shared_ptr<TransferJob> job = jobs_.front();
    const auto batch = job->claim();
    if (!job->has_unclaimed()) jobs_.pop_front();
    const bool calls = !first && !jobs_.empty() && active_ < wanted();
    if (calls) call_worker();
    lock.unlock();
    if (calls) {
      std::this_thread::yield();
    } else if (first || driving_callers_ > 0) {
      leave_core(busy_core_);
    }
    if (batch) execute(*job, *batch);
    job.reset();
    lock.lock();
  }
  --active_;
}

void Pool::work() {
  std::unique_lock lock(mutex_);
  while (await_call(lock)) work_while_wanted(lock);
}

PooledLink::PooledLink(std::shared_ptr<Pool> pool, Batches batches, BatchLimits limits,
                       CostPrior prior)
    : Link(limits, prior), pool_(std::move(pool)), batches_(batches) {
  pool_->open();
}

bool PooledLink::carry_at_once(TransferJob& job) {
  if (batches_ == Batches::may_block) return false;
  run(job, 0);
  return true;
}

void PooledLink::start(const std::shared_ptr<TransferJob>& job) {
  pool_->add(job);
}

bool PooledLink::make_progress(TransferJob& job) {
  return batches_ == Batches::never_block && pool_->make_progress(job);
}

void PooledLink::execute(TransferJob& job, std::size_t batch) {
  std::optional<Failure> failure;
  try {
    run(job, batch);
    count_progress();
  } catch (const std::exception&) {
    failure = Failure::current();
  }
  job.settle(std::move(failure));
}

}  // namespace gpuyard::transfer::detail
