#include "device/list.hpp"

#include <list>

#include "base/visibility.hpp"
#include "device/kernel_cache.hpp"
#include "device/stream/compiler.hpp"
#include "device/stream/toolkit.hpp"
#include "support/errors.hpp"
#include "support/gpu_doubles.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

DeviceInfo gpu(const char* id, const char* vendor, const char* pci, bool compiles = true) {
  const DeviceId parsed = DeviceId::parse(id).value();
  return {.id = parsed,
          .vendor = vendor,
          .runtime = std::string(to_string(parsed.api)),
          .pci = PciAddress::parse(pci),
          .compiles = compiles};
}

std::vector<std::string> ids(const std::vector<DeviceInfo>& devices) {
  std::vector<std::string> result;
  result.reserve(devices.size());
  for (const auto& device : devices) result.push_back(to_string(device.id));
  return result;
}

DeviceList mixed_node() {
  return detail::merge_devices({gpu("opencl:0", "amd", "0000:05:00.0"),
                                gpu("opencl:1", "nvidia", "0000:09:00.0"),
                                gpu("opencl:2", "intel", "0000:00:02.0"),
                                {.id = {Api::opencl, 3}, .device_class = DeviceClass::cpu},
                                gpu("hip:0", "amd", "0001:05:00.0"),
                                gpu("hip:1", "amd", "0001:05:00.1"),
                                gpu("cuda:0", "nvidia", "0000:09:00.0", false)},
                               {});
}

TEST(DeviceList, AGpuCountsOnceUnderAnApiThatCompiles) {
  const DeviceList list = mixed_node();
  EXPECT_THAT(ids(list.devices), ElementsAre("hip:0", "hip:1", "opencl:1", "opencl:2", "opencl:3"));
  EXPECT_THAT(ids(list.duplicates), ElementsAre("opencl:0", "cuda:0"));
}

TEST(DeviceList, SelectsByIdAddressOrClass) {
  const DeviceList list = mixed_node();
  EXPECT_THAT(ids(select_devices(list, "CUDA:0")), ElementsAre("cuda:0"));
  EXPECT_THAT(ids(select_devices(list, "1:05:00.0")), ElementsAre("hip:0", "hip:1"));
  EXPECT_THAT(ids(select_devices(list, "cpu")), ElementsAre("opencl:3"));
  EXPECT_ERROR(select_devices(list, "hip:2"), Unavailable, "there is no device hip:2");
  EXPECT_ERROR(select_devices(list, "gpu0"), InputError, "is not a valid device");
  EXPECT_ERROR(select_devices({}, "cpu"), Unavailable, "install PoCL");
}

TEST(DeviceList, AVisibilityListEndsAtItsFirstBadEntry) {
  const auto visible_positions = [](const char* value, std::size_t count) {
    const VisibilityVariables variables(std::map<std::string, std::string>{{"X", value}});
    return variables.select({"X"}, count).value().positions;
  };
  EXPECT_THAT(visible_positions("2, 0,2,7,1", 4), ElementsAre(2, 0));
  EXPECT_THAT(visible_positions("", 4), IsEmpty());
  EXPECT_THAT(visible_positions("-1", 4), IsEmpty());
}

DeviceList probe_with(const testing::Variables& variables, double timeout_seconds) {
  std::list<testing::ScopedVariable> scope;
  for (const auto& [name, value] : variables) scope.emplace_back(name.c_str(), value);
  return probe_devices(timeout_seconds);
}

TEST(Probe, HonoursVisibleDevicesAndSurvivesACrashingRuntime) {
  NEEDS(testing::have_double(Api::hip) && testing::have_double(Api::cuda), "the vendors' headers");
  auto variables =
      testing::double_variables({{Api::hip, "0000:f1:00.0"},
                                 {Api::hip, "0000:f2:00.0", "Second"},
                                 {.api = Api::cuda, .fault = "crash", .fault_in = "start"}});
  variables["ROCR_VISIBLE_DEVICES"] = "1";
  const DeviceList list = probe_with(variables, 200);
  const DeviceInfo found = select_devices(list, "f2:00.0").at(0);
  EXPECT_EQ(to_string(found.id), "hip:0");
  EXPECT_EQ(found.name, "Second");
  EXPECT_EQ(found.arch, "gfx90a");
  EXPECT_ERROR(select_devices(list, "f1:00.0"), Unavailable, "no device");
  EXPECT_THAT(list.notes, Contains(HasSubstr("cuda: listing its devices crashed")));
}

TEST(Probe, AHungRuntimeBecomesANote) {
  NEEDS(testing::have_double(Api::hip), "HIP's header");
  const DeviceList list =
      probe_with(testing::double_variables({{.fault = "hang", .fault_in = "start"}}), 0.3);
  EXPECT_THAT(list.notes, Contains(HasSubstr("hip: listing its devices did not finish")));
}

TEST(Toolkits, TheNamedOneComesFirstAndAPythonEnvironmentLast) {
  const testing::ScratchDirectory directory;
  for (const std::string name : {"python3.9", "python3.11"}) {
    create_directories(directory / "lib" / name / "site-packages/nvidia/cu13");
  }
  const testing::ScopedVariable named("CUDA_HOME", "/site");
  const testing::ScopedVariable python("CONDA_PREFIX", directory.path());
  auto paths = detail::toolkit_candidates(Api::cuda, {"x.so"});
  EXPECT_EQ(paths.front(), "/site/lib/x.so");
  std::erase_if(paths, [&](const std::string& path) {
    return path.ends_with("lib64/x.so") ||
           (path != "x.so" && !path.starts_with(directory.path().native()));
  });
  EXPECT_THAT(paths, ElementsAre("x.so", directory / "lib/x.so",
                                 directory / "lib/python3.11/site-packages/nvidia/cu13/lib/x.so",
                                 directory / "lib/python3.9/site-packages/nvidia/cu13/lib/x.so"));
}

TEST(KernelCache, ADamagedEntryIsAMiss) {
  const testing::ScratchDirectory directory;
  const testing::ScopedVariable cache("XDG_CACHE_HOME", directory.path());
  EXPECT_FALSE(detail::load_cached_code("key"));
  detail::store_cached_code("key", "some code");
  EXPECT_EQ(detail::load_cached_code("key"), "some code");
  EXPECT_FALSE(detail::load_cached_code("other key"));

  const std::filesystem::path entry =
      *std::filesystem::directory_iterator(directory / "gpuyard/kernels");
  resize_file(entry, file_size(entry) - 1);
  EXPECT_FALSE(detail::load_cached_code("key"));
}

}  // namespace
}  // namespace gpuyard
