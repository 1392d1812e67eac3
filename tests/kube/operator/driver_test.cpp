#include "base/text.hpp"
#include "fixtures.hpp"
#include "kube/operator/driver/module.hpp"
#include "kube/operator/driver/revision.hpp"
#include "kube/operator/driver/system.hpp"
#include "kube/operator/workloads.hpp"
#include "support/scratch.hpp"

namespace gpuyard::kube_operator {
namespace {

constexpr const char* coreos = "Red Hat Enterprise Linux CoreOS 416.94.202406251923-0 (Plow)";

const Json& mappings(const DriverPlan& plan) {
  return at(plan.children.back().body, "spec.moduleLoader.container.kernelMappings");
}

TEST(System, IsNamedFromWhatKubeletReports) {
  for (const auto& [image, name] : Labels{{"Ubuntu 24.04.1 LTS", "ubuntu-24.04"},
                                          {"Debian GNU/Linux 12 (bookworm)", "debian-12"},
                                          {"AlmaLinux 9.4 (Seafoam Ocelot)", "almalinux-9.4"},
                                          {"Red Hat Enterprise Linux 10.0 (Coughlan)", "rhel-10.0"},
                                          {"SUSE Linux Enterprise Server 15 SP7", "sles-15.7"},
                                          {"SUSE Linux Enterprise Server 16.0", "sles-16.0"},
                                          {coreos, "coreos-9.4"}}) {
    EXPECT_EQ(system_name(image, "5.14.0-427.22.1.el9_4.x86_64"), name);
    EXPECT_TRUE(system_named(name)) << name;
  }
  for (const char* name : {"", "ubuntu-18.04", "rhel-8.10", "rhel-9", "rhel-9.4x", "coreos-"}) {
    EXPECT_FALSE(system_named(name)) << name;
  }
}

TEST(Driver, EachKernelGetsAMappingAndEachOddNodeAReason) {
  std::vector nodes{gpu_node("a"),
                    gpu_node("b"),
                    gpu_node("c", "Debian GNU/Linux 13 (trixie)", "6.12.48+deb13-amd64"),
                    gpu_node("clash", "Ubuntu 24.04 LTS"),
                    gpu_node("talos", "Talos (v1.9.0)", "6.12.5-talos"),
                    gpu_node("mint", "Linux Mint 22", "6.8.0-38-generic"),
                    gpu_node("own", "Talos (v1.9.0)", "6.12.5-talos")};
  nodes[5].labels[names::driver_os] = "ubuntu-24.04";
  nodes[6].labels[names::driver_os] = "in-tree";
  const auto plan =
      plan_driver(config_from("driver: {image: r/d, version: '7.0'}"), pointers(nodes), {});
  EXPECT_EQ(mappings(plan).items().size(), 3U);
  EXPECT_EQ(
      at(plan.children.back().body, "spec.moduleLoader.container.modprobe.modulesLoadingOrder"),
      list({"amdgpu", "amdttm", "amdkcl"}));
  EXPECT_EQ(plan.images, (Labels{{"a", "r/d:ubuntu-22.04-5.15.0-94-generic-7.0"},
                                 {"b", "r/d:ubuntu-22.04-5.15.0-94-generic-7.0"},
                                 {"c", "r/d:debian-13-6.12.48_deb13-amd64-7.0"},
                                 {"mint", "r/d:ubuntu-24.04-6.8.0-38-generic-7.0"}}));
  EXPECT_THAT(plan.unsupported, ElementsAre(::testing::Pair("clash", HasSubstr("kernel alone")),
                                            ::testing::Pair("talos", HasSubstr("Talos"))));
}

TEST(Driver, ADefaultVersionSuitsTheKernelAndThenStays) {
  const auto version = [](const std::string& kernel, const std::string& current) {
    std::vector nodes{gpu_node("a", coreos, kernel)};
    const Json live =
        kube_api::parse_yaml("spec: {moduleLoader: {container: {version: '" + current + "'}}}", "")
            .at(0);
    return plan_driver(config_from("", names::amd_io, true), pointers(nodes),
                       {.openshift = true, .live = live})
        .version;
  };
  EXPECT_EQ(version("5.14.0-284.el9_2.x86_64", ""), "el9-6.1.1");
  EXPECT_EQ(version("5.14.0-570.el9_6.x86_64", ""), "30.30");
  EXPECT_EQ(version("5.14.0-570.el9_6.x86_64", "6.4"), "6.4");
}

TEST(Driver, WithNoVersionGivenTakesThatOfMostNodes) {
  const auto config = config_from("");
  std::vector nodes{gpu_node("a"), gpu_node("b"), gpu_node("c")};
  nodes[0].labels[config.version_label()] = "6.1.3";
  nodes[1].labels[config.version_label()] = nodes[2].labels[config.version_label()] = "6.3.3";
  const auto plan = plan_driver(config, pointers(nodes), {});
  EXPECT_EQ(plan.revision, "6.3.3");
  // The driver that those nodes run is KMM's own, and must not be removed as if it were the host's.
  EXPECT_FALSE(mappings(plan).at(0).contains("inTreeModulesToRemove"));
}

TEST(Driver, IsSpeltAsByAmdsOperator) {
  std::vector nodes{gpu_node("a", coreos, "5.14.0-427.el9_4.x86_64"),
                    gpu_node("b", "Ubuntu 22.04", "5.15.0-76-generic+")};
  nodes[1].labels[names::virtual_gpu_feature] = "true";
  const auto plan = plan_driver(
      config_from(
          "driver: {image: r/d, version: '7'}, commonConfig: {imageRegistrySecrets: [{name: s}]}"),
      pointers(nodes), {});
  EXPECT_EQ(plan.images, (Labels{{"a", "r/d:coreos-416.94-5.14.0-427.el9_4.x86_64-7"},
                                 {"b", "r/d:ubuntu-22.04-5.15.0-76-generic-7"}}));
  EXPECT_EQ(text_at(mappings(plan).at(1), "literal"), "5.15.0-76-generic");
  const Json& module = plan.children.back().body;
  EXPECT_EQ(text_at(module, "spec.imageRepoSecret.name"), "s");
  EXPECT_EQ(at(module, "spec.moduleLoader.container.modprobe.parameters"),
            list({"ip_block_mask=0x7f"}));
}

TEST(Driver, GetsANewRevisionForEachSettingThatKmmReloadsFor) {
  std::vector nodes{gpu_node("a")};
  const auto first = config_from("driver: {version: '7'}");
  const Json live = plan_driver(first, pointers(nodes), {}).children.back().body;
  nodes[0].labels[first.version_label()] = "7";
  LoadSettings(first, live).record(nodes[0]);
  const auto revision = [&](const std::string& edit) {
    return plan_driver(config_from("driver: {version: '7', " + edit + '}'), pointers(nodes),
                       {.live = live})
        .revision;
  };
  for (const char* edit :
       {"image: r/e", "kernelModuleConfig: {parameters: [a]}",
        "kernelModuleConfig: {loadArgs: [-v]}", "kernelModuleConfig: {unloadArgs: [-v]}",
        "imageRegistryTLS: {insecure: true}"}) {
    EXPECT_NE(revision(edit), "7") << edit;
    EXPECT_EQ(driver_version(revision(edit)), "7") << edit;
  }
  for (const char* edit : {"imageRegistrySecret: {name: s}", "imageBuild: {gpgKeyURL: k}"}) {
    EXPECT_EQ(revision(edit), "7") << edit;
  }
}

TEST(Driver, KeepsTolerationsThatAnOldKmmWouldReloadFor) {
  std::vector nodes{gpu_node("a")};
  const auto plan = [&](const std::string& account, bool old_kmm) {
    const Json live =
        kube_api::parse_yaml(
            "spec: {tolerations: [{key: k, operator: Exists}], moduleLoader: "
            "{serviceAccountName: " +
                account + ", container: {version: '7', modprobe: {moduleName: amdgpu}}}}",
            "")
            .at(0);
    return plan_driver(config_from(""), pointers(nodes),
                       {.tolerations_are_fixed = old_kmm, .live = live});
  };
  EXPECT_THAT(at(plan("gpuyard-driver", true).children.back().body, "spec.tolerations").dump(),
              HasSubstr(R"("k")"));
  EXPECT_TRUE(plan("gpuyard-driver", true).taints_unload);
  EXPECT_FALSE(plan("amd-gpu-operator-kmm-module-loader", true).taints_unload);
  EXPECT_FALSE(plan("gpuyard-driver", false).taints_unload);
}

TEST(Driver, KeepsTheCoreosTagThatItsNodesRun) {
  std::vector nodes{
      gpu_node("a", "Red Hat Enterprise Linux CoreOS 9.4", "5.14.0-427.el9_4.x86_64")};
  const auto config = config_from("driver: {image: r/d, version: '7'}");
  const Json live = plan_driver(config, pointers(nodes), {}).children.back().body;
  nodes[0].os_image = coreos;
  EXPECT_EQ(plan_driver(config, pointers(nodes), {.live = live}).images.at("a"),
            "r/d:coreos-9.4-5.14.0-427.el9_4.x86_64-7");
}

TEST(Driver, AMinorUpdateOfOneNodesSystemStartsNoUpgrade) {
  const std::string kernel = "5.14.0-427.el9_4.x86_64";
  std::vector nodes{gpu_node("a", "Rocky Linux 9.4", kernel),
                    gpu_node("b", "Rocky Linux 9.4", kernel)};
  const auto config = config_from("driver: {image: r/d, version: '7'}");
  const DriverPlan before = plan_driver(config, pointers(nodes), {});
  for (Node& node : nodes) {
    node.labels[config.version_label()] = "7";
    LoadSettings(config, before.children.back().body).record(node);
  }
  nodes[0].os_image = "Rocky Linux 9.5";
  const DriverPlan after =
      plan_driver(config, pointers(nodes), {.live = before.children.back().body});
  EXPECT_EQ(after.revision, "7");
  EXPECT_EQ(after.images, before.images);
}

/// Runs the Dockerfile's RUN instruction that holds `mark`, up to `end`, after `prelude`.
testing::Outcome run_instruction(System::Family family, const std::string& mark,
                                 const std::string& end, const std::string& prelude) {
  const std::string text = dockerfile(family, false);
  const std::size_t start = text.rfind("RUN ", text.find(mark)) + 4;
  return testing::run_program(
      {"sh", "-c", prelude + '\n' + text.substr(start, text.find(end, start) - start)});
}

TEST(Recipe, TriesEachPathOfAmdsRepositoryAndFedoraOnlyIfItMust) {
  const auto downloads = [](const std::string& served, const std::string& more = "") {
    const auto outcome = run_instruction(System::Family::coreos, "repomd.xml", "rpm --define", R"(
      KERNEL_FULL_VERSION=5.14.0-284.el9_2.x86_64 DRIVERS_VERSION=el9-6.1.1 REPO_URL=amd
      curl() { case $* in *"/6.1.1/)" + served + R"(/main/"*) ;; *) false ;; esac; }
      rpm() { echo "rpm $*"; }
      dnf() { echo "dnf $*"; }
      )" + more);
    return outcome.out + outcome.err;
  };
  for (const std::string path : {"el/9.2", "rhel/9.2", "el/9"}) {
    EXPECT_THAT(downloads(path),
                AllOf(HasSubstr("amdgpu,amd/amdgpu/6.1.1/" + path + "/main/x86_64 "),
                      Not(HasSubstr("fedora"))));
  }
  EXPECT_THAT(downloads("none"),
              HasSubstr("there is no driver el9-6.1.1 at: amd/amdgpu/6.1.1/el/9.2/"));
  EXPECT_THAT(downloads("none", "PACKAGE_REPO_URL=mirror"), HasSubstr("amdgpu,mirror dkms"));
  EXPECT_THAT(
      downloads("el/9", R"(dnf() { case $* in *amdgpu,*" dkms") false ;; *) echo "$*" ;; esac; })"),
      HasSubstr("fedoraproject.org/pub/epel/9/"));
}

