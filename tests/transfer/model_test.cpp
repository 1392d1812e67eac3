#include "transfer/support/model.hpp"

#include <thread>

namespace gpuyard::transfer::testing {
namespace {

using RandomOperations = OverEveryWay;
OVER_EVERY_WAY(RandomOperations);

TEST_P(RandomOperations, MatchTheModelAcrossProcesses) {
  LocalEnd local("local", 8 * mib, options());
  RemoteEnd remote(setup(8 * mib));
  const Peer peer = local.agent.add_peer(remote.metadata());
  Model model(local.agent, local.region.descriptor(), peer, peer.regions().at(0), 1);
  local.load(model.local);
  remote.load(model.remote);
  for (int round = 0; round < 30; ++round) {
    model.round();
    ASSERT_TRUE(local.contents() == model.local) << "round " << round;
    if (round % 10 != 9) continue;
    ASSERT_TRUE(remote.contents() == model.remote) << "round " << round;
  }
  EXPECT_EQ(model.last_route.transport, transport());
}

TEST_P(RandomOperations, MatchTheModelFromManyThreads) {
  constexpr std::size_t threads = 4;
  AgentOptions several_streams = options();
  several_streams.tcp_streams = 3;
  LocalEnd local("local", threads * mib, several_streams);
  LocalEnd target("target", threads * mib, options());
  const Peer peer = local.agent.add_peer(target.agent.metadata());
  std::vector<Model> models;
  for (std::size_t i = 0; i < threads; ++i) {
    models.emplace_back(local.agent, local.region.slice(i * mib, mib), peer,
                        target.region.slice(i * mib, mib), 10 + i);
    models[i].local.copy(local.start + i * mib, mib);
    models[i].remote.copy(target.start + i * mib, mib);
  }
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (Model& model : models) {
    workers.emplace_back([&] {
      for (int round = 0; round < 8; ++round) {
        model.round();
        // Regions come and go meanwhile, and must disturb nobody.
        const Region passing = target.agent.allocate(4096);
        const Region* offered = &passing;
        local.agent.add_peer(target.agent.partial_metadata({&offered, 1}));
        const Region source = local.agent.allocate(4096);
        local.agent.request(Operation::write, source.descriptor(), peer, passing.descriptor())
            .run({.notification = "passing"});
      }
    });
  }
  workers.clear();
  EXPECT_EQ(target.agent.take_notifications().size(), threads * 8);
  for (std::size_t i = 0; i < threads; ++i) {
    EXPECT_TRUE(local.contents().substr(i * mib, mib) == models[i].local) << i;
    EXPECT_TRUE(target.contents().substr(i * mib, mib) == models[i].remote) << i;
  }
}

TEST_P(RandomOperations, LargeScatteredRequestsArriveWholeBeforeTheirNotification) {
  constexpr std::size_t block = 4 * kib + 1;  // so that every alignment occurs
  constexpr std::size_t count = 3000;
  AgentOptions several_streams = options();
  several_streams.tcp_streams = 2;
  LocalEnd local("local", block * count, several_streams);
  LocalEnd target("target", 2 * block * count, options());
  Request request = local.agent.request(
      Operation::write, DescriptorList().add_strided(local.region.slice(0, block), block, count),
      local.agent.add_peer(target.agent.metadata()),
      DescriptorList().add_strided(target.region.slice(0, block), 2 * block, count));
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    const std::string sent = random_text(local.size, seed);
    local.load(sent);
    request.post({.notification = std::to_string(seed)});
    ASSERT_THAT(target.agent.take_notifications(patiently().remaining()),
                ElementsAre(Notification{"local", std::to_string(seed)}));
    for (std::size_t i = count; i-- > 0;) {
      ASSERT_TRUE(sent.compare(i * block, block, target.start + 2 * i * block, block) == 0) << i;
      ASSERT_EQ(target.start[(2 * i + 1) * block], 0) << i;
    }
    request.finish();
  }
}

// There a block takes another way, or is padded: see transfer/aliasing.hpp.
TEST_P(RandomOperations, BlocksJustOffAPagesStartArriveExactly) {
  constexpr std::size_t page = 4 * kib;
  LocalEnd local("local", 10 * page, options());
  LocalEnd target("target", 10 * page, options());
  const Peer peer = local.agent.add_peer(target.agent.metadata());
  const auto place = [](const LocalEnd& end, std::size_t within_page) {
    return page - reinterpret_cast<std::uintptr_t>(end.start) % page + within_page;
  };
  std::uint64_t seed = 0;
  for (const std::size_t bytes : {page, 8 * page}) {
    for (const auto& [first, second] : {std::pair(0, 0), {16, 16}, {0, 48}, {48, 16}, {4080, 64}}) {
      for (const Operation operation : {Operation::write, Operation::read}) {
        std::string ours = random_text(local.size, ++seed);
        std::string theirs = random_text(target.size, ++seed);
        local.load(ours);
        target.load(theirs);
        const std::size_t here = place(local, first);
        const std::size_t there = place(target, second);
        local.agent
            .request(operation, local.region.slice(here, bytes), peer,
                     target.region.slice(there, bytes))
            .run();
        if (operation == Operation::write) ours.copy(&theirs[there], bytes, here);
        if (operation == Operation::read) theirs.copy(&ours[here], bytes, there);
        ASSERT_TRUE(local.contents() == ours && target.contents() == theirs) << seed;
      }
    }
  }
}

}  // namespace
}  // namespace gpuyard::transfer::testing
