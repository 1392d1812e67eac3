#include <future>

#include "base/base64.hpp"
#include "http/client.hpp"
#include "transfer/system/servers.hpp"

namespace gpuyard::transfer::testing {
namespace {

class Etcd : public OnOwnHost {
 protected:
  void SetUp() override {
    OnOwnHost::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    NEEDS_PROGRAM("etcd");
  }

  /// Every key and value that etcd holds for agents.
  static std::map<std::string, std::string> stored() {
    const Json range =
        Json::object({{"key", to_base64("/gpuyard/")}, {"range_end", to_base64("/gpuyard0")}});
    const std::string text = range.dump();
    const iovec body = http::piece_of(text);
    const std::string answer = http::Client()
                                   .perform({.method = "POST",
                                             .url = endpoint + std::string("/v3/kv/range"),
                                             .body = {&body, 1}})
                                   .body;
    std::map<std::string, std::string> all;
    const Json parsed = Json::parse(answer, "etcd's answer");
    for (const Json& entry : parsed["kvs"].items()) {
      all[from_base64(entry.get<std::string>("key"))] =
          from_base64(entry.get<std::string>("value"));
    }
    return all;
  }

  EtcdOptions options{.endpoints = {endpoint}, .lease = Seconds(2), .timeout = Seconds(30)};
};

TEST_F(Etcd, CarriesMetadataAndItsUpdates) {
  const EtcdServer server(options);
  const ScopedVariable token("GPUYARD_TRANSFER_TOKEN", "open sesame");
  LocalEnd reader("reader", 8);
  LocalEnd owner("rack/1 owner", 8);
  options.lease = Seconds(600);
  options.endpoints.insert(options.endpoints.begin(), "localhost:1");  // a member that is down
  EtcdDirectory readers(reader.agent, options);
  EtcdDirectory owners(owner.agent, options);
  EXPECT_ERROR(readers.fetch("rack/1 owner", Deadline::after(Seconds(0.05))), Timeout,
               "published nothing");

  auto early =
      std::async(std::launch::async, [&] { return readers.fetch("rack/1 owner", patiently()); });
  owners.publish();
  const Peer peer = early.get();
  owner.load("from far");
  reader.agent.request(Operation::read, reader.region.descriptor(), peer, peer.regions().at(0))
      .run();
  EXPECT_EQ(reader.contents(), "from far");
  for (const auto& [key, value] : stored()) EXPECT_FALSE(contains(key + value, "sesame"));

  const Region second = owner.agent.allocate(16);
  owners.publish();
  EXPECT_TRUE(eventually([&] { return peer.regions().size() == 2; }));
  EXPECT_EQ(stored().size(), 2) << "the first edition has gone";

  const Region third = owner.agent.allocate(32);
  owners.publish("kv", owner.agent.partial_metadata(std::array{&third}));
  EXPECT_EQ(readers.fetch("rack/1 owner", patiently(), "kv").regions().size(), 3);
  EXPECT_ERROR(owners.publish("x", reader.agent.metadata()), InputError, "its own agent");

  owners.withdraw();
  EXPECT_THAT(stored(), IsEmpty());
  EXPECT_TRUE(eventually([&] { return !reader.agent.find_peer("rack/1 owner"); }));
}

TEST_F(Etcd, SplitsMetadataThatIsTooLargeForOneValue) {
  const EtcdServer server(options);
  LocalEnd owner("owner", 100'000);
  std::vector<Region> regions;
  for (std::size_t i = 1; i < owner.size; ++i)
    regions.push_back(owner.agent.register_host(owner.start + i, 1));
  ASSERT_GT(owner.agent.metadata().size(), 4 * mib);
  options.lease = Seconds(600);
  {
    EtcdDirectory owners(owner.agent, options);
    owners.publish();
    const Agent reader("reader", options_for());
    EXPECT_EQ(EtcdDirectory(reader, options).fetch("owner", patiently()).regions().size(),
              owner.size);
  }
  EXPECT_THAT(stored(), IsEmpty());
}

TEST_F(Etcd, ForgetsAKilledAgentAndFollowsItsSuccessor) {
  const EtcdServer server(options);
  LocalEnd local("local", mib);
  EtcdDirectory directory(local.agent, options);
  RemoteEnd first;
  first.ask("publish", endpoint);
  const Peer old_peer = directory.fetch("remote", patiently());
  first.kill();
  EXPECT_TRUE(eventually([&] { return stored().empty() && !local.agent.find_peer("remote"); }));

  RemoteEnd second;
  second.ask("publish", endpoint);
  std::optional<Peer> peer;
  ASSERT_TRUE(eventually([&] { return (peer = local.agent.find_peer("remote")).has_value(); }));
  EXPECT_NE(peer->incarnation(), old_peer.incarnation());
  local.agent.notify(*peer, "hello");
  EXPECT_THROW(old_peer.connect(), PeerLost);
}

TEST_F(Etcd, ALapsedLeaseDoesNotHideAConnectedPeer) {
  const EtcdServer server(options);
  LocalEnd local("local", mib);
  EtcdDirectory directory(local.agent, options);
  RemoteEnd remote;
  remote.ask("publish", endpoint);
  directory.fetch("remote", patiently()).connect();
  remote.stall();
  ASSERT_TRUE(eventually([&] { return stored().empty(); }));
  EXPECT_THROW(directory.fetch("remote", Deadline::after(Seconds(0))), Timeout);
  EXPECT_TRUE(local.agent.find_peer("remote"));
  remote.resume();
  local.agent.notify(local.agent.find_peer("remote").value(), "still here");
}

TEST_F(Etcd, TransfersGoOnWhileItStallsDiesAndComesBackEmpty) {
  EtcdServer server(options);
  LocalEnd local("local", mib);
  RemoteEnd remote;
  remote.ask("publish", endpoint);
  EtcdDirectory directory(local.agent, options);
  const Peer peer = directory.fetch("remote", patiently());
  Request request =
      local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0));
  std::jthread traffic([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
      ASSERT_NO_THROW(request.run());
    }
  });

