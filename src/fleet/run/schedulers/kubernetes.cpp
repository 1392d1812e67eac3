#include "fleet/run/scheduler.hpp"
#include "gpuyard/error.hpp"

#ifdef GPUYARD_WITH_KUBE_API

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "fleet/run/protocol.hpp"
#include "kube/api/client.hpp"
#include "kube/api/yaml.hpp"
#include "node/cdi.hpp"
#include "node/kubernetes.hpp"
#include "node/vendor.hpp"

namespace gpuyard::fleet {
namespace {

using namespace kube_api;

constexpr const char* run_label = "gpuyard.io/fleet-run";

std::string text_of(const Json& value) {
  return value.as<std::optional<std::string>>().value_or("");
}

std::string obstacle_of(const Json& node) {
  if (node["spec"]["unschedulable"] == Json(true)) return "it is cordoned in Kubernetes";
  for (const Json& condition : node["status"]["conditions"].items()) {
    if (condition["type"] == Json("Ready") && condition["status"] == Json("True")) return "";
  }
  return "Kubernetes reports it as not ready";
}

Json gpus_of(const Json& node) {
  Json limits = Json::object();
  for (const auto& [name, count] : node["status"]["allocatable"].members()) {
    if (gpuyard::node::is_gpu_resource(name) && count != Json("0")) limits.set(name, count);
  }
  return limits;
}

/// Why a pod does not run, or how it ended.
std::string remark_on(const Json& status) {
  std::vector<const Json*> sources{&status};
  for (const Json& container : status["containerStatuses"].items()) {
    for (const char* state : {"waiting", "terminated"})
      sources.push_back(&container["state"][state]);
  }
  for (const Json& condition : status["conditions"].items()) {
    if (condition["type"] == Json("PodScheduled")) sources.push_back(&condition);
  }
  for (const Json* source : sources) {
    if ((*source)["reason"].is_null()) continue;
    const std::string message = text_of((*source)["message"]);
    return text_of((*source)["reason"]) + (message.empty() ? "" : ": " + message);
  }
  return "";
}

/// What a scheduler and its jobs share.
struct Cluster {
  Client client;
  std::string space;
  std::map<std::string, Json> pods;  ///< by their Job's name
  std::string trouble;               ///< with the latest listing of them
};

class KubernetesJob final : public RemoteJob {
 public:
  KubernetesJob(Cluster& cluster, const Json& body)
      : cluster_(cluster),
        name_(cluster.client.create({kinds::job, cluster.space}, body)["metadata"].get<std::string>(
            "name")) {}
  KubernetesJob(const KubernetesJob&) = delete;
  KubernetesJob& operator=(const KubernetesJob&) = delete;

  ~KubernetesJob() override {
    try {
      cluster_.client.remove({kinds::job, cluster_.space, name_});
    } catch (const Error&) {
      return;  // its own deadline will end it
    }
  }

  Update poll() override try {
    if (!cluster_.trouble.empty()) return {.remark = cluster_.trouble};
    const auto pod = cluster_.pods.find(name_);
    if (pod == cluster_.pods.end()) {
      return {.ended = had_pod_,
              .remark = had_pod_ ? "its pod was deleted"
                                 : "its Job made no pod; the namespace's events say why"};
    }
    had_pod_ = true;
    const std::string phase = text_of(pod->second["status"]["phase"]);
    Update update{.ended = phase == "Succeeded" || phase == "Failed",
                  .remark = remark_on(pod->second["status"])};
    if (phase == "Pending" || pod->second["status"]["containerStatuses"].is_null()) return update;
    const std::string log =
        cluster_.client.logs({kinds::pod, cluster_.space, text_of(pod->second["metadata"]["name"])},
                             {.container = "gpuyard"});
    if (log.size() < read_) read_ = 0;  // kubelet has rotated it
    update.output = log.substr(std::exchange(read_, log.size()));
    return update;
  } catch (const Error& error) {
    return {.remark = error.what()};
  }

 private:
  Cluster& cluster_;
  std::string name_;
  std::size_t read_ = 0;
  bool had_pod_ = false;
};

class KubernetesScheduler final : public Scheduler {
 public:
  explicit KubernetesScheduler(KubernetesOptions options)
      : options_(std::move(options)),
        cluster_{Client(load_config(options_.kubeconfig, options_.context)), options_.name_space} {
    if (cluster_.space.empty()) cluster_.space = cluster_.client.config().default_namespace;
    if (options_.pod_spec_file.empty()) return;
    const std::string& file = options_.pod_spec_file;
    const auto documents = parse_yaml(read_user_text(file, 1U << 20U), file);
    if (documents.size() != 1) throw InputError(file + " must hold one YAML document");
    extra_ = documents.front();
    for (const char* ours : {"containers", "affinity", "nodeName", "restartPolicy", "spec"}) {
      if (!extra_.contains(ours)) continue;
      throw InputError(fmt::format("{} must not set \"{}\"; it holds more members of a pod's spec",
                                   options_.pod_spec_file, ours));
    }
  }

