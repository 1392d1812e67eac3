#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <map>
#include <thread>

#include "base/process.hpp"
#include "base/text.hpp"
#include "fleet/run/protocol.hpp"
#include "fleet/run/scheduler.hpp"

namespace gpuyard::fleet {
namespace {

constexpr Seconds command_timeout{120};

/// Of a value such as "gpu:mi210:4(S:0,1),gpu:a100:2,shard:8".
unsigned gpus_in(std::string_view gres) {
  unsigned total = 0;
  for (auto item : split(gres, ',')) {
    item = item.substr(0, item.find('('));
    if (item == "gpu" || item.starts_with("gpu:")) {
      total += parse_integer<unsigned>(split(item, ':').back()).value_or(1);
    }
  }
  return total;
}

std::string obstacle_in(std::string_view state, std::string_view reason) {
  constexpr std::array unusable{"down", "drain", "fail", "inval", "future", "unknown", "*"};
  if (std::ranges::none_of(unusable, [&](const char* word) { return contains(state, word); }))
    return "";
  return fmt::format("Slurm reports it as {}{}{}", state.substr(0, state.find('*')),
                     contains(state, "*") ? ", not responding" : "",
                     reason == "none" ? "" : fmt::format(" ({})", reason));
}

class SlurmJob final : public RemoteJob {
 public:
  /// `prove` holds the node to SLURM_GPUS_ON_NODE, which old releases of Slurm do not set.
  SlurmJob(std::vector<std::string> argv, const std::string& request, unsigned gpus)
      : salloc_({.argv = std::move(argv),
                 .environment = {{request_variable, request},
                                 {"SLURM_GPUS_ON_NODE", std::to_string(gpus)}},
                 .descriptors = {{0, in_.get()}, {1, out_.get()}, {2, err_.get()}},
                 .own_session = true}) {}
  SlurmJob(const SlurmJob&) = delete;
  SlurmJob& operator=(const SlurmJob&) = delete;

  ~SlurmJob() override {
    salloc_.signal(SIGTERM);  // it gives up its allocation, which it would not if it were killed
    salloc_.wait(Deadline::after(Seconds(2)));
  }

  Update poll() override {
    const auto status = salloc_.wait(Deadline::after(Seconds(0)));
    Update update{.ended = status.has_value()};
    std::array<char, 65536> block;
    for (ssize_t count = 0; (count = ::pread(out_.get(), block.data(), block.size(), read_)) > 0;
         read_ += count) {
      update.output.append(block.data(), static_cast<std::size_t>(count));
    }
    const std::string printed = file_tail(err_.get(), 4096);
    std::vector<std::string> last_lines;
    for (const auto line : lines(trim(printed))) {
      if (!contains(line, " job allocation ")) last_lines.emplace_back(line);  // granted, given up
    }
    if (last_lines.size() > 3) last_lines.erase(last_lines.begin(), last_lines.end() - 3);
    update.remark =
        last_lines.empty() && status ? "salloc " + status->describe() : join(last_lines, "; ");
    return update;
  }

 private:
  UniqueFd in_ = memory_file();
  UniqueFd out_ = memory_file();
  UniqueFd err_ = memory_file();
  off_t read_ = 0;
  Process salloc_;
};

class SlurmScheduler final : public Scheduler {
 public:
  explicit SlurmScheduler(SlurmOptions options) : options_(std::move(options)) {
    if (!find_program("sinfo") || !find_program("salloc")) {
      throw Unavailable(
          "sinfo and salloc are not in PATH; run this on a login node of the cluster");
    }
    if (options_.program.empty()) options_.program = std::filesystem::canonical("/proc/self/exe");
  }

  std::vector<Candidate> candidates() override {
    std::vector<std::string> argv{"sinfo", "--noheader", "--Node", "--format=%N|%P|%T|%G|%E"};
    if (!options_.partition.empty()) argv.push_back("--partition=" + options_.partition);
    const Captured listed =
        capture({.argv = argv, .environment = {{"SINFO_PARTITION", std::nullopt}}},
                Deadline::after(command_timeout));
    if (!listed.status.ok()) throw Unavailable(fmt::format("sinfo failed: {}", trim(listed.err)));

    std::vector<Candidate> known;
    for (const auto line : lines(listed.out)) {
      const auto fields = split(line, '|');
      if (fields.size() < 5) continue;
      // A node is listed once for each of its partitions. The default one has a star.
      const std::string host(fields[0]);
      if (!nodes_.contains(host)) known.push_back({host, obstacle_in(fields[2], fields[4])});
      if (nodes_.contains(host) && !fields[1].ends_with('*')) continue;
      nodes_[host] = {std::string(fields[1].substr(0, fields[1].find('*'))), gpus_in(fields[3])};
    }
    return choose_candidates(
        std::move(known), options_.hosts,
        options_.partition.empty() ? "Slurm" : "Slurm's partition " + options_.partition);
  }

  std::unique_ptr<RemoteJob> start(const JobSpec& spec) override {
    const auto& [partition, gpus] = nodes_.at(spec.host);
    // Not by srun alone, whose --exclusive would confine the task to one of the node's CPUs.
    std::vector<std::string> argv{"salloc", "--no-bell", "--nodes=1", "--exclusive", "--mem=0"};
    argv.insert(
        argv.end(),
        {"--job-name=gpuyard-" + spec.run, "--partition=" + partition, "--nodelist=" + spec.host,
         fmt::format("--time={:.0f}", std::ceil(spec.run_timeout.count() / 60)),
         // So that the job does not stay in the queue if this process is killed.
         fmt::format("--immediate={:.0f}", std::ceil(spec.start_timeout.count()) + 10)});
    if (spec.needs_gpus && gpus > 0) argv.push_back(fmt::format("--gres=gpu:{}", gpus));
    argv.insert(argv.end(), options_.job_options.begin(), options_.job_options.end());
    argv.insert(argv.end(), {"srun", "--ntasks=1", "--mpi=none", "--export=ALL", "--chdir=/",
                             options_.program, "fleet", "serve"});
    return std::make_unique<SlurmJob>(std::move(argv), spec.request, spec.needs_gpus ? gpus : 0);
  }

  void refresh() override { std::this_thread::sleep_for(Seconds(0.1)); }

  bool interrupt(const std::string& run) override {
    scancel(run, {"--state=PENDING"});
    return scancel(run, {"--state=RUNNING", "--signal=TERM"});
  }

  void cancel(const std::string& run) override { scancel(run, {}); }

 private:
  static bool scancel(const std::string& run, std::vector<std::string> argv) {
    argv.insert(argv.begin(),
                {"scancel", "--name=gpuyard-" + run, fmt::format("--user={}", ::getuid())});
    return capture({.argv = std::move(argv), .own_session = true}, Deadline::after(command_timeout))
        .status.ok();
  }

  SlurmOptions options_;
  std::map<std::string, std::pair<std::string, unsigned>> nodes_;  ///< the partition, and the GPUs
};

}  // namespace

std::unique_ptr<Scheduler> slurm_scheduler(SlurmOptions options) {
  return std::make_unique<SlurmScheduler>(std::move(options));
}

}  // namespace gpuyard::fleet
