// How the operator's time and memory grow from 100 to 1,000 synthetic Node objects, on a real API
// server and under the chart's account.

#include <fmt/format.h>

#include <csignal>
#include <ctime>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "comparison.hpp"
#include "kube/api/mirror.hpp"
#include "kube/operator/names.hpp"
#include "kube/operator/objects.hpp"
#include "support/cluster.hpp"

namespace {

using namespace gpuyard;
using namespace kube_operator;

constexpr int rounds = 3;

/// As large as a real one, which lists its images and has many labels.
Json synthetic_node(int index) {
  Json labels = object({{names::gpu_feature, "true"}});
  Json::Array images;
  for (int i = 0; i < 40; ++i) {
    labels.set(fmt::format("feature.node.kubernetes.io/cpu-cpuid.F{}", i), "true");
    images.push_back(
        object({{"names", list({fmt::format("localhost/image{}@sha256:{:064}", i, i)})}}));
  }
  const Json info = object({{"osImage", "Ubuntu 24.04.1 LTS"},
                            {"kernelVersion", fmt::format("6.8.0-{}-generic", 50 + index % 4)}});
  const Json ready = object({{"type", "Ready"}, {"status", "True"}});
  return object(
      {{"metadata", object({{"name", fmt::format("gpu{:04}", index)}, {"labels", labels}})},
       {"status",
        object({{"nodeInfo", info}, {"images", images}, {"conditions", list({ready})}})}});
}

double cpu_seconds(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) {
    throw Error("cannot read the operator's CPU time");
  }
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double peak_megabytes(pid_t pid) {
  const std::string status = *read_file(fmt::format("/proc/{}/status", pid), 1U << 16U);
  const auto fields = words(std::string_view(status).substr(status.find("VmHWM:")));
  return parse_double(fields.at(1)).value() * 1024 / 1e6;
}

template <class Condition>
void wait_until(const char* what, Condition holds) {
  const Deadline deadline = Deadline::after(Seconds(200));
  while (!holds()) {
    if (deadline.passed()) throw Timeout(fmt::format("gave up waiting for {}", what));
    kube_api::pause_until(Deadline::after(Seconds(0.002)), {});
  }
}

struct Samples {
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
  std::vector<double> megabytes;
};

/// From the operator's start until every node is in the status; then it is all undone.
void sample(const kube_api::Client& client, int nodes, Samples& samples) {
  const kube_api::Ref ref{names::amd_com, "kube-amd-gpu", "gpus"};
  client.apply(ref, {}, "bench");
  const kube_api::Mirror configs(client, {ref.kind});
  const UniqueFd log = memory_file();
  const Stopwatch watch;
  Process process({.argv = {gpuyard::testing::build_directory() / "bin/gpuyard-kube", "operator",
                            "--image=none", "--kubeconfig=/run/kube/operator.conf",
                            "--lease-namespace=gpuyard", "--namespaces=kube-amd-gpu"},
                   .descriptors = {{2, log.get()}}});
  wait_until("the status", [&] {
    const auto config = configs.find(ref.space, ref.name);
    return config && number_at(*config, "status.driver.desiredNumber") == nodes;
  });
  samples.seconds.push_back(watch.seconds());
  samples.cpu_seconds.push_back(cpu_seconds(process.pid()));
  client.remove(ref);
  wait_until("the deletion", [&] { return configs.objects().empty(); });
  samples.megabytes.push_back(peak_megabytes(process.pid()));
  process.signal(SIGTERM);
  process.wait(Deadline::after(Seconds(30)));
}

int measure() {
  const kube_api::Client client(kube_api::load_config("/run/kube/admin.conf"));
  std::map<int, Samples> results;
  int made = 0;
  for (const int nodes : {100, 1000}) {
    while (made < nodes) client.create({kube_api::kinds::node}, synthetic_node(made++));
    for (int round = 0; round < rounds; ++round) sample(client, nodes, results[nodes]);
  }
  bench::Scoreboard board;
  const auto add = [&](const std::string& name, const char* unit, auto member) {
    board.at_most(12, name + ", 1,000 nodes against 100", unit,
                  {median(results[1000].*member), median(results[100].*member)});
  };
  add("time to take on every node", "s", &Samples::seconds);
  add("operator's CPU time", "s", &Samples::cpu_seconds);
  add("operator's peak memory", "MB", &Samples::megabytes);
  return board.finish();
}

}  // namespace

int main(int argc, char** /*argv*/) try {
  if (argc > 1) return measure();
  if (const std::string lack = gpuyard::testing::Cluster::lack(); !lack.empty()) {
    fmt::print("skipped for want of {}\n", lack);
    return 0;
  }
  gpuyard::testing::Cluster cluster(gpuyard::testing::Cluster::Parts::api);
  const auto outcome = cluster.run(R"(. tests/kube/operator/system/tools.sh
    open_kind kmm.sigs.x-k8s.io Module modules Namespaced v1beta1
    install_chart --set operator.replicas=0
    kubeconfig_of gpuyard gpuyard-operator >/run/kube/operator.conf
    bench_operator inside)");
  fmt::print("{}{}", outcome.out, outcome.err);
  return outcome.status;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
