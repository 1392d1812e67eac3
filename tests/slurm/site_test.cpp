// The checker and the generator, on the configurations that sites really have.

#include <gmock/gmock.h>

#include <future>

#include "base/text.hpp"
#include "slurm/check/check.hpp"
#include "support/cli.hpp"
#include "support/places.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class Site : public ::testing::Test {
 protected:
  void configure(const std::string& gres_conf, const std::string& nodes,
                 const std::string& directory = "/etc/slurm") const {
    if (!gres_conf.empty()) node_.write(directory + "/gres.conf", gres_conf);
    node_.write(directory + "/cgroup.conf", "ConstrainDevices=yes");
    node_.write(directory + "/slurm.conf",
                "ClusterName=c\nGresTypes=gpu\nTaskPlugin=task/cgroup\n" + nodes);
  }

  /// A snapshot must give the same report.
  [[nodiscard]] Outcome doctor(const Variables& variables = {}) const {
    Outcome outcome = run_gpuyard({"doctor", "--root", node_.path()}, variables);
    EXPECT_EQ(
        run_gpuyard({"snapshot", "--root", node_.path(), "-o", out_ / "a.tar"}, variables).status,
        0);
    EXPECT_EQ(run_gpuyard({"doctor", "--root", out_ / "a.tar"}, variables).out, outcome.out);
    return outcome;
  }

  [[nodiscard]] Outcome check() const {
    return run_gpuyard({"slurm", "check", node_.on_disk("/etc/slurm/gres.conf"), "--slurm-conf",
                        node_.on_disk("/etc/slurm/slurm.conf"), "--root", node_.path()});
  }

  [[nodiscard]] Outcome write_gres(std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"slurm", "gres", "--no-cores", "--root", node_.path(), "-o",
                                 node_.on_disk("/etc/slurm/gres.conf")});
    return run_gpuyard(flags);
  }

  [[nodiscard]] std::string gres_conf() const { return *node_.root().read("/etc/slurm/gres.conf"); }

  static constexpr const char* one_gpu = "Name=gpu File=/dev/dri/renderD128 Flags=amd_gpu_env";
  SyntheticNode node_;
  ScratchDirectory out_;
};

TEST_F(Site, TheConfigurationIsFoundWhereSlurmFindsIt) {
  node_.add(AmdCard{});
  EXPECT_THAT(doctor().out, AllOf(StartsWith("PASS"), HasSubstr("Slurm was not checked"),
                                  Not(HasSubstr("not covered: slurm"))));
  node_.write("/opt/slurm/sbin/slurmd", "");
  EXPECT_THAT(doctor().out, AllOf(StartsWith("PASS"), HasSubstr("not covered: slurm")));
  configure("", "NodeName=node1 Gres=gpu:1", "/opt/slurm/etc");
  EXPECT_THAT(doctor().out, HasSubstr("error: gpu-left-out  /opt/slurm/etc/gres.conf"));
  configure(one_gpu, "NodeName=node1 Gres=gpu:2", "/spool/conf-cache");
  node_.link("/run/slurm/conf", "/spool/conf-cache");
  EXPECT_THAT(doctor().out, HasSubstr("error: count-differs  /run/slurm/conf/gres.conf"));
  configure(one_gpu, "NodeName=node1 Gres=gpu:1", "/site");
  EXPECT_EQ(doctor({{"SLURM_CONF", "/site/slurm.conf"}}).status, 0);
  EXPECT_EQ(run_gpuyard({"doctor", "--root", node_.path(), "--slurm-conf",
                         node_.on_disk("/site/slurm.conf")})
                .status,
            0);
}

