#include "kube/agent/requests/test_runner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/process.hpp"
#include "base/temporary_directory.hpp"
#include "base/text.hpp"
#include "host/machine.hpp"
#include "node/vendor.hpp"

namespace gpuyard::kube {
namespace {

constexpr Seconds test_timeout{1800};
constexpr std::size_t max_record_bytes = std::size_t{16} << 20U;
constexpr std::size_t max_results_kept = 16;
constexpr const char* failures_file = "failed-gpus.json";

std::string list_of(const std::set<PciAddress>& gpus) {
  std::vector<std::string> names;
  names.reserve(gpus.size());
  for (const PciAddress& gpu : gpus) names.push_back(to_string(gpu));
  return join(names, ",");
}

/// A check that fails has no action of its own, and a reset is the first thing to try.
std::string action_of(const Json& record) {
  if (record["verdict"] != Json("fail")) return std::string(to_string(Action::none));
  for (const Json& finding : record["findings"].items()) {
    if (finding["severity"] == Json("error")) return finding.get<std::string>("action");
  }
  return std::string(to_string(Action::reset_gpu));
}

/// Kernels run only on the live host, which is then the agent's own container. That has no network
/// for RDMA, and gets the libraries of the host's driver through a directory of links.
Captured run_prove(const Root& root, const std::string& gpus, std::vector<std::string> command) {
  if (!host::is_this_machine(root)) {
    command.insert(command.end(), {"--root", root.location()});
    return capture({.argv = command}, Deadline::after(test_timeout));
  }
  const TemporaryDirectory links;
  for (const node::GpuVendor* vendor : node::vendors()) {
    for (const auto& [name, file] : vendor->kubernetes().driver_libraries(root)) {
      std::filesystem::create_symlink(file, links.path() / name);
    }
  }
  const auto others = environment("LD_LIBRARY_PATH");
  const std::string path = (others ? *others + ':' : "") + links.path().native();
  command.insert(command.end(), {"--gpus", gpus, "--nic", "none"});
  return capture({.argv = command, .environment = {{"LD_LIBRARY_PATH", path}}},
                 Deadline::after(test_timeout));
}

TestResult prove(const Root& root, const std::filesystem::path& program, const std::string& gpus,
                 const std::filesystem::path& directory) try {
  const Captured run = run_prove(root, gpus, {program, "prove", "--out", directory});
  const auto file = directory / "record.json";
  const auto text = read_file(file, max_record_bytes);
  if (!text) throw Error(fmt::format("prove {}: {}", run.status.describe(), trim(run.err)));
  const Json record = Json::parse(*text, file.native());
  const Verdict verdict = parse_verdict(record.get<std::string>("verdict"));
  auto summary = record.get<std::string>("summary");
  if (summary.ends_with('.')) summary.pop_back();  // Whoever quotes it adds more.
  return {.verdict = run.status.ok() ? verdict : worse(verdict, Verdict::unknown),
          .action = action_of(record),
          .message = std::move(summary),
          .record = file};
} catch (const std::exception& error) {
  return {.action = "none", .message = fmt::format("the test could not be run: {}", error.what())};
}

}  // namespace

void TestRunner::update(NodeState& node_state, const NodeFacts& node,
                        const std::vector<Tenant>& tenants) {
  if (!options_.test_runner && !options_.test_unhealthy) return;
  if (!std::exchange(recalled_, true)) recall_failures(node);
  std::set<PciAddress> held;
  for (const Tenant& tenant : tenants) held.insert(node_state.gpu_of(*tenant.device).pci);

  if (!test_) {
    test_ = next_test(node_state, node, held);
  } else if (!run_) {
    start(*test_, held);
  } else if (run_->wait(Deadline::after(Seconds(0)))) {
    finish(*test_, run_->take());
  }
  withhold(node_state);
  node_state.test_results = results_;
}

/// A GPU that has failed a test stays withheld through a restart of the agent.
void TestRunner::recall_failures(const NodeFacts& node) {
  const auto last = read_message<TestResult>(node.annotations);
  if (last) answered_id_ = last->id;
  RetryLogger("read which GPUs have failed a test").attempt([&] {
    const auto file = options_.record_directory / failures_file;
    const auto text = read_file(file, max_record_bytes);
    if (text.is(Absence::Cause::missing)) return;
    const Json document = Json::parse(*text, file.native());
    for (const auto& [address, why] : document["gpus"].members()) {
      if (const auto gpu = PciAddress::parse(address)) failures_[*gpu] = why.as<std::string>();
    }
  });
}

void TestRunner::store_failures() const {
  Json gpus = Json::object();
  for (const auto& [gpu, why] : failures_) gpus.set(to_string(gpu), why);
  RetryLogger("record which GPUs have failed a test").attempt([&] {
    replace_file(options_.record_directory / failures_file,
                 Json::document({{"gpus", gpus}}).pretty(), 0644);
  });
}

std::optional<TestRunner::Test> TestRunner::next_test(const NodeState& node_state,
                                                      const NodeFacts& node,
                                                      const std::set<PciAddress>& held) {
  const auto request = read_message<TestRequest>(node.annotations);
  Test test;
  if (options_.test_runner && request && request->id != answered_id_) test.id = request->id;
  for (const Device& device : node_state.devices) {
    const Gpu& gpu = node_state.gpu_of(device);
    const auto obstacle = node_state.health_of(gpu).obstacle;
    if (!obstacle) tested_while_unhealthy_.erase(gpu.pci);
    // Nothing can run on a GPU that is lost or hung.
    const bool turned_unhealthy = options_.test_unhealthy && obstacle && obstacle->gpu == gpu.pci &&
                                  node_state.health_of(gpu).verdict == Verdict::fail &&
                                  obstacle->id != "gpu-lost" && !held.contains(gpu.pci) &&
                                  !tested_while_unhealthy_.contains(gpu.pci);
    if (!test.id.empty() || turned_unhealthy) {
      (held.contains(gpu.pci) ? test.left_out : test.gpus).insert(gpu.pci);
    }
  }
  if (test.id.empty() && test.gpus.empty()) return std::nullopt;
  return test;
}

void TestRunner::start(Test& test, const std::set<PciAddress>& held) {
  for (const PciAddress& gpu : held) {
    if (test.gpus.erase(gpu) > 0) test.left_out.insert(gpu);
  }
  if (test.gpus.empty())
    return finish(test, {.action = "none", .message = "no GPU could be tested"});
  tested_while_unhealthy_.insert(test.gpus.begin(), test.gpus.end());
  std::string name =
      fmt::format("{}-{}", utc_timestamp(),
                  test.id.empty() ? list_of({*test.gpus.begin()}) : node::label_value(test.id));
  std::erase(name, ':');
  log_line("testing " + list_of(test.gpus));
  run_.emplace([root = root_, program = options_.gpuyard_program, gpus = list_of(test.gpus),
                directory = options_.record_directory / name] {
    return prove(root, program, gpus, directory);
  });
}

void TestRunner::finish(const Test& test, TestResult result) {
  result.id = test.id;
  if (!test.left_out.empty()) {
    result.verdict = worse(result.verdict, Verdict::unknown);
    result.message +=
        fmt::format("; pods hold {}, which the test left out", list_of(test.left_out));
  }
  if (!result.record.empty()) {
    note_failures(result.record, test.gpus);
    store_failures();
  }
  log_line(fmt::format("the test ended as {}: {}", to_string(result.verdict), result.message));
  if (!test.id.empty()) answered_id_ = test.id;
  if (results_.size() == max_results_kept) results_.erase(results_.begin());
  results_.push_back(std::move(result));
  run_.reset();
  test_.reset();
}

void TestRunner::note_failures(const std::string& record_file, const std::set<PciAddress>& tested) {
  RetryLogger("read the record of the last test").attempt([&] {
    const Json record = Json::parse(*read_file(record_file, max_record_bytes), record_file);
    std::map<PciAddress, Verdict> worst;
    for (const Json& check : record["checks"].items()) {
      const auto gpu = PciAddress::parse(check.get<std::optional<std::string>>("pci").value_or(""));
      if (!gpu) continue;
      const Verdict verdict = parse_verdict(check.get<std::string>("verdict"));
      worst[*gpu] = worse(worst[*gpu], verdict);
      if (verdict != Verdict::fail) continue;
      failures_[*gpu] = fmt::format("it failed the check {}, as {} records",
                                    check.get<std::string>("name"), record_file);
    }
    for (const auto& [gpu, verdict] : worst) {
      if (verdict == Verdict::pass && tested.contains(gpu)) failures_.erase(gpu);
    }
  });
}

void TestRunner::withhold(NodeState& node_state) const {
  for (Device& device : node_state.devices) {
    const PciAddress& gpu = node_state.gpu_of(device).pci;
    if (const auto failure = failures_.find(gpu); failure != failures_.end()) {
      node_state.withhold(device, {.id = "test-failed",
                                   .gpu = gpu,
                                   .evidence = failure->second,
                                   .consequence = "No pod gets it until it passes a test.",
                                   .fix = "Reset or replace the GPU, and ask for another test.",
                                   .action = Action::reset_gpu});
    } else if (test_ && test_->gpus.contains(gpu) && device.withheld.empty()) {
      device.withheld = "it is being tested";
    }
  }
}

}  // namespace gpuyard::kube
