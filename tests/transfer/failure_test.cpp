#include <thread>

#include "base/base64.hpp"
#include "transfer/support/ends.hpp"

namespace gpuyard::transfer::testing {
namespace {

/// More than the sockets' buffers hold.
constexpr std::size_t large = 24 * mib;

/// A local agent and a peer in another process, with a request each way.
struct Pair {
  Pair(const AgentOptions& options, const RemoteSetup& setup)
      : local("local", setup.bytes, options), remote(setup) {
    std::fill_n(local.start, local.size, 'x');
  }

  Request request(Operation operation, std::size_t bytes = 0) {
    bytes = bytes == 0 ? local.size : bytes;
    return local.agent.request(operation, local.region.slice(0, bytes), peer,
                               peer.regions().at(0).slice(0, bytes));
  }

  LocalEnd local;
  RemoteEnd remote;
  Peer peer = local.agent.add_peer(remote.metadata());
};

/// Posts again and again, until a post ends badly.
State post_until_failure(Request& request) {
  for (const Deadline deadline = patiently(); !deadline.passed();) {
    request.post();
    if (request.wait() != State::done) break;
  }
  return request.poll();
}

using Failures = OverEveryWay;
OVER_EVERY_WAY(Failures);

TEST_P(Failures, AKilledPeerEndsItsRequests) {
  Pair pair(options(), setup(4 * mib));
  Request write = pair.request(Operation::write);
  Request read = pair.request(Operation::read, 8);
  write.run();
  std::jthread killer([&] { pair.remote.kill(); });
  EXPECT_EQ(post_until_failure(write), State::peer_lost) << write.error();
  killer.join();
  EXPECT_ERROR(read.run(), PeerLost, "peer 'remote'");
  EXPECT_TRUE(eventually([&] { return !pair.peer.connected(); }));
  EXPECT_ERROR(pair.request(Operation::read), PeerLost, "cannot reach peer 'remote'");
}

TEST_P(Failures, ARestartedPeerIsANewIncarnation) {
  Pair pair(options(), setup(4 * kib));
  Request old_request = pair.request(Operation::write);
  const Peer old_peer = pair.peer;
  RemoteEnd successor(setup(4 * kib));
  pair.peer = pair.local.agent.add_peer(successor.metadata());

  EXPECT_NE(pair.peer.incarnation(), old_peer.incarnation());
  EXPECT_ERROR(old_request.run(), PeerLost, "has restarted");
  EXPECT_ERROR(old_peer.connect(), PeerLost, "has restarted");
  EXPECT_TRUE(successor.contents() == std::string(4 * kib, '\0'));
  pair.request(Operation::write).run();
  EXPECT_TRUE(successor.contents() == pair.local.contents());

  EXPECT_TRUE(pair.local.agent.remove_peer("remote"));
  EXPECT_FALSE(pair.local.agent.find_peer("remote"));
  EXPECT_ERROR(pair.request(Operation::write), PeerLost, "was removed");
}

TEST_P(Failures, NoByteLandsAfterCancelling) {
  LocalEnd local("local", large, options());
  LocalEnd target("target", large, options());
  const Peer peer = local.agent.add_peer(target.agent.metadata());
  for (const auto operation : {Operation::write, Operation::read}) {
    const LocalEnd& from = operation == Operation::write ? local : target;
    const LocalEnd& to = operation == Operation::write ? target : local;
    Request request =
        local.agent.request(operation, local.region.descriptor(), peer, target.region.descriptor());
    std::fill_n(from.start, large, 'x');
    // On a loaded machine the transfer may win the race.
    ASSERT_TRUE(eventually([&] {
      target.agent.take_notifications();
      request.post({.notification = "all there"});
      request.poll();
      EXPECT_TRUE(request.cancel(patiently()));
      return request.poll() == State::cancelled;
    }));
    std::fill_n(to.start, large, '-');
    // This follows whatever might still be on its way.
    local.agent.request(operation, local.region.slice(0, 1), peer, target.region.slice(0, 1)).run();
    EXPECT_TRUE(to.contents() == 'x' + std::string(large - 1, '-'));
    EXPECT_THAT(target.agent.take_notifications(), IsEmpty());
    request.run();
    EXPECT_TRUE(to.contents() == from.contents());
  }
}

TEST_P(Failures, DeregisteringFencesAPeerThatKeepsWriting) {
  LocalEnd target("target", 4 * mib, options());
  RemoteEnd writer(setup(4 * mib));
  writer.ask("write_forever", to_base64(target.agent.metadata()));
  target.region.deregister(patiently());
  std::fill(target.memory.begin(), target.memory.end(), 0);
  EXPECT_EQ(writer.answer(), Json("failed"));
  EXPECT_TRUE(target.memory == std::vector<char>(target.memory.size()));
}

TEST_P(Failures, DeregisteringFencesAStalledPeerOrSaysThatItCannot) {
  LocalEnd target("target", 4 * mib, options());
  RemoteEnd writer(setup(4 * mib));
  writer.ask("write_forever", to_base64(target.agent.metadata()));
  writer.stall();
  const auto soon = Deadline::after(Seconds(0.1));
  if (transport() == "ucx") {
    EXPECT_ERROR(target.region.deregister(soon), Timeout, "no answer from remote");
    writer.kill();
    target.agent.close();
    return;
  }
  target.region.deregister(soon);
  std::fill(target.memory.begin(), target.memory.end(), 0);
  writer.resume();
  EXPECT_THAT(writer.answer(), AnyOf(Json("failed"), Json("peer lost")));
  EXPECT_TRUE(target.memory == std::vector<char>(target.memory.size()));
}

TEST_P(Failures, RequestsOnADeregisteredRegionFail) {
  Pair pair(options(), setup(large));
  Request in_flight = pair.request(Operation::read);
  std::vector<char> spare(8);
  const Region spare_region = pair.local.agent.register_host(spare.data(), 8);
  Request other = pair.local.agent.request(Operation::read, spare_region.descriptor(), pair.peer,
                                           pair.peer.regions().at(0).slice(0, 8));
  in_flight.post();
  pair.local.region.deregister(patiently());
  pair.local.memory = std::vector<char>();  // for the sanitizer to watch
  EXPECT_THAT(in_flight.poll(), AnyOf(State::failed, State::done));
  EXPECT_ERROR(in_flight.run(), Error, "has been deregistered");

  other.run();
  pair.remote.ask("deregister");
  EXPECT_ERROR(other.run(), Error, "regist");
  EXPECT_TRUE(pair.peer.connected());
}

TEST_P(Failures, ATargetMayExitAsSoonAsItIsNotified) {
  Pair pair(options(), setup(mib));
  Request request = pair.request(Operation::write);
  pair.remote.order("notifications_then_exit", "60");
  request.post({.notification = "goodbye"});
  EXPECT_EQ(request.wait(), State::done) << request.error();
}

TEST_P(Failures, AClosedPeerEndsItsRequests) {
  Pair pair(options(), setup(mib));
  Request request = pair.request(Operation::write);
  request.run();
  pair.remote.order("close");
  EXPECT_EQ(post_until_failure(request), State::peer_lost) << request.error();
}

TEST_P(Failures, AStalledPeerMeetsTheDeadline) {
  Pair pair(options(), setup(large));
  Request request = pair.request(Operation::write);
  request.run();
  pair.remote.stall();
  // A one-sided transport moves the data regardless, but nobody takes the notification.
  request.post({.notification = "late", .timeout = Seconds(0.1)});
  ASSERT_TRUE(wait_readable(request.completion_fd(), patiently()));
  EXPECT_ERROR(request.finish(), Timeout,
               "with 'remote' over " + transport() + " did not end within 0.1 s");
  pair.remote.resume();
  pair.request(Operation::read, 8).run();
}

TEST(Shm, NoByteLandsInMemoryThatOutlivesItsRegistration) {
  LocalEnd target("target", large, options_for({"shm"}));
  const auto memory = target.region.share_memory();
  RemoteEnd writer({.bytes = large, .transports = {"shm"}});
  writer.ask("write_forever", to_base64(target.agent.metadata()));
  writer.stall();
  target.region.deregister(Deadline::after(Seconds(0.1)));
  EXPECT_TRUE(target.contents() == std::string(large, '\xee')) << "the contents stay";
  std::fill_n(target.start, large, '\0');
  writer.resume();
  EXPECT_THAT(writer.answer(), AnyOf(Json("failed"), Json("peer lost")));
  EXPECT_TRUE(target.contents() == std::string(large, '\0'));
}

TEST(Ucx, AllocatedMemoryStaysForAsLongAsASilentPeerMayWriteToIt) {
  NEEDS(have_ucx(), "UCX's headers");
  const ScopedVariable transports("UCX_TLS", "tcp");
  Agent agent("target", options_for({"ucx"}));
  Region region = agent.allocate(mib);
  const std::weak_ptr<void> memory = region.share_memory();
  RemoteEnd writer({.transports = {"ucx"}});
  writer.ask("write_forever", to_base64(agent.metadata()));
  writer.stall();
  EXPECT_THROW(region.deregister(Deadline::after(Seconds(0.05))), Timeout);
  region = {};
  EXPECT_FALSE(memory.expired());
  writer.resume();
  EXPECT_EQ(writer.answer(), Json("failed"));
  EXPECT_TRUE(eventually([&] { return memory.expired(); }));
}

TEST(Cma, NeverWritesIntoAProcessThatMerelyHasThePid) {
  Pair pair(options_for({"cma"}), {});
  Request request = pair.request(Operation::write);
  request.run();
  pair.remote.ask("become_stranger");
  ASSERT_TRUE(pair.peer.connected());
  EXPECT_ERROR(request.run(), PeerLost, "it has ended");
  EXPECT_TRUE(pair.remote.contents() == std::string(mib, '\0'));
}

TEST(Tcp, SaysWhenACancelledWriteMayStillLand) {
  Pair pair(options_for({"tcp"}), {.bytes = large});
  Request write = pair.request(Operation::write);
  Request bystander = pair.request(Operation::read, 8);
  pair.remote.stall();
  write.post();
  EXPECT_ERROR(write.post(), InputError, "still in progress");
  ASSERT_TRUE(eventually([&] {
    write.poll();
    if (!write.cancel(Deadline::after(Seconds(0.05)))) return true;
    write.post();  // nothing had left yet
    return false;
  }));
  EXPECT_EQ(write.poll(), State::cancelled);
  std::fill_n(pair.local.start, large, '!');  // the source is ours again

  bystander.post();
  pair.remote.resume();
  EXPECT_TRUE(write.cancel(patiently()));
  EXPECT_TRUE(write.fenced());
  bystander.finish();
  EXPECT_EQ(pair.remote.contents().find('!'), std::string::npos);
}

TEST(Tcp, FencesACancelledReadWithoutThePeer) {
  Pair pair(options_for({"tcp"}), {.bytes = large});
  Request read = pair.request(Operation::read);
  pair.remote.stall();
  read.post();
  EXPECT_EQ(read.wait(Deadline::after(Seconds(0.05))), State::in_progress);
  EXPECT_TRUE(read.cancel(Deadline::after(Seconds(0))));
  pair.remote.resume();
  pair.request(Operation::write, 8).run();
  EXPECT_TRUE(pair.local.contents() == std::string(large, 'x'));
}

TEST(Tcp, ARegionThatGoesInTheMiddleOfAReadFailsThatRequestAlone) {
  LocalEnd local("local", large, options_for({"tcp"}));
  LocalEnd target("target", large, options_for({"tcp"}));
  const Peer peer = local.agent.add_peer(target.agent.metadata());
  Request read = local.agent.request(Operation::read, local.region.descriptor(), peer,
                                     target.region.descriptor());
  read.run();
  std::jthread owner([&] {
    target.region.deregister();
    target.memory = std::vector<char>();
  });
  EXPECT_EQ(post_until_failure(read), State::failed);
  local.agent.notify(peer, "still connected");
}

TEST(Tcp, ARefusedReadLeavesTheCallersMemoryAsItWas) {
  for (const std::size_t bytes : {std::size_t{1}, 64 * kib}) {
    LocalEnd local("local", bytes, options_for({"tcp"}));
    LocalEnd target("target", bytes, options_for({"tcp"}));
    target.load(random_text(bytes, 1));
    const Peer peer = local.agent.add_peer(target.agent.metadata());
    Request read = local.agent.request(Operation::read, local.region.descriptor(), peer,
                                       target.region.descriptor());
    read.run();
    EXPECT_TRUE(local.contents() == random_text(bytes, 1)) << bytes;

    local.load(std::string(bytes, 'x'));
    target.region.deregister();
    EXPECT_EQ(post_until_failure(read), State::failed);
    EXPECT_TRUE(local.contents() == std::string(bytes, 'x')) << bytes;
    local.agent.notify(peer, "still connected");
  }
}

TEST(Connecting, GivesUpOnAStalledPeer) {
  RemoteEnd remote;
  remote.stall();
  Agent agent("local", {.connect_timeout = Seconds(0.1)});
  EXPECT_ERROR(agent.add_peer(remote.metadata()).connect(), PeerLost, "did not answer in time");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