TEST_F(Site, TheNodeIsFoundUnderEveryNameThatSlurmdTries) {
  node_.add(AmdCard{});
  const auto named = [&](const std::string& name, const std::string& more = "") {
    configure("NodeName=" + name + ' ' + one_gpu, "NodeName=" + name + more + " Gres=gpu:1");
  };
  for (const char* host : {"node1", "node1.example.org"}) {
    node_.write("/proc/sys/kernel/hostname", host);
    for (const char* name : {"node1", "node[1-2].example.org", "localhost"}) {
      named(name);
      EXPECT_EQ(doctor().status, 0) << host << ' ' << name;
    }
  }
  named("alias", " NodeHostname=node1.example.org");
  EXPECT_EQ(doctor().status, 0);
  named("queue-dy-g4ad-[1-9]");
  EXPECT_EQ(doctor().status, 3);
  EXPECT_EQ(doctor({{"SLURMD_NODENAME", "queue-dy-g4ad-3"}}).status, 0);
  EXPECT_EQ(run_gpuyard({"doctor", "--root", node_.path(), "--node", "queue-dy-g4ad-3"}).status, 0);
}

TEST_F(Site, AutoDetectNeedsItsPluginExceptOnACpuNode) {
  node_.write("/usr/lib64/slurm/gpu_generic.so", "");
  configure("AutoDetect=rsmi", "NodeName=node1");
  EXPECT_EQ(check().status, 0);
  configure("AutoDetect=rsmi", "NodeName=node1 Gres=gpu:1");
  EXPECT_THAT(doctor().out, HasSubstr("error: autodetect-empty"));
  node_.add(AmdCard{});
  EXPECT_THAT(doctor().out, HasSubstr("error: autodetect-plugin-missing"));
  node_.write("/plugins/gpu_rsmi.so", "");
  configure("AutoDetect=rsmi", "NodeName=node1 Gres=gpu:1\nPluginDir=/usr/lib64/slurm:/plugins");
  EXPECT_EQ(doctor().status, 0);
}

TEST_F(Site, MagicCastlesMigLinesPass) {
  node_.add(NvidiaCard{.mig_instances = 2});
  const std::string start =
      "Name=gpu Type=3g.40gb MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap";
  configure(start + "12\n" + start + "21", "NodeName=node1 Gres=gpu:3g.40gb:2");
  EXPECT_EQ(check().status, 0) << check();
  configure(start + "12\n" + start + "12", "NodeName=node1 Gres=gpu:3g.40gb:2");
  EXPECT_THAT(check().out, AllOf(HasSubstr("duplicate-device"), HasSubstr("gpu-left-out")));
}

TEST_F(Site, OtherNodesAndResourcesKeepTheirLines) {
  node_.add(AmdCard{});
  const std::string others =
      "# ours\nNodeName=old[01-40] Name=gpu Type=v100 File=/dev/nvidia[0-3]\n"
      "Name=bandwidth Count=4G Flags=CountOnly\nAutoDetect=nvml\n";
  const std::string before =
      others + "NodeName=node[1-3] Name=gpu \\\n File=/dev/dri/renderD130 # why\n";
  configure(before, "NodeName=node[1-3] Gres=gpu:1");
  EXPECT_THAT(write_gres().err, HasSubstr("gres.conf.before-gpuyard.1"));
  EXPECT_EQ(*node_.root().read("/etc/slurm/gres.conf.before-gpuyard.1"), before + '\n');
  const std::string merged = gres_conf();
  EXPECT_THAT(
      merged,
      AllOf(StartsWith(others + "NodeName=node[2-3] Name=gpu File=/dev/dri/renderD130 # why\n"),
            HasSubstr("\nNodeName=node1 Name=gpu Type=mi210 File=/dev/dri/renderD128"),
            HasSubstr("\nNodeName=node1 AutoDetect=off\n"), HasSubstr("TaskPlugin=task/cgroup")));
  EXPECT_EQ(check().status, 0) << check();
  EXPECT_EQ(write_gres().err, "");
  EXPECT_EQ(gres_conf(), merged);

  configure("Name=gpu File=/dev/dri/renderD130", "NodeName=node[1-3] Gres=gpu:1\nNodeName=cpu1");
  EXPECT_EQ(write_gres().status, 0);
  EXPECT_THAT(gres_conf(), StartsWith("NodeName=node[2-3] Name=gpu File=/dev/dri/renderD130\n"));

  node_.write("/etc/slurm/more.conf", one_gpu);
  configure("Include more.conf", "NodeName=node1 Gres=gpu:1");
  EXPECT_EQ(write_gres().status, 2);
  EXPECT_EQ(gres_conf(), "Include more.conf\n");
}

