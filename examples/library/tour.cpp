// One call into each part of libgpuyard, on a GPU or else on the CPU device.

#include <gpuyard/doctor.hpp>
#include <gpuyard/prove.hpp>
#include <gpuyard/solve.hpp>
#include <gpuyard/transfer/agent.hpp>
#include <gpuyard/version.hpp>

#include <iostream>

using namespace gpuyard;

int main() try {
  const Root root = Root::live();
  const auto [inventory, diagnosis] = examine(root, Deadline::after(Seconds(60)));
  std::cout << "gpuyard " << version() << ": " << inventory.gpus.size() << " GPUs, "
            << diagnosis.findings.size() << " findings\n";

  const Proof proof = prove({.checks = {"fp32"}, .allow_cpu = true, .sample_seconds = 0.05});
  std::cout << "prove: " << proof.summary << '\n';
  if (proof.devices.empty()) return exit_status(proof.verdict);

  Measurement measurement(root, inventory.gpus);
  const std::vector<std::uint32_t> offsets{0, 2, 4};
  const std::vector<std::uint32_t> columns{0, 1, 0, 1};
  const std::vector<double> values{4, 1, 1, 3};
  std::vector<double> x(2);
  Solver solver(Device::open(proof.devices.front().id));
  solver.set_matrix({offsets, columns, values});
  solver.solve(std::vector<double>{6, 7}, x);
  std::cout << "solve: " << x[0] << ' ' << x[1] << '\n';
  std::cout << "clocks: " << to_string(measurement.finish().validity) << '\n';

  const transfer::Agent agent("tour", {.address = "127.0.0.1"});
  std::cout << "transfer: " << agent.transports().size() << " transports\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
