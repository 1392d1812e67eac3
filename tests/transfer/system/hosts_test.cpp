#include <sys/fsuid.h>

#include <fstream>

#include "gpuyard/transfer/metadata_server.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/support/model.hpp"
#include "transfer/system/servers.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::testing {
namespace {

/// The test is on one host, and its peer on another. Agents listen as they do by default.
class TwoHosts : public OnOwnHost {
 protected:
  RemoteEnd& start_remote(const std::string& address = "",
                          std::vector<std::string> transports = {}) {
    const Host::Visit visit(far);
    return remote_.emplace(
        RemoteSetup{.bytes = 8 * mib, .transports = std::move(transports), .address = address});
  }

  Route check_against_the_model(RemoteEnd& remote, const AgentOptions& options = options_for()) {
    LocalEnd local("local", 8 * mib, options);
    const Peer peer = local.agent.add_peer(remote.metadata());
    Model model(local.agent, local.region.descriptor(), peer, peer.regions().at(0), 8);
    local.load(model.local);
    remote.load(model.remote);
    for (int round = 0; round < 10; ++round) model.round();
    EXPECT_TRUE(local.contents() == model.local);
    EXPECT_TRUE(remote.contents() == model.remote);
    return model.last_route;
  }

  Host far;

 private:
  ScopedVariable every_address_{"GPUYARD_TRANSFER_ADDRESS", std::nullopt};
  ScopedVariable every_device_{"UCX_NET_DEVICES", std::nullopt};
  std::optional<RemoteEnd> remote_;
};

TEST_F(TwoHosts, TransferOverIpv4PastAnAddressThatLeadsNowhere) {
  host.wire_to(far, "10.1.0.1/16", "10.2.0.2/24");
  far.ip("address add 10.1.0.2/16 dev wire");
  const Route route = check_against_the_model(start_remote());
  EXPECT_THAT(route.transport, AnyOf("tcp", "ucx"));
  EXPECT_THAT(route.reason,
              HasSubstr("shm and cma are not used because the peer is on another host"));
}

TEST_F(TwoHosts, TransferOverIpv6AtANamedInterface) {
  host.wire_to(far, "fd11::1/64", "fd11::2/64");
  EXPECT_EQ(check_against_the_model(start_remote("wire"), options_for({"tcp"})).transport, "tcp");
}

TEST_F(TwoHosts, AnAgentOnLoopbackIsOutOfReach) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  Agent agent("local", options_for());
  EXPECT_ERROR(agent.add_peer(start_remote("127.0.0.1").metadata()).connect(), PeerLost,
               "takes no connections from another");
}

TEST_F(TwoHosts, ACutLinkMeetsTheDeadlineAndAMendedOneCarriesOn) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  RemoteEnd& remote = start_remote();
  LocalEnd local("local", 8 * mib, options_for({"tcp"}));
  local.load(random_text(local.size, 9));
  const Peer peer = local.agent.add_peer(remote.metadata());
  Request write = local.agent.request(Operation::write, local.region.slice(0, kib), peer,
                                      peer.regions().at(0).slice(0, kib));
  Request patient =
      local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0));
  far.ip("link set wire down");
  write.post({.timeout = Seconds(0.3)});
  patient.post();
  EXPECT_EQ(write.wait(), State::timed_out);
  EXPECT_FALSE(write.fenced());
  EXPECT_EQ(patient.poll(), State::in_progress);

  far.ip("link set wire up");
  patient.finish();
  EXPECT_TRUE(write.cancel(patiently()));
  EXPECT_TRUE(remote.contents() == local.contents());
}

TEST_F(TwoHosts, AMetadataServerNeedsATokenBeyondLoopback) {
  const Agent open("open", options_for());
  for (const char* address : {"0.0.0.0", "::", ""}) {
    EXPECT_ERROR(MetadataServer(open, {address, 0}), InputError, "GPUYARD_TRANSFER_TOKEN");
  }
}

