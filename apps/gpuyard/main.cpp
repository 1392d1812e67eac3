#include <fmt/format.h>

#include <cstdio>

#include "command.hpp"
#include "gpuyard/version.hpp"
#include "transfer_bench/settings.hpp"

int main(int argc, char** argv) try {
  gpuyard::cli::Command program(
      "gpuyard diagnoses, sets up and tests AMD and NVIDIA GPU nodes.\nExit status: 0 pass, 1 "
      "fail, 2 bad usage, bad input or an error in gpuyard, 3 unknown.",
      fmt::format("gpuyard {}\nbuilt in: {}", gpuyard::version(), GPUYARD_PARTS),
      "  gpuyard doctor                    # why does a GPU not work?\n"
      "  gpuyard prove                     # does each GPU compute correctly, at full speed?\n"
      "  gpuyard run -- ./benchmark        # can this benchmark's timing be trusted?\n"
      "  gpuyard help fleet prove          # the same as `gpuyard fleet prove --help`");
  for (const auto& command : gpuyard::cli::commands::all()) command.function(program);
  std::vector<std::string> arguments(argv, argv + argc);
  if (argc > 2 && arguments[1] == "transfer" && arguments[2] == "bench") {
    arguments = gpuyard::transfer_bench::from_gflags(arguments);
  }
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  return program.run(static_cast<int>(pointers.size()), pointers.data());
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpuyard: %s\n", error.what());
  return 2;
}
