// One loop reads the host and publishes a NodeState. Every service derives its answers from the
// latest one, on threads of its own, so none can hold up the loop or another.

#include "kube/agent/agent.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <list>
#include <set>

#include "base/text.hpp"
#include "http/metrics_server.hpp"
#include "kube/agent/cdi_files.hpp"
#include "kube/agent/cluster/reporter.hpp"
#include "kube/agent/host/leftovers.hpp"
#include "kube/agent/kubelet/device_plugins.hpp"
#include "kube/agent/kubelet/dra_driver.hpp"
#include "kube/agent/metrics.hpp"
#include "kube/agent/requests/partition_setter.hpp"
#include "kube/agent/requests/test_runner.hpp"
#include "kube/common/agent_flags.hpp"
#include "node/cdi.hpp"
#include "telemetry/metrics.hpp"

namespace gpuyard::kube {
namespace {

/// Only DRA cannot do without the API server.
std::optional<kube_api::Client> connect(const AgentOptions& options, const std::stop_token& stop) {
  try {
    return kube_api::Client(kube_api::load_config(options.kubeconfig)).stopped_by(stop);
  } catch (const Unavailable& error) {
    if (options.allocator == Allocator::dra) throw;
    log_line(fmt::format("the agent sets no labels, conditions or events: {}", error.what()));
    return std::nullopt;
  }
}

class Agent {
 public:
  Agent(const Root& root, const AgentOptions& options, const std::stop_token& stop)
      : context_{root, options}, client_(connect(options, stop)) {
    last_poll_.set({});
    unreadiness_.set([] { return "the node has not been read yet"; });
    if (client_) reporter_.emplace(*client_, context_.options, [this] { alarm_.set(true); });
    listen();
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto rung = alarm_.get();
      Deadline next = Deadline::after(context_.options.poll_interval);
      poll();
      if (!host_ || host_->is_scanning() || tests_.is_busy())
        next = std::min(next, Deadline::after(Seconds(0.5)));
      last_poll_.set({});
      ::malloc_trim(0);
      // A quarrel with another writer of the Node must not become a busy loop.
      kube_api::pause_until(std::min(next, Deadline::after(Seconds(0.25))), stop);
      alarm_.after(rung, stop, next);
    }
  }

 private:
  void listen() {
    const AgentOptions& options = context_.options;
    if (options.metrics_address) {
      servers_.emplace_back(*options.metrics_address, [this] { return metrics(); });
      log_line("serving " + servers_.back().url());
    }
    if (options.probes_address && options.probes_address != options.metrics_address) {
      servers_.emplace_back(*options.probes_address, nullptr);
    }
    for (auto& server : servers_) {
      server.add_probe("/readyz", [this] { return (*unreadiness_.get())(); });
      server.add_probe("/healthz", [this] {
        const bool stuck =
            last_poll_.get()->seconds() > context_.options.poll_interval.count() + 120;
        return std::string(stuck ? "the agent is stuck" : "");
      });
      threads_.emplace_back([&server](const std::stop_token& stop) { server.serve(stop); });
    }
  }

  std::string metrics() {
    const auto node_state = context_.node_state.get();
    if (!node_state) return "";
    std::vector<Tenant> tenants;
    naming_pods_.attempt([&] {
      if (node_state->devices.empty()) return;
      tenants = tenants_of(list_holdings(context_.options.pod_resources_directory), *node_state);
    });
    return metrics_text(*node_state, tenants, context_.options);
  }

  void poll() {
    if (partitions_.is_changing()) return;
    const AgentOptions& options = context_.options;
    HostState host = (host_ ? *host_ : host_.emplace(context_.root, options)).poll();
    if (!host.scan) return;
    // The first poll gives the API server a moment, so that a healthy start logs no failure.
    const Deadline listed = Deadline::after(Seconds(last_scan_ ? 0 : 1));
    if (auto facts = reporter_ ? reporter_->node(listed) : std::nullopt) {
      node_ = std::move(facts);
    }
    const NodeFacts node = node_.value_or(NodeFacts{});
    NodeState node_state = make_node_state(std::move(host), options, node);
    if (options.allocator == Allocator::dra) refuse_if_dra_cannot_work(node_state);
    if (options.allocator != Allocator::none || options.set_partitions || options.test_runner ||
        options.test_unhealthy) {
      heed_tenants(node_state, node);
    }
    if (options.cdi) write_cdi(node_state);
    if (std::exchange(last_scan_, node_state.scan) != node_state.scan &&
        node_state.scan->of_this_machine) {
      generating_cdi_.attempt(
          [&] { generate_missing_cdi_specs(context_.root, node_state, options.cdi_directory); });
    }
    node_state.dra_registered = dra_ && dra_->complaint().empty();
    log_news(node_state);
    context_.node_state.set(std::move(node_state));
    serve();
    // The next watch starts afresh, so that it does not take the old units for lost GPUs.
    if (partitions_.has_started()) host_.reset();
  }