TEST(Recipe, AddsSuiteAndComponentOnlyToABareUrl) {
  const auto source = [](const std::string& url) {
    return run_instruction(
               System::Family::deb, "deb [arch", ">/etc/apt/sources",
               "mkdir() { :; }; curl() { :; }; RELEASE=jammy PACKAGE_REPO_URL='" + url + "'")
        .out;
  };
  EXPECT_THAT(source("http://m/ubuntu"), ::testing::EndsWith("] http://m/ubuntu jammy main\n"));
  EXPECT_THAT(source("http://m/ubuntu noble main"),
              ::testing::EndsWith("] http://m/ubuntu noble main\n"));
}

TEST(Blacklist, ChangesOnlyAFileThatAnOperatorHasWritten) {
  const testing::ScratchDirectory directory;
  const auto run = [&](bool present) {
    const Child pod = modprobe_pod(config_from(""), {}, gpu_node("a"), "f", present);
    auto command = at(pod.body, "spec.containers").at(0).get<std::vector<std::string>>("command");
    command.at(3) = directory / "f";
    return testing::run_program(command).status;
  };
  EXPECT_EQ(run(true), 0);
  EXPECT_EQ(directory.read("f"), "# added by gpu operator\nblacklist amdgpu\n");
  EXPECT_EQ(run(false), 0);
  EXPECT_FALSE(exists(directory / "f"));
  directory.write("f", "options amdgpu noretry=0\n");
  EXPECT_EQ(run(true), 1);
  EXPECT_EQ(run(false), 0);
  EXPECT_EQ(directory.read("f"), "options amdgpu noretry=0\n");
}

TEST(Driver, EveryDockerfileDeclaresItsArgumentsAndIsValidShell) {
  for (const char* source_image : {"true", "false"}) {
    for (const char* system :
         {"ubuntu-22.04", "rocky-9.6", "sles-15.6", "sles-16.0", "coreos-9.6"}) {
      std::vector nodes{gpu_node("a")};
      nodes[0].labels[names::driver_os] = system;
      const auto config = config_from(std::string("driver: {useSourceImage: ") + source_image +
                                      ", imageBuild: {packageRepoURL: p, gpgKeyURL: '$(marker)'}}");
      const auto plan = plan_driver(config, pointers(nodes), {});
      const std::string text = text_at(plan.children.front().body, "data.dockerfile");
      EXPECT_FALSE(contains(text, "marker"));
      for (const auto& argument : at(mappings(plan).at(0), "build.buildArgs").items()) {
        EXPECT_THAT(text, HasSubstr("ARG " + text_at(argument, "name") + "\n")) << system;
      }
      // To a shell, each instruction is a command whose arguments are the script.
      const auto outcome = testing::run_program({"sh", "-nc", text});
      EXPECT_EQ(outcome.status, 0) << system << outcome;
    }
  }
}

}  // namespace
}  // namespace gpuyard::kube_operator
