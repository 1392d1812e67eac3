#include <sys/mman.h>

#include "support/gpu_doubles.hpp"
#include "transfer/support/model.hpp"
#include "transfer_bench/run.hpp"

namespace gpuyard::transfer::testing {
namespace {

/// More than all the lanes hold, so that each is used again.
constexpr std::size_t bytes = 8 * mib;

/// An agent of this process whose region lies inside a larger device allocation.
struct DeviceEnd {
  DeviceEnd(const std::string& name, const Device& on, const AgentOptions& options)
      : device(on),
        whole(device.allocate(bytes + 1024)),
        agent(name, options),
        region(agent.register_device(device, whole.slice(768, bytes))) {}

  void load(const std::string& contents) const {
    Queue queue = device.make_queue();
    queue.fill(whole, '#');
    queue.upload(whole.slice(768, bytes), contents.data());
    queue.finish();
  }

  [[nodiscard]] std::string contents() const {
    const auto all = device.make_queue().read<char>(whole);
    EXPECT_EQ(std::string(all.data(), 768) + std::string(&all[768 + bytes], 256),
              std::string(1024, '#'));
    return {&all[768], bytes};
  }

  Device device;
  Buffer whole;
  Agent agent;
  Region region;
};

template <class Local, class Remote>
Route check_against_the_model(Local& local, Remote& remote, const std::string& metadata) {
  const Peer peer = local.agent.add_peer(metadata);
  Model model(local.agent, local.region.descriptor(), peer, peer.regions().at(0), 5);
  local.load(model.local);
  remote.load(model.remote);
  for (int round = 0; round < 4; ++round) model.round();
  EXPECT_TRUE(local.contents() == model.local);
  EXPECT_TRUE(remote.contents() == model.remote);
  local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0))
      .run();
  EXPECT_TRUE(remote.contents() == model.local);
  return model.last_route;
}

std::string summary(const Route& route) {
  return route.transport + (route.staged ? ", staged" : "");
}

using DeviceMemory = OnEveryDevice;
ON_EVERY_DEVICE(DeviceMemory);

TEST_P(DeviceMemory, GoesToAnotherProcessByIpcOrElseByStaging) {
  DeviceEnd local("local", device(), options_for());
  RemoteEnd remote({.bytes = bytes, .memory = to_string(device().info().id)});
  const Route route = check_against_the_model(local, remote, remote.metadata());
  EXPECT_EQ(summary(route), GetParam() == "cpu" ? "cma, staged" : "ipc") << route.reason;

  const Peer peer = local.agent.find_peer("remote").value();
  Request request =
      local.agent.request(Operation::read, local.region.descriptor(), peer, peer.regions().at(0));
  remote.ask("deregister");
  EXPECT_ERROR(request.run(), Error, "regist");
}

TEST_P(DeviceMemory, IsStagedOverTcpOnBothSides) {
  DeviceEnd local("local", device(), options_for({"tcp"}));
  DeviceEnd target("target", device(), options_for({"tcp"}));
  EXPECT_EQ(summary(check_against_the_model(local, target, target.agent.metadata())),
            "tcp, staged");
  EXPECT_EQ(local.agent.add_peer(target.agent.metadata()).regions().size(), 1);
}

TEST_P(DeviceMemory, MeetsHostMemoryFromEitherSide) {
  DeviceEnd gpu("gpu", device(), options_for());
  LocalEnd host("host", bytes);
  EXPECT_EQ(summary(check_against_the_model(gpu, host, host.agent.metadata())), "cma, staged");
  EXPECT_EQ(summary(check_against_the_model(host, gpu, gpu.agent.metadata())), "cma, staged");
}

TEST_P(DeviceMemory, GoesToAFileAndBack) {
  DeviceEnd local("local", device(), options_for());
  const UniqueFd fd(::memfd_create("file", MFD_CLOEXEC));
  const Region file = local.agent.register_file(fd.get(), 100, bytes);
  const std::string saved = random_text(bytes, 6);
  const auto run = [&](Operation operation) {
    local.agent.request(operation, local.region.descriptor(), local.agent.self(), file.descriptor())
        .run();
  };
  local.load(saved);
  run(Operation::write);
  EXPECT_TRUE(file_tail(fd.get(), bytes) == saved);
  local.load(std::string(bytes, '\0'));
  run(Operation::read);
  EXPECT_TRUE(local.contents() == saved);
}

