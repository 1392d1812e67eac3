// A differential test. Each seed makes a configuration for a synthetic node, in a random style and
// often with one fault. gpuyard must fail it exactly if the real Slurm refuses it, or if its jobs
// get other GPUs than they should. The test has no opinion of its own on which configurations work.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "base/text.hpp"
#include "node/slurm_files.hpp"
#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/places.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

struct Configuration {
  std::size_t gpus = 0;
  std::vector<std::string>
      lines;              ///< There is one for each GPU, or a first one for all but the last.
  std::string type;       ///< This is the type in slurm.conf, with its colon.
  std::size_t count = 0;  ///< This is the count in slurm.conf.
  std::string more_gres;
  std::string gres_types = "gpu,shard,mps";
  std::string task_plugin = "task/cgroup";

  void replace_in_last(const std::string& from, const std::string& to) {
    lines.back().replace(lines.back().find(from), from.size(), to);
  }
  [[nodiscard]] std::string links_of_last() const {
    return join(std::vector<std::string>(gpus - 1, "1"), ",") + ",-1";
  }
  [[nodiscard]] std::string last_file() const {
    return fmt::format("/dev/dri/renderD{}", 127 + gpus);
  }
};

Configuration sound_configuration(std::mt19937& random) {
  const auto one_of = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  Configuration made;
  made.gpus = made.count = 2 + random() % 3;
  const std::string type = one_of({"", "mi210", "3090", "2k", "a100_1g.10gb"});
  const std::string hosts = one_of({"", "NodeName=node1 ", "nodename=node[1-4],other "});
  const std::string start = hosts + one_of({"Name=gpu", "NAME=gpu", "name = gpu \\\n"}) +
                            (type.empty() ? "" : " Type=" + type);
  made.type = type.empty() ? "" : type + ':';
  const auto add = [&](const std::string& files) {
    made.lines.push_back(fmt::format("{} Flags=amd_gpu_env File={}", start, files));
  };
  if (random() % 2 == 0) {
    add(fmt::format("/dev/dri/renderD[128-{}]", 126 + made.gpus));
  } else {
    for (std::size_t gpu = 0; gpu + 1 < made.gpus; ++gpu)
      add(fmt::format("/dev/dri/renderD{}", 128 + gpu));
  }
  add(made.last_file());
  return made;
}

using C = Configuration;

/// Some of these changes are faults, and some are harmless. Slurm says which. A bad `Cores` is not
/// among them: Slurm 22.05 only loses the affinity, and gpuyard fails it as later releases do.
const std::vector<std::function<void(C&)>> changes{
    [](C&) {},
    [](C& c) { c.lines.pop_back(), --c.count; },
    [](C& c) { c.task_plugin = "task/none"; },
    [](C& c) { c.lines.emplace_back("Name=mps Count=100"), c.more_gres = ",mps:200"; },
    [](C& c) { c.lines.emplace_back("Name=mps Count=1200"), c.more_gres = ",mps:1200"; },
    [](C& c) { c.lines.emplace_back("Name=shard Count=12"), c.more_gres = ",shard:12"; },
    [](C& c) { c.lines.emplace_back("Name=shard Count=12"), c.more_gres = ",shard:24"; },
    [](C& c) { c.lines.emplace_back("NodeName=other2 Name=gpu File=/dev/nvidia[0-7]"); },
    // slurmd drops a repeat that is beyond the count, which gpuyard fails all the same.
    [](C& c) { c.lines.push_back(c.lines.back()), ++c.count; },
    [](C& c) { c.lines.pop_back(); },
    [](C& c) { c.lines = {"AutoDetect=rsmi"}; },
    [](C& c) { c.lines.insert(c.lines.begin(), "AutoDetect=rsmi"); },
    [](C& c) {
      c.lines.insert(c.lines.begin(), {"AutoDetect=nvml", "NodeName=node1 AutoDetect=off"});
    },
    [](C& c) { ++c.count; },
    [](C& c) { --c.count; },
    [](C& c) { c.type = "other:"; },
    [](C& c) { c.gres_types = "shard"; },
    [](C& c) { c.lines.back() += " Count=1"; },
    [](C& c) { c.lines.back() += " Count=2"; },
    [](C& c) { c.lines.back() += " Vendor=amd"; },
    [](C& c) { c.replace_in_last("amd_gpu_env", "nvidia_gpu_env"); },
    [](C& c) { c.replace_in_last(c.last_file(), "/dev/kfd"); },
    [](C& c) { c.replace_in_last(c.last_file(), "/dev/dri/card0"); },
    [](C& c) { c.replace_in_last(c.last_file(), "/dev/dri/renderD199"); },
    [](C& c) { c.lines.back() += " Links=" + c.links_of_last(); },
    [](C& c) {
      c.replace_in_last("File=", "MultipleFiles=/dev/dri/card" + std::to_string(c.gpus - 1) + ',');
    },
    [](C& c) { c.lines.back() += " MultipleFiles=" + c.last_file(); },
};

