#include "device/list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "base/environment.hpp"
#include "base/helper.hpp"
#include "base/text.hpp"
#include "device/backend.hpp"

namespace gpuyard {
namespace {

constexpr std::array apis{Api::hip, Api::cuda, Api::opencl};

bool same_gpu(const DeviceInfo& kept, const DeviceInfo& other) {
  if (kept.device_class != DeviceClass::gpu || other.device_class != DeviceClass::gpu) return false;
  // One runtime never lists a device twice: what shares an address there is a partition.
  if (kept.runtime == other.runtime || kept.vendor != other.vendor) return false;
  if (!kept.pci || !other.pci) return true;
  return may_be_at(other, *kept.pci) || may_be_at(kept, *other.pci);
}

template <class ListApi>
DeviceList collect(ListApi list_api) {
  std::vector<DeviceInfo> all;
  std::vector<std::string> notes;
  std::map<Api, std::string> failures;
  for (const Api api : apis) {
    try {
      const std::vector<DeviceInfo> devices = list_api(api);
      if (devices.empty()) notes.push_back(fmt::format("{}: it sees no device", to_string(api)));
      all.insert(all.end(), devices.begin(), devices.end());
    } catch (const Error& error) {
      notes.push_back(fmt::format("{}: {}", to_string(api), error.what()));
      failures[api] = notes.back();
    }
  }
  DeviceList list = detail::merge_devices(std::move(all), std::move(notes));
  list.failures = std::move(failures);
  return list;
}

template <class Predicate>
std::vector<DeviceInfo> matching(const std::vector<DeviceInfo>& devices, Predicate predicate) {
  std::vector<DeviceInfo> found;
  std::ranges::copy_if(devices, std::back_inserter(found), predicate);
  return found;
}

std::vector<DeviceInfo> find_devices(const DeviceList& list, std::string_view selector) {
  if (const auto id = DeviceId::parse(selector)) {
    const auto has_id = [&](const DeviceInfo& device) { return device.id == *id; };
    auto found = matching(list.devices, has_id);
    return found.empty() ? matching(list.duplicates, has_id) : found;
  }
  if (const auto pci = PciAddress::parse(selector)) {
    return matching(list.devices,
                    [&](const DeviceInfo& device) { return may_be_at(device, *pci); });
  }
  if (to_lower(selector) != "cpu") {
    throw InputError(fmt::format(
        "'{}' is not a valid device: use hip:0, cuda:0, opencl:0, a PCI address, or cpu",
        selector));
  }
  const auto cpu = std::ranges::find(list.devices, DeviceClass::cpu, &DeviceInfo::device_class);
  if (cpu == list.devices.end()) {
    if (!environment("POCL_CACHE_DIR") && !user_cache_directory("kernels")) {
      throw Unavailable(
          "there is no OpenCL CPU device, and PoCL offers none without a cache directory; set HOME "
          "or POCL_CACHE_DIR to a writable one");
    }
    throw Unavailable("there is no OpenCL CPU device; install PoCL (pocl-opencl-icd, or pocl)");
  }
  return {*cpu};
}

}  // namespace

DeviceList detail::merge_devices(std::vector<DeviceInfo> all, std::vector<std::string> notes) {
  std::ranges::sort(
      all, {}, [](const DeviceInfo& device) { return std::pair(!device.compiles, device.id); });
  DeviceList list{.notes = std::move(notes)};
  for (auto& device : all) {
    const bool seen = std::ranges::any_of(
        list.devices, [&](const DeviceInfo& kept) { return same_gpu(kept, device); });
    (seen ? list.duplicates : list.devices).push_back(std::move(device));
  }
  std::ranges::sort(list.devices, {}, &DeviceInfo::id);
  return list;
}

std::vector<DeviceInfo> detail::probe_api(Api api, Deadline deadline,
                                          const std::string& visible_as) {
  const Json request = Json::object({{"api", to_string(api)}, {"visible_as", visible_as}});
  return from_json<std::vector<DeviceInfo>>(
      call_helper("list_devices", request, deadline, "listing its devices"));
}

void detail::restrict_process_to(const std::string& visible_as) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread of the helper reads the environment yet
  if (!visible_as.empty()) ::setenv("CUDA_VISIBLE_DEVICES", visible_as.c_str(), 1);
}

DeviceList list_devices() {
  return collect([](Api api) { return detail::backend(api).list(); });
}

DeviceList probe_devices(double timeout_seconds) {
  (void)helper_program();  // a missing helper is the installation's fault, not a runtime's
  const Deadline deadline = Deadline::after(Seconds(timeout_seconds));
  std::map<Api, std::future<std::vector<DeviceInfo>>> replies;
  for (const Api api : apis) {
    replies[api] = std::async(std::launch::async, [=] { return detail::probe_api(api, deadline); });
  }
  return collect([&](Api api) { return replies[api].get(); });
}

std::vector<DeviceInfo> select_devices(const DeviceList& list, std::string_view selector) {
  auto found = find_devices(list, selector);
  if (!found.empty()) return found;
  std::vector<std::string> known = list.notes;
  for (const auto& device : list.devices) {
    known.push_back(fmt::format("{} is {}", to_string(device.id), device.name));
  }
  throw Unavailable(fmt::format("there is no device {} ({})", selector, join(known, "; ")));
}

}  // namespace gpuyard