TEST_P(DeviceMemory, IsStagedOverAUcxWithoutItsModuleWithAWarning) {
  NEEDS(have_ucx(), "UCX's headers");
  const ScopedVariable no_gpu_transports("UCX_TLS", "tcp");
  std::vector<std::string> warnings;
  AgentOptions options = options_for({"ucx"});
  options.on_warning = [&](std::string_view warning) { warnings.emplace_back(warning); };
  DeviceEnd local("local", device(), options);
  RemoteEnd remote(
      {.bytes = bytes, .memory = to_string(device().info().id), .transports = {"ucx"}});
  EXPECT_EQ(summary(check_against_the_model(local, remote, remote.metadata())), "ucx, staged");
  if (GetParam() == "cpu") {
    EXPECT_THAT(warnings, IsEmpty());
  } else {
    EXPECT_THAT(warnings,
                ElementsAre(::testing::AllOf(
                    HasSubstr("GPU memory is staged through the host"),
                    HasSubstr("direct ucx is not used because UCX"),
                    HasSubstr(GetParam() == "hip" ? "no ROCm module" : "no CUDA module"))));
  }
}

TEST_P(DeviceMemory, IsAbandonedWithoutWaitingForTheKeyOfAFrozenPeer) {
  DeviceEnd local("local", device(), options_for({"cma"}));
  RemoteEnd remote({.bytes = bytes});
  const Peer peer = local.agent.add_peer(remote.metadata());
  const auto read = [&](std::size_t count) {
    return local.agent.request(Operation::read, local.region.slice(0, count), peer,
                               peer.regions().at(0).slice(0, count), Mode::background);
  };
  read(0).run();  // this makes the link, and moves nothing
  remote.stall();
  Request request = read(bytes);
  request.post();
  request.wait(Deadline::after(Seconds(0.05)));
  EXPECT_TRUE(request.abandon());
  EXPECT_FALSE(request.in_progress());
  remote.resume();
}

TEST_P(DeviceMemory, SurvivesAStalledAndThenKilledPeer) {
  DeviceEnd local("local", device(), options_for());
  RemoteEnd remote({.bytes = bytes, .memory = to_string(device().info().id)});
  const Peer peer = local.agent.add_peer(remote.metadata());
  Request request =
      local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0));
  request.run();
  remote.stall();
  EXPECT_ERROR(request.run({.notification = "late", .timeout = Seconds(0.1)}), Timeout,
               "did not end");
  remote.resume();
  request.run();
  remote.kill();
  EXPECT_ERROR(request.run(), PeerLost, "peer 'remote'");
}

TEST_P(DeviceMemory, IsMeasuredForProve) {
  const auto result = transfer_bench::measure_device_transfer(device());
  EXPECT_TRUE(result.intact);
  EXPECT_GT(result.gigabytes_per_second, 0);
  EXPECT_EQ(result.transport, GetParam() == "cpu" ? "cma" : "ipc");
}

using Ipc = OnEveryDevice;
ON_DEVICES(Ipc, "cuda", "hip");

TEST_P(Ipc, JoinsTwoGpusInOneProcessAndInTwo) {
  const DeviceId other{device().info().id.api, 1};
  DeviceEnd local("local", device(), options_for());
  DeviceEnd neighbour("neighbour", Device::open(other), options_for());
  EXPECT_EQ(summary(check_against_the_model(local, neighbour, neighbour.agent.metadata())), "ipc");
  RemoteEnd remote({.bytes = bytes, .memory = to_string(other)});
  EXPECT_EQ(summary(check_against_the_model(local, remote, remote.metadata())), "ipc");
}

TEST_P(Ipc, IsRequiredOnDemandAndItsRouteIsLoggedOnce) {
  std::vector<std::string> routes;
  AgentOptions options = options_for();
  options.on_route = [&](std::string_view route) { routes.emplace_back(route); };
  const ScopedVariable required("GPUYARD_TRANSFER_REQUIRE_DIRECT", "1");
  DeviceEnd local("local", device(), options);
  DeviceEnd direct("direct", device(), options_for());
  DeviceEnd staged("staged", device(), options_for({"tcp"}));
  check_against_the_model(local, direct, direct.agent.metadata());
  EXPECT_THAT(routes, ElementsAre(HasSubstr("agent 'local' reaches 'direct' over ipc")));
  EXPECT_ERROR(check_against_the_model(local, staged, staged.agent.metadata()), Unavailable,
               "GPU memory is staged through the host; ipc and cma are not used because the peer "
               "does not allow");

  const ScopedVariable not_required("GPUYARD_TRANSFER_REQUIRE_DIRECT", "False");
  DeviceEnd tolerant("tolerant", device(), options_for());
  EXPECT_TRUE(check_against_the_model(tolerant, staged, staged.agent.metadata()).staged);
}

TEST_P(Ipc, LeavesGpusOfDifferentVendorsToStaging) {
  NEEDS(have_double(Api::cuda) && have_double(Api::hip), "both vendors' headers");
  DeviceEnd local("local", device(), options_for());
  RemoteEnd remote({.bytes = bytes, .memory = GetParam() == "hip" ? "cuda:0" : "hip:0"});
  const Route route = check_against_the_model(local, remote, remote.metadata());
  EXPECT_TRUE(route.staged);
  EXPECT_THAT(route.reason, HasSubstr("ipc is not used because the two sides do not both use"));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