  void heed_tenants(NodeState& node_state, const NodeFacts& node) {
    const AgentOptions& options = context_.options;
    std::vector<Holding> holdings;
    if (!node_state.devices.empty() && !finding_tenants_.attempt([&] {
          listed_holdings_ = holdings = list_holdings(options.pod_resources_directory);
        }) &&
        !reading_checkpoint_.attempt(
            [&] { holdings = read_checkpoint(options.find_plugin_directory()); })) {
      for (Device& device : node_state.devices) device.withheld = reading_checkpoint_.failure();
      return;
    }
    // While kubelet restarts, its last answer is better than its checkpoint, which lacks the DRA
    // claims and keeps pods that have ended. No pod can have got a device under an old name since.
    if (options.allocator != Allocator::none)
      withhold_renamed_devices(node_state, listed_holdings_.value_or(holdings), options.replicas);
    if (listed_holdings_ && !finding_tenants_.failure().empty())
      holdings.insert(holdings.end(), listed_holdings_->begin(), listed_holdings_->end());
    const auto tenants = tenants_of(holdings, node_state);
    // Partitions must not change under a test, nor a test start on GPUs that are about to change.
    const bool testing = tests_.is_busy();
    partitions_.update(node_state, testing ? NodeFacts{} : node, tenants);
    if (testing || !partitions_.is_pending()) tests_.update(node_state, node, tenants);
    if (options.require_clean) mark_dirty(node_state, tenants);
  }

  void refuse_if_dra_cannot_work(NodeState& node_state) {
    if (!reporter_) return;
    Reporter& reporter = *reporter_;
    const auto obstacle = reporter.dra_obstacle();
    if (!obstacle) return;
    reporting_ = {};
    node_state.report(*obstacle);
    reporter.report(node_state);
    throw Unavailable(sentence_of(*obstacle));
  }

  void mark_dirty(NodeState& node_state, const std::vector<Tenant>& tenants) const {
    for (Device& device : node_state.devices) {
      if (!device.withheld.empty() || std::ranges::count(tenants, &device, &Tenant::device) > 0)
        continue;
      const std::string found =
          leftovers(context_.root, node_state, device, context_.options.idle_memory_mib);
      if (found.empty()) continue;
      device.dirty = true;
      node_state.report({.id = "gpu-not-clean",
                         .severity = Severity::warning,
                         .gpu = node_state.gpu_of(device).pci,
                         .evidence = fmt::format("no pod has {}, and yet {}", device.id, found),
                         .consequence = "No pod gets it until that ends.",
                         .fix = "End the process, or reset the GPU."});
    }
  }

  /// Without the spec, pods get device files instead.
  void write_cdi(NodeState& node_state) {
    std::vector<const Device*> devices;
    for (const Device& device : node_state.devices) {
      const bool lost = node_state.scan->lost.contains(node_state.gpu_of(device).pci);
      if (!device.name.empty() && !device.cdi_name.empty() && !lost) devices.push_back(&device);
    }
    if (devices.empty()) return;
    const Vendor vendor = node_state.gpu_of(*devices.front()).vendor;
    const auto file =
        context_.options.cdi_directory / fmt::format("gpuyard-{}.json", to_string(vendor));
    if (writing_cdi_.attempt(
            [&] { write_cdi_spec(file, node::cdi_kind(vendor), "", node_state, devices); })) {
      return;
    }
    for (Device& device : node_state.devices) {
      if (!device.name.empty()) device.cdi_name.clear();
    }
  }

  void log_news(const NodeState& node_state) {
    std::set<std::string> lines{
        fmt::format("{} of {} can be given to pods",
                    std::ranges::count_if(node_state.devices, &Device::available),
                    counted(node_state.devices.size(), "device"))};
    for (const Finding& finding : node_state.findings) {
      lines.insert(fmt::format("{}: {}", to_string(finding.severity), sentence_of(finding)));
    }
    for (const auto& line : lines) {
      if (!logged_.contains(line)) log_line(line);
    }
    logged_ = std::move(lines);
  }