TEST_F(Site, LikeGpusKeepTheirDifferentTypesAndTheNodeItsOtherResources) {
  for (int count = 0; count < 4; ++count) node_.add(NvidiaCard{});
  configure(
      "Name=gpu Type=x File=/dev/nvidia[0-1] # ticket\nName=gpu Type=y File=/dev/nvidia[2-3]\n"
      "Name=shard Count=16",
      "GresTypes=gpu,nic,shard\nNodeName=node1 Gres=gpu:x:2(S:0,1),gpu:y:2,shard:16");
  EXPECT_EQ(write_gres().out,
            "GresTypes=gpu,nic,shard\nNodeName=node1 Gres=gpu:x:2,gpu:y:2,shard:16\n");
  EXPECT_THAT(gres_conf(), StartsWith("# ticket\nName=shard Count=16\n"));
  EXPECT_EQ(check().status, 0) << check();
}

TEST_F(Site, AnIncludedFileIsWrittenAsPartOfTheWhole) {
  node_.add(AmdCard{});
  configure("AutoDetect=nvml\nInclude gres.d/gpu.conf",
            "NodeName=node[1-3] Gres=gpu:1\nInclude more.conf");
  node_.write("/etc/slurm/more.conf", "NodeName=cpu1");
  node_.write("/etc/slurm/gres.d/gpu.conf", "Name=gpu File=/dev/dri/renderD130");
  const auto write_into = [&](const std::string& file) {
    return run_gpuyard(
        {"slurm", "gres", "--root", node_.path(), "-o", node_.on_disk("/etc/slurm/" + file)});
  };
  EXPECT_EQ(write_into("gres.d/gpu.conf").status, 0);
  EXPECT_THAT(*node_.root().read("/etc/slurm/gres.d/gpu.conf"),
              AllOf(StartsWith("NodeName=node[2-3] Name=gpu File=/dev/dri/renderD130\n"),
                    HasSubstr("\nNodeName=node1 AutoDetect=off\n")));
  for (const char* file : {"slurm.conf", "cgroup.conf", "more.conf"})
    EXPECT_THAT(write_into(file).err, HasSubstr("would replace the input")) << file;
}

// Slurm 22.05's slurmd -G stops on each of these, or offers no GPU.
TEST_F(Site, WhatStopsSlurmdOutsideTheGpuLinesFails) {
  node_.add(AmdCard{});
  const std::string node = "NodeName=node1 Gres=gpu:1";
  const std::string gpu = one_gpu + std::string("\n");
  for (const auto& [gres, nodes, id] : std::vector<std::array<std::string, 3>>{
           {gpu + "Name=nic Count=x", node, "count-mismatch"},
           {gpu + "Name=nic File=/dev/absent", node, "device-missing"},
           {gpu + "Name=nic File=/dev/kfd\nName=nic Count=2", node, "file-missing"},
           {"Name=gpu File=dev/dri/renderD128 Flags=amd_gpu_env", node, "device-missing"},
           {gpu, node + "\nGresTypes=GPU", "gres-type-missing"},
           {gpu, node + "\nNodeName=node[1-2]", "node-repeated"}}) {
    configure(gres, nodes);
    EXPECT_THAT(check().out, HasSubstr("error: " + id)) << gres << nodes;
  }
  configure(gpu + "Name=bandwidth Count=4T\nName=nic File=/dev/kfd", node);
  EXPECT_EQ(doctor().status, 0);
  for (const auto& [line, finding] : std::vector<std::pair<std::string, std::string>>{
           {"ConstrainCores=maybe", "error: syntax"},
           {"Bogus=1", "warning: unknown-key"},
           {"CgroupPlugin=disabled", "warning: devices-unconstrained"}}) {
    node_.write("/etc/slurm/cgroup.conf", "ConstrainDevices=yes\n" + line);
    EXPECT_THAT(doctor().out, HasSubstr(finding)) << line;
  }
}

