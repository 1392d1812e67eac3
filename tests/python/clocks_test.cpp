// Runs test_clocks.py on two synthetic GPUs of each vendor, which it steers through a socket.

#include <sys/socket.h>

#include <array>

#include "base/text.hpp"
#include "python/pytest.hpp"
#include "support/amdgpu/node.hpp"
#include "support/nvml/model.hpp"

namespace gpuyard::testing {
namespace {

/// Each order is the first GPU's activity and the clock that power holds it to. `obey` returns
/// whether its clock settings differ from those at the start.
void run_suite(const std::string& vendor, const std::function<bool(unsigned, unsigned)>& obey) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
  const UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const std::jthread server([&] {
    for (std::array<unsigned, 2> order{}; ::read(ours.get(), &order, sizeof order) > 0;) {
      write_all(ours.get(), obey(order[0], order[1]) ? "1" : "0", "the answer");
    }
  });
  ProcessSpec suite = pytest("test_clocks.py", {{"TEST_VENDOR", vendor}});
  suite.descriptors = {{9, theirs.get()}};
  expect_pass(suite);
  ::shutdown(ours.get(), SHUT_RDWR);
}

TEST(PythonClocks, OnAmd) {
  NEEDS_SANDBOX();
  AmdgpuNode node({AmdFamily::mi300, AmdFamily::mi300});
  node.go_live();
  const auto before = node.settings().front();
  run_suite("amd", [&](unsigned activity, unsigned limit_mhz) {
    node.edit(0, [&](AmdgpuDriver& gpu) {
      gpu.activity = activity;
      gpu.power_limited_mhz = limit_mhz;
    });
    return node.settings().front() != before;
  });
}

TEST(PythonClocks, OnNvidia) {
  NEEDS_NVML_DOUBLE();
  NEEDS_SANDBOX();
  const Sandbox sandbox;
  const NvmlModel model(2);
  run_suite("nvidia", [&](unsigned activity, unsigned limit_mhz) {
    model[0].activity = activity;
    model[0].power_limited_mhz = limit_mhz;
    return model[0].settings != NvmlGpu::Settings{};
  });
}

}  // namespace
}  // namespace gpuyard::testing
