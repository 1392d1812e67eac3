#include "health/monitor.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "base/environment.hpp"
#include "base/signals.hpp"
#include "health/metrics.hpp"
#include "http/metrics_server.hpp"
#include "measure_options.hpp"
#include "report/run/sample_stream.hpp"
#include "telemetry/metrics.hpp"
#include "views/dashboard.hpp"

namespace gpuyard::cli::commands {
namespace {

struct Arguments {
  GpuOptions gpus;
  double interval_seconds = 1;
  std::optional<std::string> format;
  std::optional<int> count;
  std::optional<double> duration_seconds;
  std::optional<std::string> listen;
  std::string prefix;

  [[nodiscard]] Deadline end() const {
    return duration_seconds ? Deadline::after(Seconds(*duration_seconds)) : Deadline::never();
  }
};

/// Hands samples from the GPUs' threads to the one that prints.
class Feed {
 public:
  using Batch = std::vector<std::pair<std::size_t, Sample>>;

  Feed(const Root& root, const std::vector<Gpu>& gpus, const Arguments& arguments)
      : left_(gpus.size(), arguments.count.value_or(-1)),
        sampler_(root, gpus,
                 {Seconds(arguments.interval_seconds), 0,
                  [this](std::size_t gpu, const Sample& sample) { push(gpu, sample); }}) {}

  [[nodiscard]] const Sampler& sampler() const { return sampler_; }
  [[nodiscard]] bool complete() const { return std::ranges::count(left_, 0) == std::ssize(left_); }

  /// What has come since the last call, and for a GPU that hangs, word of that.
  Batch take() {
    Batch batch;
    {
      const std::scoped_lock lock(mutex_);
      batch.swap(queue_);
    }
    for (std::size_t gpu = 0; gpu < left_.size(); ++gpu) {
      Sample last = sampler_.latest(gpu);
      if (last.absence && last.absence->cause == Absence::Cause::timed_out)
        batch.emplace_back(gpu, std::move(last));
    }
    std::ranges::stable_sort(batch, {}, &Batch::value_type::first);
    Batch wanted;
    for (auto& item : batch) {
      int& left = left_[item.first];
      if (left == 0) continue;
      if (left > 0) --left;
      wanted.push_back(std::move(item));
    }
    return wanted;
  }

 private:
  void push(std::size_t gpu, const Sample& sample) {
    constexpr std::size_t longest_queue = 16384;  // past it, a slow reader loses samples
    const std::scoped_lock lock(mutex_);
    if (queue_.size() < longest_queue) queue_.emplace_back(gpu, sample);
  }

  std::mutex mutex_;
  Batch queue_;
  std::vector<int> left_;
  Sampler sampler_;
};

/// Returns false if a signal or the key q came first. Any other key ends the wait early.
bool wait_until(Deadline deadline, int signals, int keys) {
  std::array<pollfd, 2> watched{{{signals, POLLIN, 0}, {keys, POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), deadline.poll_milliseconds()));
  char key = 0;
  if (watched[1].revents != 0 && (::read(keys, &key, 1) != 1 || key == 'q')) return false;
  return watched[0].revents == 0;
}

std::string lines_of(const Feed::Batch& batch, const Sampler& sampler, std::string_view format,
                     const Inventory& inventory, const Diagnosis& diagnosis) {
  std::string text;
  for (const auto& [index, sample] : batch) {
    const Gpu& gpu = sampler.gpus()[index];
    const double time = sampler.started_unix_seconds() + sample.seconds;
    text += format == "jsonl" ? report::json_line(gpu.pci, time, sample)
            : format == "csv" ? report::csv_line(gpu.pci, time, sample)
                              : sample_row(inventory, gpu, sample, diagnosis) + '\n';
  }
  return text;
}

/// Warns of each fault once, when it appears, and of each GPU that could not be checked.
class FaultReporter {
 public:
  void report(const Diagnosis& diagnosis, const std::vector<Gpu>& gpus) {
    std::set<std::string> current;
    const auto warn_once = [&](std::string key, const std::string& line) {
      if (!reported_.contains(key)) Output::warning(line);
      current.insert(std::move(key));
    };
    for (const Finding& finding : diagnosis.findings) {
      if (finding.severity == Severity::info) continue;
      warn_once(
          finding.id + finding.nic.value_or("") + (finding.gpu ? to_string(*finding.gpu) : ""),
          health::summary_of(finding));
    }
    for (const Gpu& gpu : gpus) {
      const health::GpuHealth health = health::health_of(diagnosis, gpu.pci);
      if (health.verdict != Verdict::unknown) continue;
      warn_once(to_string(gpu.pci), "GPU " + to_string(gpu.pci) + ' ' + health.reason);
    }
    reported_ = std::move(current);
  }

