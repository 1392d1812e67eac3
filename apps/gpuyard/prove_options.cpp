#include "prove_options.hpp"

#include "base/text.hpp"
#include "prove/check.hpp"

namespace gpuyard::cli {

void CheckOptions::declare(Command& command) {
  std::vector<std::string> names;
  for (const auto& check : proving::all_checks()) names.emplace_back(check.name);

  command
      .option("--level", level_,
              "Which checks to run: all at a tiny size (smoke), four speeds (quick), all but the "
              "burn-in (standard), or all (burn-in)")
      .one_of({"smoke", "quick", "standard", "burn-in"});
  command.option("--duration", duration_seconds_, "How long the burn-in lasts (default: 600)")
      .value_name("SECONDS")
      .between(0.001, 7 * 86400);
  command.flag("--pulse", options_.pulse, "Switch the burn-in between idle and full load");
  command.option("--seed", seed_, "Generate the checks' data from this seed, to repeat a failure")
      .value_name("N")
      .between(0, UINT32_MAX);
  command
      .option("--device", options_.devices,
              "The devices to test: hip:N, cuda:N, opencl:N, a PCI address, or cpu")
      .value_name("LIST")
      .comma_separated();
  command.option("--check", options_.checks, "Run only these checks, out of " + join(names, ", "))
      .value_name("LIST")
      .comma_separated();
  command
      .option("--nic", options_.nics,
              "The RDMA ports to test, such as mlx5_0, or all, or none (default: every active port "
              "except the one with the default route)")
      .value_name("LIST")
      .comma_separated();
  command.flag("--allow-cpu", options_.allow_cpu, "Test the CPU device if no GPU can be tested");
  command.option("--sample-time", options_.sample_seconds, "How long each speed is sampled")
      .value_name("SECONDS")
      .between(0.001, 60);
  command.option("--deadline", options_.deadline_seconds, "Count a check as hung after this long")
      .value_name("SECONDS")
      .between(0.001, 86400);
  command.option("--peaks", peaks_, "Read your own peak speeds and thresholds from this JSON file")
      .value_name("FILE");
  command.option("--lock", options_.lock, "Lock the core clocks during the checks")
      .value_name("MHZ|max|base");
}

ProveOptions CheckOptions::options() const {
  ProveOptions options = options_;
  options.level = parse_prove_level(level_);
  options.peaks_file = peaks_;
  options.burn_in_seconds = duration_seconds_.value_or(options.burn_in_seconds);
  const bool burns = proving::runs_burn_in(options);
  if (duration_seconds_ && !burns) {
    throw InputError("--duration applies to the burn-in, which would not run; add --level burn-in");
  }
  if (options.pulse && !burns) {
    throw InputError("--pulse applies to the burn-in, which would not run; add --level burn-in");
  }
  if (seed_) options.seed = static_cast<std::uint32_t>(*seed_);
  return options;
}

}  // namespace gpuyard::cli