TEST_F(TwoHosts, AMetadataServerWithATokenServesAnotherHost) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  const ScopedVariable token("GPUYARD_TRANSFER_TOKEN", "secret");
  std::optional<Host::Visit> visit(far);
  Agent owner("owner", options_for());
  const MetadataServer server(owner, {.host = "0.0.0.0"});
  visit.reset();
  Agent guest("guest", options_for());
  guest.notify(fetch_metadata(guest, {.host = "10.1.0.2"}), "hello");
  EXPECT_THAT(owner.take_notifications(), ElementsAre(Notification{"guest", "hello"}));
}

TEST_F(TwoHosts, KeepToTheInterfaceThatTheDeploymentChose) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24", "mgmt");
  host.wire_to(far, "10.2.0.1/24", "10.2.0.2/24", "fast");
  const auto addresses = [](const Agent& agent) {
    return detail::decode(agent.metadata()).identity.addresses;
  };
  const ScopedVariable devices("UCX_NET_DEVICES", "fast");
  EXPECT_THAT(detail::decode(start_remote().metadata()).identity.addresses,
              ElementsAre("10.2.0.2"));
  EXPECT_THAT(addresses(Agent("a", {.network = NetworkOptions{{"mgmt"}}})),
              ElementsAre("10.1.0.1"));
  EXPECT_THAT(addresses(Agent("a", {.network = NetworkOptions{{"^mgmt"}}})),
              ElementsAre("10.2.0.1"));
  std::string warning;
  EXPECT_THAT(addresses(Agent("a", {.on_warning = [&](std::string_view text) { warning = text; },
                                    .network = NetworkOptions{{"absent0"}}})),
              IsEmpty());
  EXPECT_THAT(warning, HasSubstr("'absent0', which leads to no IP address"));
}

TEST_F(TwoHosts, ListenOnlyWithANetworkAndWithinTheRangeOfPorts) {
  const ScopedVariable ports("GPUYARD_TRANSFER_PORTS", "5600-5601");
  const auto port = [](const Agent& agent) {
    return detail::decode(agent.metadata()).identity.port;
  };
  Agent closed("closed", {.network = std::nullopt});
  const Agent local("local", options_for({"shm", "file"}));
  const Agent first("first");
  EXPECT_THAT((std::array{port(closed), port(local), port(first)}), ElementsAre(0, 0, 5600));
  closed.open_network({});
  EXPECT_EQ(port(closed), 5601);
  EXPECT_ERROR(Agent("third"), Unavailable, "every port from 5600 to 5601 is taken");
  for (const char* bad : {"5601-5600", "0", "1-2-3", "70000", "any"}) {
    const ScopedVariable range("GPUYARD_TRANSFER_PORTS", bad);
    EXPECT_ERROR(Agent("a"), InputError, "not a port or a range");
  }
}

TEST_F(TwoHosts, TransferPastAStrangerAtTheFirstAddress) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  far.ip("address add 10.1.0.3/24 dev wire");
  detail::Metadata metadata = detail::decode(start_remote("10.1.0.3").metadata());
  metadata.identity.addresses = {"10.1.0.2", "10.1.0.3"};
  std::optional<Host::Visit> visit(far);
  std::optional<Agent> impostor(
      std::in_place, "impostor",
      AgentOptions{.address = "10.1.0.2", .port = metadata.identity.port});
  visit.reset();
  Agent first("first", options_for());
  first.add_peer(encode(metadata)).connect();

  impostor.reset();
  visit.emplace(far);
  const UniqueFd silent = detail::listen_tcp("10.1.0.2", metadata.identity.port);
  visit.reset();
  Agent second("second", options_for());
  second.add_peer(encode(metadata)).connect();
}

