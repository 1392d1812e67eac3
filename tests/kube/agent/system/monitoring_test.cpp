// The metrics, the alert rules and the dashboard's queries, given to Prometheus and its tool.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <regex>
#include <thread>

#include "base/process.hpp"
#include "base/text.hpp"
#include "http/metrics_server.hpp"
#include "kube/agent/metrics.hpp"
#include "kube/agent/support/nodes.hpp"
#include "support/cli.hpp"
#include "support/needs.hpp"

namespace gpuyard {
namespace {

const auto monitoring = testing::source_directory() / "deploy/monitoring";

/// Of a GPU that has every sensor, a tenant and a finding.
std::string full_metrics() {
  testing::SyntheticNode node;
  node.add(testing::AmdCard{});
  kube::NodeState node_state = testing::state_of(node.root(), {.exclude = {"9"}});
  Sample& sample = node_state.samples.begin()->second;
  sample.core_mhz = sample.activity_percent = sample.memory_used_bytes = sample.power_w = 1;
  sample.temperature_c = sample.hotspot_temperature_c = sample.memory_temperature_c = 1;
  sample.pcie_replays = 1;
  sample.ecc_corrected = 1;
  sample.throttled_seconds.fill(1);
  return metrics_text(node_state, {{node_state.devices.data(), "default", "pod", "main"}},
                      {.node_name = "n"});
}

TEST(Monitoring, EveryQueryParsesAndNamesMetricsThatAreServed) {
  NEEDS_PROGRAM("promtool");
  const testing::ScratchDirectory directory;
  const std::string metrics = full_metrics();
  const auto lint = testing::run_program(
      {"sh", "-c", R"(promtool check metrics <"$0")", directory.write("metrics", metrics)});
  EXPECT_EQ(lint.status, 0) << lint;

  const Json dashboard =
      Json::parse(*read_file(monitoring / "dashboard.json", 1 << 20), "dashboard");
  Json::Array rules;
  for (const Json& panel : dashboard["panels"].items()) {
    for (const Json& target : panel["targets"].items()) {
      rules.push_back(Json::object({{"record", "panel"}, {"expr", target["expr"]}}));
    }
  }
  EXPECT_GE(rules.size(), 10U);
  const Json group = Json::object({{"name", "dashboard"}, {"rules", rules}});
  const std::string queries =
      std::regex_replace(Json::object({{"groups", Json::Array{group}}}).dump(),
                         std::regex(R"(\$__rate_interval)"), "5m");
  const auto parsed = testing::run_program(
      {"promtool", "check", "rules", "--lint=none", directory.write("rules.yaml", queries)});
  EXPECT_EQ(parsed.status, 0) << parsed;

  const std::string all = queries + *read_file(monitoring / "alerts.yaml", 1 << 20);
  const std::regex name(R"(\b(gpu_(?!id)|gpuyard_|pcie_)\w+)");
  for (std::sregex_iterator match(all.begin(), all.end(), name), end; match != end; ++match) {
    EXPECT_THAT(metrics, ::testing::HasSubstr('\n' + match->str() + '{'));
  }
}

/// AMD's dashboards select by these labels, and take usage from one of two metrics by the model.
TEST(Monitoring, PrometheusAnswersTheKindsOfQueryInAmdsDashboards) {
  NEEDS_PROGRAM("prometheus");
  testing::SyntheticNode node;
  node.add(testing::mi300x("DPX"));
  kube::NodeState state = testing::state_of(node.root());
  Sample& sample = state.samples.begin()->second;
  sample.details = {.pcie_traffic_mbit_per_s = 900,
                    .pcie_replay_rollovers = 1,
                    .pcie_naks_sent = 2,
                    .pcie_naks_received = 3,
                    .hbm_temperature_c = {40, 42, 44, 46},
                    .die_activity_percent = {80, 80, 80, 80, 20, 20, 20, 20}};
  std::string text = metrics_text(
      state,
      {{state.devices.data(), "default", "a", "main"}, {&state.devices[1], "default", "b", "main"}},
      {.node_name = "node1"});
  http::MetricsServer exporter("0", [&] { return text; });
  const std::jthread serving([&](const std::stop_token& stop) { exporter.serve(stop); });

  const testing::ScratchDirectory directory;
  const auto address_of = [](const http::MetricsServer& server) {
    return std::string(split(server.url(), '/')[2]);
  };
  const auto config = directory.write(
      "config.yaml", fmt::format("scrape_configs: [{{job_name: gpus, scrape_interval: 200ms, "
                                 "honor_labels: true, static_configs: [{{targets: ['{}']}}]}}]",
                                 address_of(exporter)));
  const std::string address = address_of(http::MetricsServer("0", {}));
  const UniqueFd log = memory_file();
  const Process prometheus({.argv = {"prometheus", "--config.file", config, "--storage.tsdb.path",
                                     directory / "data", "--web.listen-address", address},
                            .descriptors = {{2, log.get()}}});
  const auto value_of = [&](const std::string& query) {
    const auto answer =
        testing::run_program({"promtool", "query", "instant", "http://" + address, query});
    std::smatch match;
    return std::regex_search(answer.out, match, std::regex("=> (\\S+)")) ? match.str(1) : "no data";
  };
  for (const auto end = Deadline::after(Seconds(60)); value_of("up") != "1";) {
    ASSERT_FALSE(end.passed());
    std::this_thread::sleep_for(Seconds(0.3));
  }

  const std::string node1 = R"(cluster_name=~".+", hostname="node1")";
  const auto usage = [&](const std::string& more) {
    const std::string older = R"("102-D65208-0C|102-D67305-00|102-D65209-0C")";
    return fmt::format(
        "gpu_gfx_activity{{card_model=~{0}, {1}{2}}} or "
        "gpu_gfx_busy_instantaneous{{card_model!~{0}, {1}{2}}}",
        older, node1, more);
  };
  for (const auto& [query, value] : std::map<std::string, std::string>{
           {"avg(" + usage("") + ")", "50"},
           {"avg(" + usage(R"(, pod="b")") + ")", "20"},
           {"count(group by (gpu_id, gpu_partition_id) (" + usage(R"(, pod!="")") + "))", "2"},
           {"count(group by (pod) (" + usage(R"(, pod!="")") + "))", "2"},
           {"max(gpu_hbm_temperature{" + node1 + "})", "46"},
           {"pcie_bandwidth{" + node1 + R"(, gpu_partition_id="0"})", "900"},
           {"pcie_replay_rollover_count + pcie_nack_sent_count + pcie_nack_received_count", "6"},
           {R"(count(gpu_health{driver_version="6.14.14"}))", "1"}}) {
    EXPECT_EQ(value_of(query), value) << query;
  }
}

TEST(Monitoring, AlertsFireWhenTheyShould) {
  NEEDS_PROGRAM("promtool");
  const auto outcome = testing::run_program(
      {"promtool", "test", "rules",
       testing::source_directory() / "tests/kube/agent/system/alerts_test.yaml"});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

}  // namespace
}  // namespace gpuyard