  EtcdOptions impatient = options;
  impatient.timeout = Seconds(0.2);
  stall(*server.process);
  EXPECT_ERROR(EtcdDirectory(local.agent, impatient), Unavailable,
               "localhost:2379: no answer in time");
  server.kill();
  EXPECT_ERROR(directory.publish(), Unavailable, "cannot use etcd at http://localhost:2379");
  server.start();
  EXPECT_EQ(directory.fetch("remote", patiently()).incarnation(), peer.incarnation());
  EXPECT_TRUE(eventually([&] { return stored().contains("/gpuyard/transfer/agents/local/"); }));
}

TEST_F(Etcd, FollowsItsPeersPastAMemberThatHangs) {
  const ScratchDirectory data;
  const UniqueFd log = memory_file();
  std::vector<Process> members;
  options = {.lease = Seconds(600)};  // so that no renewal notices the member first
  for (int i = 0; i < 3; ++i) {
    options.endpoints.push_back(fmt::format("http://127.0.0.1:2379{}", i));
    const std::string command = fmt::format(
        "etcd --name m{0} --data-dir {1}/{0} --heartbeat-interval 30 --election-timeout 300 "
        "--listen-client-urls {2} --advertise-client-urls {2} "
        "--listen-peer-urls {3}{0} --initial-advertise-peer-urls {3}{0} "
        "--initial-cluster m0={3}0,m1={3}1,m2={3}2",
        i, data.path().native(), options.endpoints.back(), "http://127.0.0.1:2380");
    const auto argv = words(command);
    members.emplace_back(ProcessSpec{.argv = {argv.begin(), argv.end()},
                                     .descriptors = {{1, log.get()}, {2, log.get()}}});
  }
  const auto serves = [](const std::string& member) {
    return eventually([&] {
      try {
        detail::Etcd({.endpoints = {member}, .timeout = Seconds(1)}).put("/ready", "", "0");
        return true;
      } catch (const Unavailable&) {
        return false;
      }
    });
  };
  ASSERT_TRUE(serves(options.endpoints[0]) && serves(options.endpoints[1]));
  LocalEnd reader("reader", 8);
  LocalEnd owner("owner", 8);
  EtcdDirectory readers(reader.agent, options);
  options.endpoints.erase(options.endpoints.begin());
  EtcdDirectory owners(owner.agent, options);
  owners.publish();
  const Peer peer = readers.fetch("owner", patiently());
  const Region second = owner.agent.allocate(16);
  owners.publish();
  ASSERT_TRUE(eventually([&] { return peer.regions().size() == 2; })) << "the watch works";

  stall(members[0]);
  ASSERT_TRUE(serves(options.endpoints[0]));
  const Region third = owner.agent.allocate(32);
  owners.publish();
  EXPECT_TRUE(eventually([&] { return peer.regions().size() == 3; }));
}

TEST_F(Etcd, SpeaksTlsWithClientCertificates) {
  NEEDS_PROGRAM("openssl");
  const ScratchDirectory directory;
  const std::string certificate = directory / "certificate.pem";
  const std::string key = directory / "key.pem";
  const Outcome made =
      run_program({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=test", "-addext",
                   "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate});
  ASSERT_EQ(made.status, 0) << made;
  options = {.endpoints = {"https://127.0.0.1:2379"},
             .timeout = Seconds(30),
             .ca_file = certificate,
             .certificate_file = certificate,
             .key_file = key};
  const EtcdServer server(options, {"--cert-file", certificate, "--key-file", key,
                                    "--client-cert-auth", "--trusted-ca-file", certificate});
  const Agent owner("owner", options_for());
  const Agent reader("reader", options_for());
  EtcdDirectory owners(owner, options);
  owners.publish();
  EXPECT_EQ(EtcdDirectory(reader, options).fetch("owner", patiently()).name(), "owner");

  EXPECT_ERROR(EtcdDirectory(reader, {.endpoints = options.endpoints}), Unavailable, "certificate");
  EXPECT_THROW(EtcdDirectory(reader, {.endpoints = options.endpoints, .ca_file = certificate}),
               Unavailable);
  EXPECT_ERROR(EtcdDirectory(reader, {.endpoints = {"file:///x"}}), InputError,
               "not a valid etcd endpoint");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