TEST_F(TwoHosts, ALongQueueOnASlowLinkIsNoStall) {
  NEEDS_PROGRAM("tc");
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  RemoteEnd& remote = start_remote();
  AgentOptions options = options_for({"tcp"});
  options.timeout_counts_stalls = true;
  LocalEnd local("local", 8 * mib, options);
  const Peer peer = local.agent.add_peer(remote.metadata());
  for (const Host* side : {&host, &far}) {
    const Host::Visit visit(*side);
    ASSERT_EQ(run_program({find_program("tc").value(), "qdisc", "add", "dev", "wire", "root", "tbf",
                           "rate", "32mbit", "burst", "64k", "latency", "1s"})
                  .status,
              0);
  }
  for (const Operation operation : {Operation::read, Operation::write}) {
    const Stopwatch watch;
    std::vector<Request> requests;
    for (std::size_t at = 0; at < local.size; at += mib) {
      requests.push_back(local.agent.request(operation, local.region.slice(at, mib), peer,
                                             peer.regions().at(0).slice(at, mib)));
      requests.back().post({.timeout = Seconds(1)});
    }
    for (Request& request : requests) request.finish();
    EXPECT_GT(watch.seconds(), 1.5);
  }
}

TEST_F(TwoHosts, AMetadataServerWithoutATokenAnswersOnlyItsUser) {
  NEEDS_ROOT();
  for (const std::string token : {"", "secret"}) {
    const ScopedVariable shared("GPUYARD_TRANSFER_TOKEN", token);
    const Agent owner("owner", options_for());
    Agent guest("guest", options_for());
    const MetadataServer server(owner, {.port = 0});
    std::jthread([&] {
      // A socket belongs to the file-system user of the thread that makes it.
      ::setfsuid(65534);
      if (token.empty()) {
        EXPECT_ERROR(fetch_metadata(guest, {.port = server.port()}), Unavailable,
                     "it refused this user");
        const MetadataServer foreign(guest, {.port = 0});
        ::setfsuid(0);
        EXPECT_THROW(send_metadata(owner, {.port = foreign.port()}, owner.metadata()), Unavailable);
        EXPECT_FALSE(guest.find_peer("owner"));
      } else {
        EXPECT_EQ(fetch_metadata(guest, {.port = server.port()}).name(), "owner");
      }
    }).join();
  }
}

TEST_F(TwoHosts, WarnOfAnActiveRdmaDeviceThatAContainerWasNotGiven) {
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  const RemoteEnd& remote = start_remote();
  const std::filesystem::path port = "/sys/class/infiniband/mlx5_0/ports/1";
  for (const char* directory : {"/sys/class", "/dev"})
    ASSERT_EQ(::mount("none", directory, "tmpfs", 0, nullptr), 0);  // only this host sees these
  std::filesystem::create_directories(port);
  std::filesystem::create_directories("/dev/infiniband/rdma_cm");
  const auto warnings_of_a_write = [&](const char* state, bool require_direct = false) {
    std::ofstream(port / "state") << state << '\n';
    std::vector<std::string> warnings;
    AgentOptions options = options_for();
    options.require_direct = require_direct;
    options.on_warning = [&](std::string_view warning) { warnings.emplace_back(warning); };
    LocalEnd local("local", 8 * mib, options);
    const Peer peer = local.agent.add_peer(remote.metadata());
    local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0))
        .run();
    return warnings;
  };
  const char* reason =
      have_ucx() ? "mlx5_0 is active, but /dev/infiniband has no file for it" : "built without UCX";
  EXPECT_THAT(warnings_of_a_write("1: DOWN"), IsEmpty());
  EXPECT_THAT(warnings_of_a_write("4: ACTIVE"), ElementsAre(HasSubstr(reason)));
  EXPECT_ERROR(warnings_of_a_write("4: ACTIVE", true), Unavailable, reason);
}

TEST_F(TwoHosts, TransferOverUcx) {
  NEEDS(have_ucx(), "UCX's headers");
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  const ScopedVariable devices("UCX_NET_DEVICES", "wire");
  // The two share a kernel and an IPC namespace, as containers do, and UCX picks its own transport.
  const Route route = check_against_the_model(start_remote("", {"ucx"}), options_for({"ucx"}));
  EXPECT_EQ(route.transport, "ucx");
  EXPECT_THAT(route.lanes, HasSubstr("tcp/wire"));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
