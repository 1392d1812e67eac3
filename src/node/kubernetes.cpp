#include "node/kubernetes.hpp"

#include "base/text.hpp"
#include "node/vendor.hpp"

namespace gpuyard::node {

Json KubernetesConventions::read_facts(const Root&, const Gpu&) const {
  return {};
}

std::string KubernetesConventions::device_id(const DescribedGpu&, std::size_t) const {
  return "";
}

std::string KubernetesConventions::device_name(const Unit&) const {
  return "";
}

Json KubernetesConventions::dra_device(const DescribedGpu&, std::size_t) const {
  return {};
}

std::string KubernetesConventions::partition_profile(const Gpu&) const {
  return "";
}

bool KubernetesConventions::is_unit_device_file(std::string_view) const {
  return false;
}

std::map<std::string, std::string> KubernetesConventions::driver_libraries(const Root&) const {
  return {};
}

std::optional<Occupancy> KubernetesConventions::read_occupancy(const Root&, const DescribedGpu&,
                                                               std::size_t) const {
  return std::nullopt;
}

std::vector<std::string> KubernetesConventions::label_kinds() const {
  return {};
}

void KubernetesConventions::add_labels(Labels&, const std::vector<DescribedGpu>&,
                                       const std::vector<std::string>&) const {}

void KubernetesConventions::add_feature_labels(Labels&, const Gpu&) const {}

void KubernetesConventions::add_unhealthy_label(Labels&, std::size_t) const {}

bool KubernetesConventions::counts_gpus(std::string_view /*resource*/) const {
  return true;
}

bool is_gpu_resource(std::string_view name) {
  return std::ranges::any_of(vendors(), [&](const GpuVendor* vendor) {
    const std::string domain = std::string(vendor->traits().name) + ".com/";
    return name.starts_with(domain) && vendor->kubernetes().counts_gpus(name.substr(domain.size()));
  });
}

std::string label_value(std::string_view text, std::size_t longest) {
  constexpr const char* marks = "._-";
  std::string value;
  for (const char letter : text) {
    if (contains("()[]", {&letter, 1})) continue;
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains(marks, {&letter, 1})) {
      value += letter;
    } else if (!value.ends_with('_')) {
      value += '_';
    }
  }
  value.erase(0, value.find_first_not_of(marks));
  value.resize(std::min(value.size(), longest));
  return value.erase(value.find_last_not_of(marks) + 1);
}

}  // namespace gpuyard::node
