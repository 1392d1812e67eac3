#include <gmock/gmock.h>

#include "base/shell.hpp"
#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/property.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class SetupPlan : public ::testing::Test {
 protected:
  /// Always on a replayed node, so that nothing here can change this machine.
  testing::Outcome setup(std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"setup", "--root", node_.path()});
    return testing::run_gpuyard(flags, {{"GPUYARD_READ_ONLY", "1"}});
  }

  testing::SyntheticNode node_{"node1", {.cores_per_socket = 1, .threads_per_core = 1}};
  testing::ScratchDirectory out_;
};

TEST_F(SetupPlan, FollowsTheNodesGpusAndDistribution) {
  EXPECT_THAT(setup({}).err, HasSubstr("--vendor amd"));
  node_.add(testing::AmdCard{.driver = ""});
  const Json plan = setup({"--json"}).json();
  EXPECT_EQ(
      Json::array(plan["steps"].items(), [](const Json& step) { return step["id"]; }).dump(),
      R"(["key","repository","headers","driver","access","tools","runtime","libraries","reboot"])");
  EXPECT_THAT(setup({}).out, AllOf(HasSubstr("/amdgpu/30.30/el/9.6/main/x86_64/"),
                                   HasSubstr("kernel-devel-matched-$kernel"), HasSubstr("0660")));
  EXPECT_THAT(setup({"--driver", "inbox", "--blacklist", "--driver-only", "--access", "all"}).out,
              AllOf(Not(HasSubstr("dkms")), Not(HasSubstr("hip")), HasSubstr("blacklist_module"),
                    HasSubstr("0666")));
}

TEST_F(SetupPlan, EveryDistributionGetsItsRepositoryAndACleanScript) {
  NEEDS_PROGRAM("shellcheck");
  std::vector<std::string> scripts{"shellcheck"};
  for (const auto& [name, amd, nvidia] : std::vector<std::array<std::string, 3>>{
           {"rhel-9.4", "30.30/el/9.4/main", "rhel9/x86_64"},
           {"alma9.6", "epel-release", "nvidia-driver:open-dkms"},
           {"rocky-8.10", "graphics/7.2/el/8/main", "extra_repository=powertools"},
           {"ubuntu:24.04", "30.30/ubuntu noble main", "ubuntu2404/x86_64/ /"},
           {"debian-12", "30.30/ubuntu jammy main", "debian12/x86_64/3bf863cc.pub"},
           {"sles-15.7", "30.30/sle/15.7/main", "/etc/zypp/repos.d/nvidia.repo"}}) {
    EXPECT_THAT(setup({"--vendor", "amd", "--distribution", name}).out, HasSubstr(amd));
    EXPECT_THAT(setup({"--vendor", "nvidia", "--distribution", name}).out, HasSubstr(nvidia));
    scripts.push_back(out_ / name);
    EXPECT_EQ(setup({"--vendor", "amd", "--vendor", "nvidia", "--libraries", "yes",
                     "--fabric-manager", "--distribution", name, "--script", scripts.back()})
                  .status,
              0);
  }
  const auto checked = testing::run_program(scripts);
  EXPECT_EQ(checked.status, 0) << checked;
}

TEST_F(SetupPlan, AmdsDirectoryForEl8FollowsTheDriversVersion) {
  for (const auto& [version, path] : {std::pair("30.30", "amdgpu/30.30/el/8/main"),
                                      std::pair("6.4.1", "amdgpu/6.4.1/el/8.10/main"),
                                      std::pair("6.1.1", "amdgpu/6.1.1/rhel/8.10/main")}) {
    EXPECT_THAT(
        setup({"--vendor", "amd", "--distribution", "rocky-8.10", "--driver-version", version}).out,
        HasSubstr(path));
  }
}

TEST_F(SetupPlan, AGpuBeforeTuringGetsTheLastClosedDriver) {
  node_.add(testing::NvidiaCard{.device_id = 0x15f8, .driver = "nouveau"});
  EXPECT_THAT(setup({}).out, AllOf(HasSubstr("nvidia-driver:580-dkms"), HasSubstr("cuda-drivers"),
                                   HasSubstr("cuda-nvrtc-12-9")));
}