  /// Starts what needs the node's state, and notes whether it is ready.
  void serve() {
    const Allocator allocator = context_.options.allocator;
    if (reporter_ && !reporting_.joinable()) {
      reporting_ = std::jthread([this, &reporter = *reporter_](const std::stop_token& stop) {
        for (auto node_state = context_.node_state.get(); !stop.stop_requested();
             node_state = context_.node_state.after(node_state, stop)) {
          reporter.report(*node_state);
        }
      });
    }
    std::string obstacle;
    if (allocator != Allocator::none && reporter_ && !node_) {
      obstacle = "the Node has not been read, so no GPU is offered: it may exclude some";
      if (!std::exchange(said_waiting_, true))
        log_line("waiting for the Node, which may exclude GPUs, before offering any");
    } else if (allocator != Allocator::none && !plugins_) {
      plugins_.emplace(context_);
    }
    if (allocator == Allocator::dra && client_ && node_) {
      if (!dra_) dra_.emplace(context_, *client_, [this] { alarm_.set(true); });
      serving_dra_.attempt([&] { dra_->keep_serving(); });
      obstacle = serving_dra_.failure();
    }
    unreadiness_.set([this, obstacle] {
      if (!obstacle.empty()) return obstacle;
      const std::string complaint = plugins_ ? plugins_->complaint() : "";
      return complaint.empty() && dra_ ? dra_->complaint() : complaint;
    });
  }

  Context context_;
  std::optional<HostWatch> host_;
  std::shared_ptr<const InventoryScan> last_scan_;
  std::optional<NodeFacts> node_;                        ///< This is the Node as it was last seen.
  std::optional<std::vector<Holding>> listed_holdings_;  ///< kubelet has last answered with these.
  bool said_waiting_ = false;
  PartitionSetter partitions_{context_.root, context_.options};
  TestRunner tests_{context_.root, context_.options};
  Latest<bool> alarm_;
  Latest<Stopwatch> last_poll_;
  Latest<std::function<std::string()>> unreadiness_;
  std::set<std::string> logged_;
  RetryLogger naming_pods_{"name the pods in the metrics"};
  RetryLogger finding_tenants_{"ask kubelet which pods hold GPUs"};
  RetryLogger reading_checkpoint_{"read which pods hold GPUs from kubelet's checkpoint"};
  RetryLogger generating_cdi_{"have the vendor's toolkit write its CDI spec"};
  RetryLogger writing_cdi_{"write the CDI spec"};
  RetryLogger serving_dra_{"serve DRA"};

  std::optional<kube_api::Client> client_;
  std::optional<Reporter> reporter_;
  std::optional<DevicePlugins> plugins_;
  std::optional<DraDriver> dra_;
  std::list<http::MetricsServer> servers_;
  std::vector<std::jthread> threads_;
  std::jthread reporting_;
};

}  // namespace

void check_options(const AgentOptions& options) {
  const auto is_name = [](const std::string& text, std::size_t longest) {
    return !text.empty() && text.size() <= longest &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string::npos &&
           !contains(".-", text.substr(text.size() - 1));
  };
  if (!is_name(options.node_name, 253)) {
    throw InputError(
        fmt::format("'{}' is not a valid Node name; give --node-name", options.node_name));
  }
  if (!is_name(options.owner, 56)) {
    throw InputError("--owner takes up to 56 lower-case letters, digits, '.' and '-'");
  }
  const auto conflict = sharing_conflict(options.require_clean, options.replicas);
  if (!conflict.empty()) throw InputError(conflict);
  require_gpu_names(options.exclude);
  for (const auto& address : {options.metrics_address, options.probes_address}) {
    if (address) http::require_listening_address(*address);
  }
  (void)telemetry::prometheus_text({}, options.metrics_prefix);
  for (const auto& kind : options.label_kinds) {
    if (std::ranges::count(label_kinds(), kind) > 0) continue;
    log_line(fmt::format("--labels ignores '{}', which is not one of {}", kind,
                         join(label_kinds(), ", ")));
  }
  if (options.allocator == Allocator::dra && options.replicas > 1) {
    log_line("--replicas does not apply to DRA, where pods share a GPU by sharing its claim");
  }
}

void run_agent(const Root& root, const AgentOptions& options, const std::stop_token& stop) {
  check_options(options);
  Agent(root, options, stop).run(stop);
}

void remove_agent(const AgentOptions& options) {
  check_options(options);
  remove_reports(kube_api::Client(kube_api::load_config(options.kubeconfig)), options);
}

}  // namespace gpuyard::kube
