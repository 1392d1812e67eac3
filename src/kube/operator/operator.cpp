#include "kube/operator/operator.hpp"

#include <fmt/format.h>

#include <random>

#include "base/environment.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/reconciler.hpp"

namespace gpuyard::kube_operator {
namespace {

constexpr Seconds poll_period{1};
/// Some timeouts, and what is read on demand, are looked at this often.
constexpr Seconds idle_period{10};
constexpr Seconds first_retry{0.5};
constexpr Seconds longest_retry{30};
constexpr Seconds longest_pass{1800};

/// Any number of changes during a pass lead to one more pass.
class Notifier {
 public:
  void notify() {
    const std::lock_guard lock(mutex_);
    notified_ = true;
    signal_.notify_one();
  }

  void wait(Deadline deadline, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    signal_.wait_until(lock, stop, deadline.when(), [this] { return notified_; });
    notified_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any signal_;
  bool notified_ = false;
};

std::string new_identity() {
  return fmt::format("{}_{:08x}", environment("HOSTNAME").value_or("operator"),
                     std::random_device()());
}

}  // namespace

Operator::Operator(const kube_api::Client& client, OperatorSettings settings)
    : client_(client),
      settings_(std::move(settings)),
      leader_(client, {kube_api::kinds::lease, settings_.lease_namespace, names::manager},
              new_identity(), settings_.lease_span) {}

void Operator::run(const std::stop_token& stop) {
  leader_.run(stop, [this](const std::stop_token& term) { lead(term); });
}

void Operator::lead(const std::stop_token& stop) {
  // Each term lists afresh, since another leader may have written in between.
  Notifier changes;
  Cluster cluster(Api(client_.stopped_by(stop)), settings_, [&] { changes.notify(); });
  syncing_ = true;
  while (!cluster.synced() && !stop.stop_requested())
    changes.wait(Deadline::after(poll_period), stop);
  syncing_ = false;
  // A namespace that we may not read must not hold up the others for longer than this.
  const Deadline sync_deadline = Deadline::after(Seconds(3));
  const auto read = [](const auto& space) { return space.second.synced(); };
  while (!std::ranges::all_of(cluster.children, read) && !sync_deadline.passed() &&
         !stop.stop_requested()) {
    changes.wait(sync_deadline, stop);
  }

  Reconciler reconciler(cluster, settings_);
  metrics_.set_leading(true);
  Seconds retry = first_retry;
  while (!stop.stop_requested()) {
    auto outcome = Outcome::failed;
    stuck_after_ = Deadline::after(longest_pass);
    const Stopwatch pass;
    try {
      outcome = reconciler.pass();
    } catch (const std::exception& error) {
      if (!stop.stop_requested()) kube::log_line(error.what());
    }
    stuck_after_ = Deadline::never();

    const bool failed = outcome == Outcome::failed;
    metrics_.add_pass(Seconds(pass.seconds()), failed, reconciler.summaries());
    Seconds pause = failed ? retry : idle_period;
    if (outcome == Outcome::waiting) pause = poll_period;
    retry = failed ? std::min(retry * 2, longest_retry) : first_retry;
    // A pass reads every node, so on a large cluster more changes are gathered for each.
    kube_api::pause_until(Deadline::after(Seconds(0.05 + 2e-4 * reconciler.node_count())), stop);
    changes.wait(Deadline::after(pause), stop);
  }
  metrics_.set_leading(false);
}

std::vector<Change> dry_run(const kube_api::Client& client, const OperatorSettings& settings) {
  // This fails at once, and with the cause, where the mirrors would go on trying.
  (void)client.list({kube_api::kinds::node}, {.fields = "metadata.name=none"});
  std::vector<Change> planned;
  Notifier changes;
  Cluster cluster(Api(client, planned), settings, [&] { changes.notify(); });
  const auto read = [](const auto& space) { return space.second.synced(); };
  const Deadline deadline = Deadline::after(Seconds(60));
  while (!cluster.synced() || !std::ranges::all_of(cluster.children, read)) {
    if (deadline.passed())
      throw Unavailable(
          "the operator could not read all the objects that it needs within 60 seconds; the "
          "messages above say which");
    changes.wait(Deadline::after(poll_period), {});
  }
  Reconciler(cluster, settings).pass();
  return planned;
}

}  // namespace gpuyard::kube_operator