TEST_F(SetupPlan, ABoardWithSwitchesGetsFabricManagerAtTheDriversVersion) {
  node_.add(testing::NvidiaCard{.driver = ""});
  EXPECT_THAT(setup({}).out,
              AllOf(Not(HasSubstr("fabric")), HasSubstr("enable_service nvidia-persistenced"),
                    HasSubstr("libcublas-13-1")));
  node_.add_pci_device("0000:05:00.0", 0x10de, 0x22a3, 0x068000, "");
  EXPECT_THAT(setup({}).out,
              AllOf(HasSubstr("install_for_driver nvidia nvidia-fabricmanager\n"),
                    HasSubstr("enable_service nvidia-fabricmanager"), Not(HasSubstr("nvlsm"))));
  EXPECT_THAT(setup({"--driver-version", "570", "--distribution", "ubuntu-24.04"}).out,
              HasSubstr("nvidia nvidia-fabricmanager-570"));
}

TEST_F(SetupPlan, ABoardOfB200AlsoGetsTheSubnetManager) {
  for (int gpu = 0; gpu < 8; ++gpu)
    node_.add(testing::NvidiaCard{.device_id = 0x2901, .driver = ""});
  EXPECT_THAT(setup({}).out, AllOf(HasSubstr("nvlsm"), HasSubstr("load_module_at_boot ib_umad")));
}

TEST_F(SetupPlan, CudaFollowsTheDriversBranchOrIsRefused) {
  node_.add(testing::NvidiaCard{.driver = ""});
  EXPECT_THAT(setup({"--driver-version", "570"}).out,
              AllOf(HasSubstr("cuda-nvrtc-12-8"), HasSubstr("+cuda12.")));
  EXPECT_THAT(setup({"--driver-version", "535.247.01"}).out, HasSubstr("cuda-nvrtc-12-2"));
  EXPECT_THAT(setup({"--driver-version", "570", "--runtime-version", "13.0"}).err,
              HasSubstr("does not run on branch 570"));
  EXPECT_THAT(setup({"--driver-version", "470"}).err, HasSubstr("too old"));
}

TEST_F(SetupPlan, NewerReleasesHavePlansWhereTheVendorSupportsThem) {
  EXPECT_THAT(setup({"--vendor", "nvidia", "--distribution", "amzn-2023"}).out,
              AllOf(HasSubstr("amzn2023/x86_64"), Not(HasSubstr("epel"))));
  EXPECT_THAT(setup({"--vendor", "amd", "--distribution", "amzn-2023"}).err,
              HasSubstr("no AMD plan"));
  EXPECT_THAT(setup({"--vendor", "nvidia", "--distribution", "rocky-10.0"}).err,
              HasSubstr("--key-fingerprint"));
  EXPECT_THAT(setup({"--vendor", "nvidia", "--distribution", "rocky-10.0", "--key-fingerprint",
                     std::string(40, 'A')})
                  .out,
              AllOf(HasSubstr("rhel10/x86_64"), Not(HasSubstr("enable_stream"))));
}

TEST_F(SetupPlan, ASnapshotsPlanIsNeverApplied) {
  node_.add(testing::AmdCard{});
  for (const char* action : {"--apply", "--undo"}) {
    const auto outcome = setup({action});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("plan for a snapshot"));
  }
}

TEST_F(SetupPlan, TextThatCouldBecomeCodeIsRefused) {
  node_.add(testing::AmdCard{});
  for (const char* flag : {"--driver-version", "--runtime-version", "--kernel", "--group", "--user",
                           "--repository", "--key-url", "--key-fingerprint"}) {
    for (const char* text : {"https://x/$(id)", "a\nb", "a\", RUN=\"x"}) {
      EXPECT_EQ(setup({"--script", flag, text}).status, 2) << flag << ' ' << text;
    }
  }
  EXPECT_THAT(setup({"--driver-version", "7.2"}).err, HasSubstr("a version of ROCm"));
  node_.write("/etc/os-release", "ID=rocky\nVERSION_ID=\"9.6; id\"");
  EXPECT_EQ(setup({"--script"}).status, 2);
  node_.write("/etc/os-release", "ID=arch\nVERSION_ID=1");
  EXPECT_THAT(setup({}).err, HasSubstr("no AMD plan for arch"));
}

TEST(Shell, AQuotedWordReachesTheCommandUnchanged) {
  testing::check_property(40, [](std::string text) {
    std::erase(text, '\0');
    RC_ASSERT(testing::run_program({"sh", "-c", "printf %s " + shell_quote(text)}).out == text);
  });
}

}  // namespace
}  // namespace gpuyard
