// guest_test.cpp runs these cases inside the Linux guest, where rxe0 is a Soft-RoCE device.

#include "base/base64.hpp"
#include "base/environment.hpp"
#include "base/text.hpp"
#include "support/gpu_doubles.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/support/model.hpp"
#include "transfer/support/ucx_spy.hpp"

namespace gpuyard::transfer::testing {
namespace {

constexpr std::size_t bytes = 2 * mib;

std::uint64_t received_packets() {
  const auto text = read_file("/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts", 64);
  return parse_integer<std::uint64_t>(trim(text.value_or(""))).value();
}

/// Both ends may use `ucx` and `tcp`, as agents on two hosts may.
struct Verbs : ::testing::Test {
  AgentOptions options() {
    AgentOptions options = options_for({"ucx", "tcp"});
    options.on_route = [this](std::string_view text) { route = text; };
    return options;
  }

  static RemoteSetup setup() {
    return {.bytes = bytes, .transports = {"ucx", "tcp"}, .address = ""};
  }

  static Request request(LocalEnd& local, const Peer& peer, Operation operation) {
    return local.agent.request(operation, local.region.descriptor(), peer, peer.regions().at(0));
  }

  ScopedVariable device{"UCX_NET_DEVICES", "rxe0:1"};
  ScopedVariable transports{"UCX_TLS", "rc,tcp"};  // within one host, UCX would copy by CMA
  ScopedVariable address{"GPUYARD_TRANSFER_ADDRESS", std::nullopt};
  std::string route;
};

TEST_F(Verbs, CarryReadsWritesAndNotifications) {
  LocalEnd local("local", bytes, options());
  RemoteEnd remote(setup());
  EXPECT_THAT(detail::decode(remote.metadata()).identity.addresses, ElementsAre("192.0.2.1"));
  const Peer peer = local.agent.add_peer(remote.metadata());
  Model model(local.agent, local.region.descriptor(), peer, peer.regions().at(0), 3);
  local.load(model.local);
  remote.load(model.remote);
  for (int round = 0; round < 6; ++round) model.round();
  EXPECT_TRUE(local.contents() == model.local);
  EXPECT_TRUE(remote.contents() == model.remote);
  ASSERT_THAT(route, HasSubstr("rc_verbs/rxe0:1"));

  const std::uint64_t before = received_packets();
  request(local, peer, Operation::write).run({.notification = "all there"});
  EXPECT_GE(received_packets() - before, bytes / 4096) << route;
  EXPECT_EQ(remote.ask("notifications", "0"), Json(std::vector<std::string>{"local: all there"}));
  EXPECT_TRUE(remote.contents() == model.local);
}

TEST_F(Verbs, LandNoByteAfterCancelling) {
  LocalEnd local("local", bytes, options());
  RemoteEnd remote(setup());
  const Peer peer = local.agent.add_peer(remote.metadata());
  for (const Operation operation : {Operation::write, Operation::read}) {
    Request cancelled = request(local, peer, operation);
    ASSERT_TRUE(eventually([&] {
      cancelled.post();
      cancelled.poll();
      EXPECT_TRUE(cancelled.cancel(patiently()));
      return cancelled.poll() == State::cancelled;
    }));
    local.load(std::string(bytes, 'l'));
    remote.load(std::string(bytes, 'r'));
    // This follows whatever might still be on its way.
    local.agent.request(operation, local.region.slice(0, 1), peer, peer.regions().at(0).slice(0, 1))
        .run();
    EXPECT_TRUE(local.contents().substr(1) == std::string(bytes - 1, 'l'));
    EXPECT_TRUE(remote.contents().substr(1) == std::string(bytes - 1, 'r'));
  }
  EXPECT_THAT(route, HasSubstr("rc_verbs/rxe0:1"));
}

TEST_F(Verbs, LandNoByteAfterDeregistering) {
  LocalEnd target("target", bytes, options());
  RemoteEnd writer(setup());
  const std::uint64_t before = received_packets();
  writer.ask("write_forever", to_base64(target.agent.metadata()));
  target.region.deregister(patiently());
  std::ranges::fill(target.memory, 0);
  EXPECT_EQ(writer.answer(), Json("failed"));
  EXPECT_TRUE(target.memory == std::vector<char>(bytes));
  EXPECT_GE(received_packets() - before, bytes / 4096);
}

TEST_F(Verbs, EndTheRequestsToAKilledPeerAndNoOther) {
  LocalEnd local("local", bytes, options());
  RemoteEnd remote(setup());
  LocalEnd healthy("healthy", bytes, options());
  Request doomed = request(local, local.agent.add_peer(remote.metadata()), Operation::write);
  Request other = request(local, local.agent.add_peer(healthy.agent.metadata()), Operation::write);
  doomed.run();
  doomed.post();
  remote.kill();
  while (doomed.wait() == State::done) doomed.post();
  EXPECT_EQ(doomed.poll(), State::peer_lost) << doomed.error();
  local.load(random_text(bytes, 4));
  other.run();
  EXPECT_EQ(other.route().transport, "ucx");
  EXPECT_TRUE(healthy.contents() == local.contents());
}

/// UCX says that it has the GPU's module, and Soft-RoCE cannot reach GPU memory. That is a node
/// without dma-buf and without a peer-memory module.
using VerbsWithoutGpuDirect = Verbs;

TEST_F(VerbsWithoutGpuDirect, StageGpuMemoryAndSayWhy) {
  // The spy stands in front of whichever libucp.so.0 has been loaded.
  ASSERT_NE(::dlopen(environment("GPUYARD_UCX_LIBRARY").value().c_str(), RTLD_NOW), nullptr);
  const UcxSpy spy([](const char* call) { return std::string_view(call) == "ucp_context_query"; });
  use_doubles();
  const Device hip = Device::open("hip:0");
  const Buffer buffer = hip.allocate(bytes);
  std::vector<std::string> warnings;
  AgentOptions warned = options();
  warned.on_warning = [&](std::string_view warning) { warnings.emplace_back(warning); };
  Agent gpu("gpu", warned);
  const Region vram = gpu.register_device(hip, buffer);
  LocalEnd host("host", bytes, warned);
  host.load(random_text(bytes, 6));

  Request write = request(host, host.agent.add_peer(gpu.metadata()), Operation::write);
  write.run();
  host.load(std::string(bytes, '\0'));
  const Peer peer = gpu.add_peer(host.agent.metadata());
  Request back = gpu.request(Operation::write, vram.descriptor(), peer, peer.regions().at(0));
  back.run();
  EXPECT_TRUE(host.contents() == random_text(bytes, 6));
  for (const Route& taken : {write.route(), back.route()}) {
    EXPECT_TRUE(taken.staged);
    EXPECT_THAT(taken.lanes, HasSubstr("rc_verbs/rxe0:1"));
  }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the peer's UCX cannot register GPU memory with"),
                                    HasSubstr(".so) cannot register GPU memory with")));
}

/// The port is active, but UCX's packets do not arrive.
using BrokenVerbs = Verbs;

TEST_F(BrokenVerbs, GiveWayToTcpAndSayWhy) {
  AgentOptions impatient = options();
  impatient.connect_timeout = Seconds(10);
  LocalEnd local("local", bytes, impatient);
  RemoteEnd remote(setup());
  local.load(random_text(bytes, 5));
  request(local, local.agent.add_peer(remote.metadata()), Operation::write).run();
  EXPECT_TRUE(remote.contents() == local.contents());
  EXPECT_THAT(route, ::testing::AllOf(HasSubstr("over tcp"), HasSubstr("cannot read a word")));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
