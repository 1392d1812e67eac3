#include "kube/operator/upgrade/gpu_holders.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "kube/operator/names.hpp"
#include "kube/operator/node.hpp"

namespace gpuyard::kube_operator {
namespace {

namespace kinds = kube_api::kinds;

constexpr const char* not_ended = "status.phase!=Succeeded,status.phase!=Failed";

bool requests_gpu(const Json& container) {
  return std::ranges::any_of(at(container, "resources.limits").members(), [](const auto& limit) {
    return is_gpu_resource(limit.first) && limit.second != Json("0");
  });
}

bool mounts_gpu(const Json& volume) {
  const std::string path =
      std::filesystem::path(text_at(volume, "hostPath.path") + '/').lexically_normal();
  return path.starts_with("/dev/dri/") || path == "/dev/kfd/";
}

bool names_cdi_gpu(const Json::Member& annotation) {
  return annotation.first.starts_with("cdi.k8s.io/") &&
         contains(annotation.second.dump(), "amd.com/gpu");
}

}  // namespace

std::string name_of_pod(const Json& pod) {
  return text_at(pod, "metadata.namespace") + '/' + text_at(pod, "metadata.name");
}

std::vector<Json> GpuHolders::pods_on(const std::string& node) const {
  return client_.list({kinds::pod}, {.fields = "spec.nodeName=" + node + ',' + not_ended});
}

bool GpuHolders::claims_gpu(const Json& pod) const {
  // The spec names a claim that was made beforehand, and the status one made from a template.
  const Json claims =
      joined(at(pod, "spec.resourceClaims"), at(pod, "status.resourceClaimStatuses"));
  return std::ranges::any_of(claims.items(), [&](const Json& entry) {
    const std::string name = text_at(entry, "resourceClaimName");
    if (name.empty()) return false;
    const auto claim =
        client_.find({kinds::resource_claim, text_at(pod, "metadata.namespace"), name});
    // A claim that cannot be read, as in an older version of the API, may well be for a GPU.
    return !claim || std::ranges::any_of(at(*claim, "status.allocation.devices.results").items(),
                                         [](const Json& device) {
                                           return text_at(device, "driver") == names::dra_driver;
                                         });
  });
}

bool GpuHolders::holds_gpu(const Json& pod) const {
  return std::ranges::any_of(at(pod, "spec.containers").items(), requests_gpu) ||
         std::ranges::any_of(at(pod, "spec.initContainers").items(), requests_gpu) ||
         std::ranges::any_of(at(pod, "spec.volumes").items(), mounts_gpu) ||
         std::ranges::any_of(at(pod, "metadata.annotations").members(), names_cdi_gpu) ||
         claims_gpu(pod);
}

std::vector<std::string> GpuHolders::on(const std::string& node) const {
  std::vector<std::string> holders;
  for (const Json& pod : pods_on(node)) {
    if (holds_gpu(pod)) holders.push_back(name_of_pod(pod));
  }
  return holders;
}

bool GpuHolders::busy(const std::string& node) {
  if (stale_.passed()) {
    const Stopwatch listing;
    busy_nodes_.clear();
    client_.for_each({kinds::pod}, {.fields = not_ended}, [&](const Json& pod) {
      const std::string where = text_at(pod, "spec.nodeName");
      if (!where.empty() && !busy_nodes_.contains(where) && holds_gpu(pod))
        busy_nodes_.insert(where);
    });
    stale_ = Deadline::after(Seconds(1 + 50 * listing.seconds()));
  }
  return busy_nodes_.contains(node);
}

}  // namespace gpuyard::kube_operator
