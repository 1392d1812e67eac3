#include "docs/reader.hpp"

#include <fmt/format.h>

#include "base/shell.hpp"
#include "base/text.hpp"
#include "support/mpi.hpp"

namespace gpuyard::testing {
namespace {

std::string description_of(const std::vector<DoubleGpu>& gpus) {
  return double_variables(gpus).at("GPUYARD_GPU_DOUBLES").value_or("");
}

/// Returns the shell commands that come before an example, and set the scene that its page names.
std::string scene_of(const Example& example, std::vector<DoubleGpu> gpus) {
  std::string scene = example.shows_output ? "" : "export SHORTEN=1\n";
  if (contains(example.setting, "given: no GPU")) {
    scene +=
        "for d in bus class; do mount -t tmpfs none /sys/$d; done; unset LD_LIBRARY_PATH ROCM_PATH "
        "CUDA_HOME\n";
  } else if (contains(example.setting, "given: GPU 1 computes wrongly")) {
    gpus[1].fault = "flip";
    gpus[1].fault_in = "gemm bf16";
    scene += fmt::format("export GPUYARD_GPU_DOUBLES='{}'\n", description_of(gpus));
  } else if (contains(example.setting, "given: a drained node")) {
    scene += "export SINFO='node7|all*|drained|gpu:2|maintenance'\n";
  } else if (contains(example.setting, "given: the Python package")) {
    scene += fmt::format("export PATH={}:$PATH PYTHONPATH=$BUILD/python:{} PYTHONUNBUFFERED=1\n",
                         shell_quote((tool_directory("pytest") / "bin").native()),
                         shell_quote((source_directory() / "python/companion").native()));
  } else if (contains(example.setting, "given:")) {
    throw Error("the test has no scene for " + example.setting);
  }
  return scene;
}

}  // namespace

std::vector<Outcome> type_as_a_reader(const std::vector<Example>& examples) {
  AmdgpuNode node({AmdFamily::mi300x, AmdFamily::mi300x});
  std::vector<DoubleGpu> gpus;
  for (std::size_t gpu = 0; gpu < 2; ++gpu) {
    node.edit(gpu, [&](AmdgpuDriver& driver) {
      driver.activity = 100;
      driver.power_limited_mhz = gpu == 1 ? 2000 : 0;
    });
    node.files().write(node.device_directory(gpu) + "/product_name", "AMD Instinct MI300X");
    gpus.push_back({.pci = node.address(gpu),
                    .name = "Simulated MI300X",
                    .memory_bytes = 16U << 20U,
                    .arch = "gfx942"});
  }
  // PoCL takes the size of the CPU device's memory from here.
  for (const int numa : {0, 1}) {
    node.files().write(fmt::format("/sys/devices/system/node/node{}/meminfo", numa),
                       fmt::format("Node {} MemTotal: 4194304 kB", numa));
  }
  const ScratchDirectory directory;
  const auto name_of = [](std::size_t index) { return fmt::format("{:04}", index); };
  for (std::size_t index = 0; index < examples.size(); ++index) {
    directory.write(name_of(index) + ".sh",
                    scene_of(examples[index], gpus) + examples[index].command + '\n');
  }
  Variables variables = double_variables(gpus);
  variables.merge(mpi_variables());
  variables["GPUYARD_STATE_DIR"] = std::nullopt;
  const auto whole = capture({.argv = {source_directory() / "tests/system/as-a-reader",
                                       build_directory(), node.files().path(), directory.path()},
                              .environment = variables},
                             Deadline::after(Seconds(500)));
  if (!whole.status.ok()) throw Error("as-a-reader " + whole.status.describe() + ": " + whole.err);
  std::vector<Outcome> outcomes;
  outcomes.reserve(examples.size());
  for (std::size_t index = 0; index < examples.size(); ++index) {
    outcomes.push_back({std::stoi(directory.read(name_of(index) + ".status")),
                        directory.read(name_of(index) + ".out")});
  }
  return outcomes;
}

std::vector<std::string> help_texts(std::vector<std::string> arguments) {
  arguments.emplace_back("--help");
  const std::string help = run_gpuyard(arguments).out;
  std::vector<std::string> all{help};
  const auto list = help.find("Subcommands:\n");
  if (list == std::string::npos) return all;
  for (const auto line : lines(std::string_view(help).substr(list))) {
    if (line.empty()) break;
    if (!line.starts_with("  ") || line.starts_with("   ")) continue;
    arguments.back() = words(line).front();
    std::ranges::move(help_texts(arguments), std::back_inserter(all));
  }
  return all;
}

}  // namespace gpuyard::testing
