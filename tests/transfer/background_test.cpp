// No call may wait for a sick peer unless it says so. The agents here wait a minute for a peer, so
// a call that did wait could not pass for a slow one.

#include <future>
#include <thread>

#include "transfer/support/ends.hpp"

namespace gpuyard::transfer::testing {
namespace {

/// Even a loaded machine ends a call that does not wait within this time.
constexpr double generous_seconds = 3;

struct Background : OverEveryWay {
  static Request request(LocalEnd& local, const Peer& peer, Operation operation) {
    return local.agent.request(operation, local.region.descriptor(), peer, peer.regions().at(0),
                               Mode::background);
  }

  static Request notification(LocalEnd& local, const Peer& peer, const std::string& message) {
    Request request = local.agent.request(Operation::write, {}, peer, {}, Mode::background);
    request.post({.notification = message});
    return request;
  }
};
OVER_EVERY_WAY(Background);

TEST_P(Background, RequestsToAFrozenPeerStayInProgressUntilItResumes) {
  constexpr std::size_t bytes = 64 * kib;
  LocalEnd local("local", bytes, options());
  RemoteEnd remote(setup(bytes));
  local.load(random_text(bytes, 1));
  remote.stall();
  const Stopwatch watch;
  const Peer peer = local.agent.add_peer(remote.metadata());
  Request write = request(local, peer, Operation::write);
  Request dropped = request(local, peer, Operation::read);
  std::vector<Request> notes;
  for (const char* message : {"1", "2", "3"}) notes.push_back(notification(local, peer, message));
  EXPECT_EQ(write.post(), State::in_progress);
  dropped.post();
  dropped.abandon();
  EXPECT_EQ(dropped.poll(), State::cancelled);
  EXPECT_LT(watch.seconds(), generous_seconds);

  remote.resume();
  write.finish();
  EXPECT_EQ(write.route().transport, transport());
  for (Request& note : notes) note.finish();
  EXPECT_EQ(remote.ask("notifications", "0"),
            Json(std::vector<std::string>{"local: 1", "local: 2", "local: 3"}));
  EXPECT_TRUE(remote.contents() == random_text(bytes, 1));
  EXPECT_TRUE(local.contents() == random_text(bytes, 1)) << "the abandoned read never began";
}

TEST_P(Background, AbandoningAndRemovingDoNotWaitForAFrozenPeer) {
  // The writes overfill a socket's buffers. An abandoned request may still use its block, so each
  // request has a block of its own, and block 0 is for the transfers that must succeed.
  constexpr std::size_t block = 128 * kib;
  constexpr std::size_t count = 200;
  LocalEnd local("local", (count + 1) * block, options());
  RemoteEnd remote(setup(local.size));
  LocalEnd healthy("healthy", block, options());
  const Peer peer = local.agent.add_peer(remote.metadata());
  const Peer bystander = local.agent.add_peer(healthy.agent.metadata());
  const auto request_for = [&](std::size_t index, const Peer& other, Operation operation) {
    return local.agent.request(operation, local.region.slice(index * block, block), other,
                               other.regions().at(0).slice(index * block, block), Mode::background);
  };
  request_for(0, peer, Operation::write).run();
  remote.stall();
  std::vector<Request> requests;
  for (std::size_t i = 1; i <= count; ++i) {
    requests.push_back(request_for(i, peer, i <= count / 2 ? Operation::write : Operation::read));
    requests.back().post({.notification = "never taken"});
  }
  const Stopwatch watch;
  for (Request& one : requests) one.abandon();
  requests.clear();
  EXPECT_TRUE(local.agent.remove_peer("remote", Mode::background));
  EXPECT_LT(watch.seconds(), generous_seconds);

  const std::string sent = random_text(block, 2);
  local.load(sent);
  remote.resume();
  Request to_bystander = request_for(0, bystander, Operation::write);
  to_bystander.post({.notification = "written"});
  to_bystander.finish();
  ASSERT_TRUE(eventually([&] { return !healthy.agent.take_notifications().empty(); }));
  EXPECT_TRUE(healthy.contents() == sent);
  remote.kill();
}

TEST(Connecting, WaitersShareOneAttemptAndLaterCallersFailAtOnce) {
  RemoteEnd remote;
  remote.stall();
  LocalEnd local("local", mib, {.connect_timeout = Seconds(1)});
  const Peer peer = local.agent.add_peer(remote.metadata());
  const auto make = [&](Mode mode) {
    return local.agent.request(Operation::read, local.region.descriptor(), peer,
                               peer.regions().at(0), mode);
  };
  const Stopwatch watch;
  Request early = make(Mode::background);
  early.post();
  {
    std::vector<std::jthread> waiters(8);
    for (auto& waiter : waiters) {
      waiter = std::jthread([&] { EXPECT_ERROR(make(Mode::blocking), PeerLost, "cannot reach"); });
    }
  }
  EXPECT_ERROR(early.finish(), PeerLost, "cannot reach peer 'remote'");
  for (int i = 0; i < 100; ++i) EXPECT_THROW((void)make(Mode::background), PeerLost);
  EXPECT_LT(watch.seconds(), 1 + generous_seconds);

  remote.resume();
  EXPECT_TRUE(eventually([&] { return peer.connected(); })) << "the agent retries by itself";
  make(Mode::background).run();
}

TEST(Connecting, IsInterruptedByRemovingThePeerOrClosingTheAgent) {
  RemoteEnd remote;
  remote.stall();
  const Stopwatch watch;
  for (const bool closes : {false, true}) {
    Agent agent("local", options_for());
    const Peer peer = agent.add_peer(remote.metadata());
    auto waiter = std::async(std::launch::async, [&] {
      EXPECT_ERROR(peer.connect(), Error, closes ? "closed" : "was removed");
    });
    EXPECT_EQ(waiter.wait_for(Seconds(0.05)), std::future_status::timeout);
    closes ? agent.close() : (void)agent.remove_peer("remote");
  }
  EXPECT_LT(watch.seconds(), generous_seconds);
}

TEST(Connecting, ANotificationOutlivesTheRemovalOfItsPeer) {
  LocalEnd local("local", 8);
  LocalEnd target("target", 8);
  const Request farewell =
      Background::notification(local, local.agent.add_peer(target.agent.metadata()), "goodbye");
  local.agent.remove_peer("target", Mode::background);
  EXPECT_THAT(target.agent.take_notifications(Seconds(60)),
              ElementsAre(Notification{"local", "goodbye"}));
}

TEST(Notifications, ThatNobodyWaitsForAreNotLostInSilence) {
  std::vector<std::string> warnings;
  AgentOptions options = options_for();
  options.on_warning = [&](std::string_view warning) { warnings.emplace_back(warning); };
  LocalEnd local("local", mib, options);
  RemoteEnd remote;
  const Peer peer = local.agent.add_peer(remote.metadata());
  Request note = Background::notification(local, peer, "heard");
  note.finish();
  remote.stall();
  note.post({.notification = "cancelled"});
  note.abandon();
  EXPECT_THAT(warnings, IsEmpty());
  note.post({.notification = "late", .timeout = Seconds(0.01)});
  EXPECT_EQ(note.wait(), State::timed_out);
  note.post({.notification = "lost"});
  remote.kill();
  EXPECT_EQ(note.wait(), State::peer_lost);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("notification to 'remote' did not end within 0.01 s"),
                                    HasSubstr("may not have arrived: lost peer 'remote'")));
}