 private:
  std::set<std::string> reported_;
};

void watch(const Arguments& arguments, const Root& root, const Examination& examination,
           const std::vector<Gpu>& gpus, const std::string& format) {
  const Inventory& inventory = examination.inventory;
  health::Monitor monitor(root, examination);
  const int signals = end_on_signals();
  const Deadline end = arguments.end();
  Feed feed(root, gpus, arguments);
  std::optional<Dashboard> dashboard;
  if (format == "view") dashboard.emplace(inventory, gpus, arguments.interval_seconds);
  if (format == "csv") write_all(STDOUT_FILENO, report::csv_heading(), "standard output");
  if (format == "table") write_all(STDOUT_FILENO, sample_heading() + '\n', "standard output");

  feed.sampler().wait_for_first_samples(std::min(end, Deadline::after(Seconds(0.5))));
  // Printing follows each turn of the sampler closely, so that a turn's GPUs come out together.
  const double period = std::max(arguments.interval_seconds, dashboard ? 0.1 : 0.02);
  const double lag = std::min(period / 2, 0.05);
  FaultReporter faults;
  for (bool more = true;;) {
    const Feed::Batch batch = feed.take();
    const Diagnosis diagnosis = monitor.update(feed.sampler());
    if (dashboard) {
      for (const auto& [gpu, sample] : batch) dashboard->add(gpu, sample);
      dashboard->draw(diagnosis);
    } else {
      faults.report(diagnosis, gpus);
      write_all(STDOUT_FILENO, lines_of(batch, feed.sampler(), format, inventory, diagnosis),
                "standard output");
    }
    if (!more || feed.complete() || end.passed()) return;
    const Seconds rest(period - std::fmod(feed.sampler().seconds() + period - lag, period));
    more = wait_until(std::min(end, Deadline::after(rest)), signals,
                      dashboard ? dashboard->keys() : -1);
  }
}

void export_metrics(const Arguments& arguments, const std::string& address, const Root& root,
                    const Examination& examination, const std::vector<Gpu>& gpus) {
  const Inventory& inventory = examination.inventory;
  health::Monitor monitor(root, examination);
  const int signals = end_on_signals();
  const Sampler sampler(root, gpus,
                        {.interval = Seconds(arguments.interval_seconds), .history = 0});
  const auto metrics = [&] {
    const Diagnosis diagnosis = monitor.update(sampler);
    std::vector<telemetry::LabelledSample> samples;
    samples.reserve(gpus.size());
    for (const Gpu& gpu : gpus) {
      samples.push_back({gpu, sampler.latest(samples.size()), telemetry::gpu_labels(inventory, gpu),
                         health::health_of(diagnosis, gpu.pci).is_healthy()});
    }
    http::PrometheusWriter findings;
    health::add_finding_metrics(findings, diagnosis.findings, inventory.host.name.value_or(""));
    health::add_nic_metrics(findings, monitor.nics(), inventory.host.name.value_or(""));
    return telemetry::prometheus_text(samples, arguments.prefix) + findings.text();
  };
  metrics();  // refuses a bad prefix now, and not at the first scrape
  sampler.wait_for_first_samples(Deadline::after(Seconds(1)));
  http::MetricsServer server(address, metrics);
  Output::progress("gpuyard: serving " + server.url());
  server.serve(arguments.end(), signals);
}

int monitor_gpus(const Arguments& arguments, const Output& output) {
  const Root root = arguments.gpus.root();
  const Examination examination = arguments.gpus.examination(root);
  const auto gpus = arguments.gpus.choose(examination.inventory, GpuUse::observe);
  if (arguments.listen) {
    export_metrics(arguments, *arguments.listen, root, examination, gpus);
    return 0;
  }
  if (gpus.empty()) throw Unavailable("there is no GPU to watch; `gpuyard doctor` may say why");
  const bool live =
      ::isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb" && !arguments.count;
  watch(arguments, root, examination, gpus,
        arguments.format.value_or(output.wants_json() ? "jsonl"
                                  : live              ? "view"
                                                      : "table"));
  return 0;
}

}  // namespace

void monitor(Command& program) {
  Command command =
      program.add("monitor", "Watch the GPUs: live, as a stream, or for Prometheus",
                  "  gpuyard monitor\n"
                  "  gpuyard monitor --format csv --interval 0.01 --duration 60 > gpus.csv\n"
                  "  gpuyard monitor --listen 5000");
  auto& arguments = command.arguments<Arguments>();
  command.option("--interval", arguments.interval_seconds, "The time between samples")
      .value_name("SECONDS")
      .between(0.001, 3600);
  const Option format = command
                            .option("--format", arguments.format,
                                    "The output format (default: view on a terminal, jsonl under "
                                    "--json, and otherwise table)")
                            .one_of({"view", "table", "jsonl", "csv"});
  const Option count =
      command.option("--count", arguments.count, "Stop after this many samples of each GPU")
          .value_name("N")
          .between(1, 2e9);
  command.option("--duration", arguments.duration_seconds, "Stop after this long")
      .value_name("SECONDS")
      .between(0.001, 1e9);
  command
      .option("--listen", arguments.listen,
              "Serve Prometheus metrics at /metrics, on loopback unless an address is given")
      .value_name("[IP:]PORT")
      .excludes(format)
      .excludes(count);
  command
      .option("--prefix", arguments.prefix,
              "Put this prefix, such as amd_, before each metric's name")
      .value_name("PREFIX");
  arguments.gpus.declare(command);
  command.on_run([&arguments](const Output& output) { return monitor_gpus(arguments, output); });
}

}  // namespace gpuyard::cli::commands
