#include "transfer_bench/timing.hpp"

#include <algorithm>
#include <future>
#include <numeric>

#include "base/statistics.hpp"

namespace gpuyard::transfer_bench {
namespace {

/// In microseconds.
struct Samples {
  std::vector<double> prepare;
  std::vector<double> post;
  std::vector<double> transfer;
};

/// One request that a thread keeps in flight.
class Slot {
 public:
  Slot(Agent& agent, const Layout& layout, const Pairing& pairing,
       std::span<const std::uint64_t> local, std::span<const std::uint64_t> remote)
      : agent_(agent),
        layout_(layout),
        pairing_(pairing),
        registers_(layout.settings.is_on("reregister_mem")),
        recreates_(registers_ || layout.settings.is_on("recreate_xfer")),
        selects_(layout.settings.is_on("prepared_xfer")),
        local_offsets_(local.begin(), local.end()),
        indices_(local.size()) {
    std::iota(indices_.begin(), indices_.end(), 0);
    for (const auto offset : remote) remote_.add(pairing.remote_block(offset, layout.block));
    if (selects_) prepared_remote_ = agent.prepare(pairing.peer, remote_);
    describe_local(pairing.local.region(), 0);
    create();  // this connects, which must not be timed
  }

  [[nodiscard]] const Route& route() const { return request_.route(); }

  void post(Samples& samples, bool first) {
    finish(samples);
    if (first || recreates_) {
      const Stopwatch watch;
      if (registers_) register_again();
      create();
      samples.prepare.push_back(watch.seconds() * 1e6);
    }
    request_.post();
    posted_ = true;
  }

  void finish(Samples& samples) {
    if (!std::exchange(posted_, false)) return;
    request_.finish();
    const Telemetry telemetry = request_.telemetry();
    samples.post.push_back(telemetry.post_time.count() * 1e6);
    if (!telemetry.transfer_time) throw Error("a finished request has no transfer time");
    samples.transfer.push_back(telemetry.transfer_time->count() * 1e6);
  }

 private:
  void describe_local(const Region& region, std::uint64_t start) {
    local_ = {};
    for (const auto offset : local_offsets_)
      local_.add(region.slice(offset - start, layout_.block));
    if (selects_) prepared_local_ = agent_.prepare(local_);
  }

  void register_again() {
    const auto [first, last] = std::ranges::minmax(local_offsets_);
    own_region_ = pairing_.local.register_part(agent_, first, last - first + layout_.block);
    describe_local(own_region_, first);
  }

  void create() {
    const Operation operation = layout_.settings.operation;
    request_ =
        prepared_local_ && prepared_remote_
            ? agent_.request(operation, *prepared_local_, indices_, *prepared_remote_, indices_)
            : agent_.request(operation, local_, pairing_.peer, remote_);
  }

  Agent& agent_;
  const Layout& layout_;
  const Pairing& pairing_;
  bool registers_;
  bool recreates_;
  bool selects_;
  std::vector<std::uint64_t> local_offsets_;
  std::vector<std::uint64_t> indices_;
  DescriptorList local_;
  DescriptorList remote_;
  std::optional<PreparedList> prepared_local_;
  std::optional<PreparedList> prepared_remote_;
  Region own_region_;
  Request request_;
  bool posted_ = false;
};

/// One thread's requests: for each step of the pipeline, one to each pair.
class Poster {
 public:
  Poster(Agent& agent, const Layout& layout, const std::vector<Pairing>& pairings, int thread)
      : steps_(static_cast<std::size_t>(layout.settings.depth)) {
    for (const Pairing& pairing : pairings) {
      const auto local = layout.offsets(End::initiator, pairing.pair, thread);
      const auto remote = layout.offsets(End::target, pairing.pair, thread);
      for (std::size_t step = 0; step < steps_.size(); ++step) {
        steps_[step].emplace_back(agent, layout, pairing,
                                  std::span(local).subspan(step * layout.batch, layout.batch),
                                  std::span(remote).subspan(step * layout.batch, layout.batch));
      }
    }
  }

  [[nodiscard]] const Route& route() const { return steps_.front().front().route(); }

  Samples run(std::uint64_t iterations) {
    Samples samples;
    for (std::uint64_t i = 0; i < iterations; ++i) {
      for (Slot& slot : steps_[i % steps_.size()]) slot.post(samples, i < steps_.size());
    }
    for (auto& step : steps_) {
      for (Slot& slot : step) slot.finish(samples);
    }
    return samples;
  }

 private:
  std::vector<std::vector<Slot>> steps_;
};

Samples run_all(std::vector<Poster>& posters, std::uint64_t iterations) {
  std::vector<std::future<Samples>> others;
  for (Poster& poster : std::span(posters).subspan(1)) {
    others.push_back(std::async(std::launch::async, &Poster::run, &poster, iterations));
  }
  Samples all = posters.front().run(iterations);
  for (auto& other : others) {
    const Samples more = other.get();
    for (const auto part : {&Samples::prepare, &Samples::post, &Samples::transfer}) {
      (all.*part).insert((all.*part).end(), (more.*part).begin(), (more.*part).end());
    }
  }
  return all;
}

/// For each thread.
std::uint64_t iterations_of(const Layout& layout, const std::string& flag) {
  const BenchSettings& settings = layout.settings;
  const auto divisor = (layout.block > 1U << 20U ? settings.number("large_blk_iter_ftr") : 1) *
                       static_cast<unsigned>(settings.threads);
  return (settings.number(flag) + divisor - 1) / divisor;
}

Json summary(const std::vector<double>& samples) {
  const double sum = std::accumulate(samples.begin(), samples.end(), 0.0);
  return Json::object(
      {{"mean", sum / static_cast<double>(samples.size())}, {"p99", quantile(samples, 0.99)}});
}

}  // namespace

Json time_requests(Agent& agent, const Layout& layout, const std::vector<Pairing>& pairings,
                   const std::function<void()>& start_together) {
  const BenchSettings& settings = layout.settings;
  std::vector<Poster> posters;
  posters.reserve(static_cast<std::size_t>(settings.threads));
  for (int thread = 0; thread < settings.threads; ++thread) {
    posters.emplace_back(agent, layout, pairings, thread);
  }
  run_all(posters, iterations_of(layout, "warmup_iter"));
  const auto iterations = std::max<std::uint64_t>(iterations_of(layout, "num_iter"),
                                                  static_cast<unsigned>(settings.depth));
  start_together();
  const Stopwatch watch;
  const Samples samples = run_all(posters, iterations);
  const double seconds = watch.seconds();

  const auto descriptors = static_cast<double>(iterations * pairings.size() * layout.batch);
  const double bytes = descriptors * settings.threads * static_cast<double>(layout.block);
  const Route& route = posters.front().route();
  return Json::object({{"block_bytes", layout.block},
                       {"batch", layout.batch},
                       {"requests", samples.post.size()},
                       {"gigabytes_per_second", bytes / seconds / 1e9},
                       {"latency_us", seconds / descriptors * 1e6},
                       {"prepare_us", summary(samples.prepare)},
                       {"post_us", summary(samples.post)},
                       {"transfer_us", summary(samples.transfer)},
                       {"transport", route.transport},
                       {"lanes", route.lanes.empty() ? Json() : Json(route.lanes)},
                       {"staged", route.staged},
                       {"reason", route.reason}});
}

}  // namespace gpuyard::transfer_bench