class RealSlurmd : public ::testing::TestWithParam<int> {};

TEST_P(RealSlurmd, AgreesWithTheChecker) {
  NEEDS_ROOT();
  NEEDS(std::filesystem::exists("/sys/fs/cgroup/devices/devices.list"), "cgroup v1");
  for (const char* program : {"slurmctld", "slurmd", "srun", "munged", "ip"})
    NEEDS_PROGRAM(program);
  const auto seed = static_cast<unsigned>(GetParam());
  std::mt19937 random(seed);
  Configuration made = sound_configuration(random);
  changes[seed % changes.size()](made);

  SyntheticNode node;
  for (std::size_t gpu = 0; gpu < made.gpus; ++gpu) node.add(AmdCard{});
  // The synthetic node has the plugins of the Slurm that is installed here.
  for (const auto& path : node::find_slurm_plugins(Root::live(), "")) {
    for (const auto& plugin : std::filesystem::directory_iterator(path))
      node.write(plugin.path(), "");
  }
  const ScratchDirectory files;
  files.write("gres.conf", join(made.lines, "\n") + '\n');
  files.write("cgroup.conf", "ConstrainDevices=yes\n");
  files.write(
      "slurm.conf",
      fmt::format("GresTypes={}\nTaskPlugin={}\nNodeName=node1 CPUs=1 Gres=gpu:{}{}{}\n",
                  made.gres_types, made.task_plugin, made.type, made.count, made.more_gres));
  const Outcome ours = run_gpuyard({"slurm", "check", files / "gres.conf", "--slurm-conf",
                                    files / "slurm.conf", "--root", node.path()});

  // Each job prints how many GPUs it may open.
  files.write("probe",
              "for file in /dev/dri/renderD*; do (: <$file) 2>&1 | grep -q 'not permitted' || "
              "echo; done | wc -l");
  const Outcome slurms = run_program(
      {source_directory() / "tests/system/slurm-node", node.on_disk("/dev"), files / "gres.conf",
       files / "slurm.conf", "sh", "-ec",
       R"-([ "$(sinfo -h -n node1 -o %t)" = idle ]; for gres in none gpu:1 gpu:$1; do timeout 90 srun --gres=$gres sh "$0"; done)-",
       files / "probe", std::to_string(made.gpus)},
      {{"LC_ALL", "C"}});
  const bool confines = slurms.out == fmt::format("0\n1\n{}\n", made.gpus);
  const bool opens_all = slurms.out == fmt::format("{0}\n{0}\n{0}\n", made.gpus);

  SCOPED_TRACE(::testing::Message()
               << files.read("gres.conf") << files.read("slurm.conf") << ours << slurms);
  EXPECT_EQ(ours.status, confines || opens_all ? 0 : 1);
  if (ours.status == 0) {
    EXPECT_EQ(contains(ours.out, "devices-unconstrained"), opens_all);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RealSlurmd, ::testing::Range(FIRST_SEED, END_SEED));

}  // namespace
}  // namespace gpuyard::testing