  std::vector<Candidate> candidates() override {
    std::vector<Candidate> known;
    cluster_.client.for_each({kinds::node}, {options_.selector}, [&](const Json& node) {
      known.push_back({text_of(node["metadata"]["name"]), obstacle_of(node)});
      gpus_[known.back().host] = gpus_of(node);
    });
    return choose_candidates(std::move(known), options_.hosts, "Kubernetes");
  }

  std::unique_ptr<RemoteJob> start(const JobSpec& spec) override {
    run_ = spec.run;
    const Json labels =
        Json::object({{run_label, spec.run}, {"app.kubernetes.io/name", "gpuyard-fleet"}});
    const Json pod =
        Json::object({{"metadata", Json::object({{"labels", labels}})}, {"spec", pod_spec(spec)}});
    const auto seconds = static_cast<std::int64_t>((spec.start_timeout + spec.run_timeout).count());
    return std::make_unique<KubernetesJob>(
        cluster_,
        Json::object({{"apiVersion", kinds::job.api_version},
                      {"kind", kinds::job.name},
                      {"metadata", Json::object({{"generateName", "gpuyard-" + spec.run + '-'},
                                                 {"labels", labels}})},
                      {"spec", Json::object({{"backoffLimit", 0},
                                             {"activeDeadlineSeconds", seconds},
                                             {"ttlSecondsAfterFinished", 3600},
                                             {"template", pod}})}}));
  }

  void refresh() override try {
    std::this_thread::sleep_for(
        Seconds(1 + 0.05 * static_cast<double>(std::min<std::size_t>(cluster_.pods.size(), 100))));
    std::map<std::string, Json> pods;
    cluster_.client.for_each({kinds::pod, cluster_.space}, of_run(run_), [&](const Json& pod) {
      pods[text_of(pod["metadata"]["labels"]["job-name"])] = pod;
    });
    cluster_.pods = std::move(pods);
    cluster_.trouble.clear();
  } catch (const Error& error) {
    cluster_.trouble = error.what();
  }

  /// A pod is signalled only by deleting it, and its log goes with it.
  bool interrupt(const std::string& /*run*/) override { return false; }

  void cancel(const std::string& run) override {
    for (const Json& job : cluster_.client.list({kinds::job, cluster_.space}, of_run(run))) {
      cluster_.client.remove({kinds::job, cluster_.space, text_of(job["metadata"]["name"])});
    }
  }

 private:
  static Selector of_run(const std::string& run) { return {fmt::format("{}={}", run_label, run)}; }

  [[nodiscard]] Json pod_spec(const JobSpec& spec) const {
    // By affinity and not by nodeName, so that the pod waits for GPUs that are in use.
    Json pod = Json::parse(
        fmt::format(R"({{
      "restartPolicy": "Never", "automountServiceAccountToken": false,
      "affinity": {{"nodeAffinity": {{"requiredDuringSchedulingIgnoredDuringExecution": {{
        "nodeSelectorTerms": [{{"matchFields": [
          {{"key": "metadata.name", "operator": "In", "values": [{}]}}]}}]}}}}}},
      "containers": [{{
        "name": "gpuyard", "image": {}, "command": [{}, "fleet", "serve"],
        "env": [{{"name": "{}", "value": {}}}], "resources": {{"limits": {}}},
        "securityContext": {{"allowPrivilegeEscalation": false, "capabilities": {{"drop": ["ALL"]}}}}
      }}]}})",
                    Json(spec.host).dump(), Json(options_.image).dump(),
                    Json(options_.program.empty() ? "gpuyard" : options_.program).dump(),
                    request_variable, Json(spec.request).dump(),
                    spec.needs_gpus ? gpus_.at(spec.host).dump() : "{}"),
        "the pod");
    const auto tolerate_gpus_of = [](const node::GpuVendor* vendor) {
      return Json::object({{"key", node::cdi_kind(vendor->traits().id)}, {"operator", "Exists"}});
    };
    pod.set("tolerations", Json::array(node::vendors(), tolerate_gpus_of));
    for (const auto& [key, value] : extra_.members()) pod.set(key, value);
    return pod;
  }

  KubernetesOptions options_;
  Cluster cluster_;
  Json extra_;
  std::map<std::string, Json> gpus_;
  std::string run_;
};

}  // namespace

std::unique_ptr<Scheduler> kubernetes_scheduler(KubernetesOptions options) {
  return std::make_unique<KubernetesScheduler>(std::move(options));
}

}  // namespace gpuyard::fleet

#else

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<gpuyard::fleet::Scheduler> gpuyard::fleet::kubernetes_scheduler(
    KubernetesOptions /*options*/) {
  throw Unavailable(
      "this gpuyard was built without the headers of libcurl and yaml-cpp, which Kubernetes needs");
}

#endif