TEST_F(Site, NodesThatWriteOneFileAtOnceAllKeepTheirLines) {
  std::vector<std::future<int>> writers;
  writers.reserve(6);
  for (int number = 0; number < 6; ++number) {
    writers.push_back(std::async(std::launch::async, [this, number] {
      SyntheticNode node("gpu" + std::to_string(number));
      node.add(AmdCard{});
      return run_gpuyard({"slurm", "gres", "--root", node.path(), "-o", out_ / "gres.conf"}).status;
    }));
  }
  for (auto& writer : writers) EXPECT_EQ(writer.get(), 0);
  for (int number = 0; number < 6; ++number)
    EXPECT_THAT('\n' + out_.read("gres.conf"),
                HasSubstr("\nNodeName=gpu" + std::to_string(number) + " Name=gpu"));
  EXPECT_THAT(out_.read("gres.conf"), Not(HasSubstr("\nName=gpu")));
}

TEST_F(Site, TypesTellVariantsApartButOneInUseStays) {
  for (const char* model : {"NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB",
                            "NVIDIA A100 80GB PCIe", "NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe",
                            "Quadro RTX 6000", "NVIDIA RTX 6000 Ada Generation"})
    node_.add(NvidiaCard{.model = model});
  const auto gres = [&] {
    return run_gpuyard({"slurm", "gres", "--json", "--root", node_.path()})
        .json()
        .get<std::string>("gres");
  };
  EXPECT_EQ(gres(),
            "gpu:a100:1,gpu:a100_80gb:1,gpu:a100_pcie_80gb:1,gpu:h100:1,gpu:h100_pcie:1,gpu:rtx_"
            "6000:1,gpu:rtx_6000_ada:1");
  configure("Name=gpu Type=a100 File=/dev/nvidia[0-2]\nName=gpu Type=3090 File=/dev/nvidia4", "");
  EXPECT_THAT(gres(), StartsWith("gpu:a100:3,gpu:h100:1,gpu:3090:1,"));
}

TEST_F(Site, NewPartitionsGetANewType) {
  node_.add(mi300x("DPX"));
  configure("Name=gpu Type=mi300x File=/dev/dri/renderD128", "NodeName=node1 Gres=gpu:mi300x:1");
  EXPECT_THAT(write_gres().out, HasSubstr("Gres=gpu:mi300x_dpx:2"));
}

TEST_F(Site, ANodeWithFewerGpusThanItsLikeIsNamed) {
  std::vector<std::string> arguments{"slurm", "gres"};
  for (const std::string name : {"short", "whole1", "whole2"}) {
    if (name != "whole2") node_.add(AmdCard{});
    node_.write("/proc/sys/kernel/hostname", name);
    arguments.push_back(out_ / name);
    ASSERT_EQ(run_gpuyard({"snapshot", "--root", node_.path(), "-o", arguments.back()}).status, 0);
  }
  EXPECT_THAT(run_gpuyard(arguments).err,
              HasSubstr("short: only 1 GPU, fewer than the 2 of the comparable whole[1-2]"));
  configure("", "NodeName=whole2 Gres=gpu:3");
  EXPECT_THAT(write_gres().err, HasSubstr("fewer than the 3 that Slurm knows"));
}

TEST(Manual, ListsEveryFindingOfSlurm) {
  const std::string page = *Root::open(source_directory()).read("/docs/slurm.md");
  for (const std::string_view id : slurm::finding_ids())
    EXPECT_TRUE(contains(page, '`' + std::string(id) + '`')) << id;
}

}  // namespace
}  // namespace gpuyard::testing