TEST(Timeouts, ThatCountStallsEndARequestToAFrozenPeer) {
  AgentOptions options = options_for({"tcp"});
  options.timeout_counts_stalls = true;
  LocalEnd local("local", mib, options);
  RemoteEnd remote;
  const Peer peer = local.agent.add_peer(remote.metadata());
  Request read =
      local.agent.request(Operation::read, local.region.descriptor(), peer, peer.regions().at(0));
  remote.stall();
  EXPECT_ERROR(read.run({.timeout = Seconds(0.1)}), Timeout, "made no progress for 0.1 s");
}

TEST(CompletionQueue, TellsOfEachEndThroughOneDescriptor) {
  LocalEnd local("local", mib, options_for({"tcp"}));
  RemoteEnd remote;
  remote.stall();
  const Peer peer = local.agent.add_peer(remote.metadata());
  CompletionQueue queue;
  std::vector<Request> requests;
  for (std::uint64_t tag = 0; tag < 3; ++tag) {
    requests.push_back(Background::notification(local, peer, "hello"));
    queue.watch(requests.back(), tag);
  }
  EXPECT_FALSE(wait_readable(queue.fd(), Deadline::after(Seconds(0))));
  remote.resume();
  std::vector<std::uint64_t> tags;
  while (tags.size() < 3 && wait_readable(queue.fd(), patiently())) {
    for (const std::uint64_t tag : queue.take()) tags.push_back(tag);
  }
  EXPECT_THAT(tags, ::testing::UnorderedElementsAre(0, 1, 2));
  queue.watch(requests[0], 7);
  EXPECT_THAT(queue.take(), ElementsAre(7));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
