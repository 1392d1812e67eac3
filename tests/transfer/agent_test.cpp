#include <sys/syscall.h>

#include <cstring>
#include <thread>

#include "base/text.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/support/ends.hpp"
#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer::testing {
namespace {

using Indices = std::vector<std::uint64_t>;

struct TwoAgents : ::testing::Test {
  Request write(const DescriptorList& from, const DescriptorList& to) {
    return a.agent.request(Operation::write, from, peer, to);
  }

  LocalEnd a{"a", 64 * kib};
  LocalEnd b{"b", 64 * kib};
  Peer peer = a.agent.add_peer(b.agent.metadata());
};

TEST_F(TwoAgents, PickTheBestTransportAndSayWhy) {
  const Route ordinary = write(a.region.slice(0, 8), b.region.slice(0, 8)).route();
  EXPECT_EQ(ordinary.transport, "cma");
  EXPECT_EQ(ordinary.reason,
            "shm is not used because the remote memory did not come from allocate()");

  const Region allocated = b.agent.allocate(8);
  a.agent.add_peer(b.agent.metadata());
  EXPECT_EQ(write(a.region.slice(0, 8), allocated.descriptor()).route().transport, "shm");
}

TEST_F(TwoAgents, FallBackWhereTheKernelRefusesCma) {
  a.load("payload");
  with_forbidden_call(SYS_process_vm_readv, [&] {
    Request request = write(a.region.slice(0, 7), b.region.slice(1, 7));
    request.run();
    EXPECT_THAT(request.route().transport, AnyOf("tcp", "ucx"));
    EXPECT_THAT(request.route().reason,
                HasSubstr("cma is not used because the kernel refuses access"));
  });
  EXPECT_EQ(b.contents().substr(1, 7), "payload");
}

TEST_F(TwoAgents, KeepToTheTransportsThatEitherAllows) {
  const ScopedVariable only("GPUYARD_TRANSPORTS", " TCP, ");
  LocalEnd c("c", 8);
  ASSERT_EQ(c.agent.transports().size(), 1);
  EXPECT_FALSE(c.agent.transports()[0].always_fences);
  const Route from = c.agent
                         .request(Operation::read, c.region.descriptor(),
                                  c.agent.add_peer(b.agent.metadata()), b.region.slice(0, 8))
                         .route();
  EXPECT_EQ(from.transport + ": " + from.reason, "tcp: the choice is restricted to tcp");

  peer = a.agent.add_peer(c.agent.metadata());
  EXPECT_THAT(write(a.region.slice(0, 8), c.region.descriptor()).route().reason,
              HasSubstr("cma is not used because the peer does not allow that transport"));

  LocalEnd d("d", 8, options_for({"shm"}));
  peer = a.agent.add_peer(d.agent.metadata());
  std::array<char, 8> plain{};
  const Region region = d.agent.register_host(plain.data(), plain.size());
  a.agent.add_peer(d.agent.metadata());
  EXPECT_ERROR(write(a.region.slice(0, 8), region.descriptor()), Unavailable,
               "no transport can write between local host and remote host memory of 'd'");
}

TEST(Agent, RefusesBadOptions) {
  EXPECT_ERROR(Agent("a", options_for({"rdma"})), InputError, "'rdma' is not a valid transport");
  EXPECT_ERROR(Agent(""), InputError, "1 to 1024 bytes");
  EXPECT_ERROR(Agent("a", {.copy_threads = 0}), InputError, "copy_threads");
}

TEST(Agent, WorksWithoutUcxAndSaysSoWhenItIsWanted) {
  NEEDS(have_ucx(), "UCX's headers");
  const auto outcome =
      run_gpuyard({"transfer", "bench", "--backend", "UCX", "--max_block_size", "4K"},
                  {{"GPUYARD_UCX_LIBRARY", "/nonexistent/libucp.so.0"}});
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("libucp.so.0 is not installed"));
}

TEST_F(TwoAgents, NameWhatIsWrongWithARequest) {
  const Descriptor here = a.region.slice(0, 8);
  const Descriptor there = b.region.slice(0, 8);
  Descriptor beyond = b.region.slice(b.size - 8, 8);
  ++beyond.address;
  EXPECT_ERROR(write({here, here}, {there, beyond}), NotRegistered, "descriptor 1 (8 bytes at");
  EXPECT_ERROR(write(there, there), NotRegistered, "no known region of agent 'a'");
  EXPECT_ERROR(write({here, here}, there), InputError, "has 2 descriptors and the remote side 1");
  EXPECT_ERROR(write(here, b.region.slice(0, 9)), InputError, "8 bytes on the local side and 9");
  EXPECT_ERROR(b.agent.request(Operation::read, there, peer, here), InputError,
               "not one of agent 'b'");
  EXPECT_ERROR(a.region.slice(a.size, 1), InputError, "do not fit");
  EXPECT_ERROR(DescriptorList(here).add({MemoryKind::file, 0, 8}), InputError,
               "cannot take a file");
  EXPECT_ERROR(DescriptorList().add_strided(here, UINT64_MAX / 2, 4), InputError, "address space");
  const auto endless = [](Descriptor one) {
    return DescriptorList().add_strided(one, 0, 1ULL << 40U);
  };
  EXPECT_ERROR(write(endless(here), endless(there)), InputError, "at most 67108864 descriptors");
  EXPECT_ERROR(a.agent.register_host(nullptr, 8), InputError, "null pointer");
  EXPECT_ERROR(a.agent.allocate(0), InputError, "empty region");
  EXPECT_ERROR(a.agent.allocate(1ULL << 60U), Unavailable, "this host has");
  EXPECT_ERROR(write(here, there).finish(), InputError, "not been posted");
  EXPECT_ERROR(Request().post(), InputError, "is empty");
  EXPECT_ERROR(a.agent.notify(peer, std::string(16 * mib + 1, 'x')), InputError, "at most");
}

TEST_F(TwoAgents, SelectFromStridedListsByIndex) {
  a.load("aa..bb..cc..XYZ");
  DescriptorList ours;
  ours.add_strided(a.region.slice(0, 2), 4, 3).add(a.region.slice(12, 2));
  const PreparedList local = a.agent.prepare(ours);
  const PreparedList remote =
      a.agent.prepare(peer, DescriptorList().add_strided(b.region.slice(0, 2), 2, 30'000));
  EXPECT_EQ(local.size(), 4);
  a.agent.request(Operation::write, local, Indices{3, 0, 2, 1}, remote, Indices{0, 1, 2, 29'999})
      .run();
  EXPECT_EQ(b.contents().substr(0, 6) + b.contents().substr(59'998, 2), "XYaaccbb");

  EXPECT_ERROR(a.agent.request(Operation::write, local, Indices{4}, remote, Indices{0}), InputError,
               "local index 4 is past the end of a list of 4");
  EXPECT_ERROR(a.agent.request(Operation::write, remote, Indices{0}, local, Indices{0}), InputError,
               "prepared for a peer");
}

TEST_F(TwoAgents, SpanThousandsOfRegionsWithOneStridedRun) {
  std::vector<char> pages(64 * kib);
  std::vector<Region> regions;
  for (std::size_t at = 0; at < pages.size(); at += 32) {
    regions.push_back(b.agent.register_host(&pages[at], 32));
  }
  a.agent.add_peer(b.agent.metadata());
  a.load(random_text(a.size, 1));
  write(DescriptorList().add_strided(a.region.slice(0, 16), 16, 4096),
        DescriptorList().add_strided(regions[0].slice(0, 16), 16, 4096))
      .run();
  EXPECT_TRUE(std::string(pages.begin(), pages.end()) == a.contents());
  EXPECT_ERROR(write(a.region.slice(0, 33), Descriptor::host(pages.data(), 33)), NotRegistered,
               "'b'");
}

TEST(RegionIndex, FindsTheLatestCoveringRegionAmongOverlaps) {
  detail::RegionIndex index;
  std::vector<detail::RegionPointer> all;
  std::uint64_t state = 7;
  const auto below = [&](std::uint64_t limit) {
    return ((state = state * 6364136223846793005 + 1) >> 33U) % limit;
  };
  for (std::uint64_t serial = 1; serial < 1500; ++serial) {
    const Descriptor range{MemoryKind::device, below(50'000), 1 + below(2U << below(12)), below(2)};
    all.push_back(
        std::make_shared<detail::RegionEntry>(detail::RegionRecord{serial, serial, range}));
    index.insert(all.back());
    if (below(3) == 0) {
      const auto gone = all.begin() + static_cast<std::ptrdiff_t>(below(all.size()));
      index.erase(**gone);
      all.erase(gone);
    }
    const Descriptor part{MemoryKind::device, below(50'000), below(64), below(2)};
    const auto latest = std::find_if(all.rbegin(), all.rend(), [&](const auto& region) {
      return region->range.id == part.id && region->range.address <= part.address &&
             part.address + part.bytes <= region->range.address + region->range.bytes;
    });
    ASSERT_EQ(index.find(part), latest == all.rend() ? nullptr : *latest);
  }
}

TEST_F(TwoAgents, RespectAccessRights) {
  const Region readable = b.agent.allocate(8, Access::read_only);
  const Region hidden = b.agent.allocate(8, Access::local_only);
  a.agent.add_peer(b.agent.metadata());
  const Descriptor here = a.region.slice(0, 8);
  std::memcpy(readable.data(), "readable", 8);
  a.agent.request(Operation::read, here, peer, readable.descriptor()).run();
  EXPECT_EQ(a.contents().substr(0, 8), "readable");
  EXPECT_ERROR(write(here, readable.descriptor()), InputError, "read-only");
  EXPECT_ERROR(write(here, hidden.descriptor()), NotRegistered, "no known region");
}

TEST_F(TwoAgents, CopyWithinOneAgent) {
  a.load("self");
  a.agent.request(Operation::write, a.region.slice(0, 4), a.agent.self(), a.region.slice(4, 4))
      .run({.notification = "note"});
  EXPECT_EQ(a.contents().substr(0, 8), "selfself");
  EXPECT_THAT(a.agent.take_notifications(), ElementsAre(Notification{"a", "note"}));
  EXPECT_EQ(a.agent.add_peer(a.agent.metadata()).incarnation(), a.agent.self().incarnation());
}

TEST_F(TwoAgents, RefuseACopyThatOverlapsItself) {
  const auto copy = [&](const DescriptorList& from, const DescriptorList& to) {
    return a.agent.request(Operation::write, from, a.agent.self(), to);
  };
  const auto at = [&](std::uint64_t offset) { return a.region.slice(offset, 8); };
  EXPECT_ERROR(copy(at(0), at(7)), InputError, "overlap");
  EXPECT_ERROR(copy({at(0), at(16)}, {at(16), at(32)}), InputError, "overlap");
  copy({at(0), at(0), at(24)}, {at(8), at(16), at(24)}).run();

  const Region alias = b.agent.register_host(a.start, a.size);
  a.agent.add_peer(b.agent.metadata());
  EXPECT_ERROR(write(at(0), at(4)), InputError, "overlap");
}

TEST_F(TwoAgents, DeliverNotificationsInOrderAndSignalThem) {
  const int fd = b.agent.notification_fd();
  const auto now = Deadline::after(Seconds(0));
  EXPECT_FALSE(wait_readable(fd, now));
  const std::string large = random_text(3 * mib, 2);
  for (const std::string& message : {std::string("one"), std::string(), large}) {
    a.agent.notify(peer, message);
  }
  EXPECT_TRUE(wait_readable(fd, now));
  EXPECT_TRUE(b.agent.take_notifications() ==
              (std::vector<Notification>{{"a", "one"}, {"a", ""}, {"a", large}}));
  EXPECT_FALSE(wait_readable(fd, now));
  EXPECT_THAT(b.agent.take_notifications(Seconds(0.01)), IsEmpty());
}

TEST_F(TwoAgents, ReportTelemetryAndLearnTheCost) {
  Request request = write({a.region.slice(0, 100), a.region.slice(100, 28)},
                          {b.region.slice(0, 100), b.region.slice(100, 28)});
  const Estimate guess = request.estimate();
  EXPECT_FALSE(guess.measured);
  EXPECT_GT(write(a.region.descriptor(), b.region.descriptor()).estimate().time, guess.time);
  EXPECT_FALSE(wait_readable(request.completion_fd(), Deadline::after(Seconds(0))));

  const Stopwatch watch;
  request.run();
  const Telemetry telemetry = request.telemetry();
  EXPECT_EQ(telemetry.bytes, 128);
  EXPECT_EQ(telemetry.descriptors, 2);
  EXPECT_GT(telemetry.post_time.count(), 0);
  EXPECT_LE(telemetry.post_time, telemetry.transfer_time.value());
  EXPECT_LE(telemetry.transfer_time->count(), watch.seconds());
  EXPECT_TRUE(request.estimate().measured);
  EXPECT_NEAR(request.estimate().time / *telemetry.transfer_time, 1, 1e-6);
  EXPECT_TRUE(wait_readable(request.completion_fd(), Deadline::after(Seconds(0))));
}

TEST_F(TwoAgents, AddPartialMetadataAndPruneByFull) {
  Region first = b.agent.allocate(8);
  const Region second = b.agent.allocate(16);
  Agent c("c", options_for());
  const Peer known = c.add_peer(b.agent.partial_metadata({}));
  EXPECT_THAT(known.regions(), IsEmpty());
  c.add_peer(b.agent.partial_metadata(std::array<const Region*, 1>{&first}));
  EXPECT_THAT(known.regions(), ElementsAre(first.descriptor()));

  first.deregister();
  const std::string full = b.agent.metadata();
  const Region third = b.agent.allocate(32);
  c.add_peer(b.agent.partial_metadata(std::array{&third}));
  c.add_peer(full);  // older than the third region, which it must not take away
  EXPECT_THAT(known.regions(),
              ElementsAre(b.region.descriptor(), second.descriptor(), third.descriptor()));
}

TEST_F(TwoAgents, RefuseDamagedMetadataAndChangeNothing) {
  const Region more = b.agent.allocate(8);
  const std::string blob = b.agent.metadata();
  for (std::size_t at = 0; at < blob.size(); ++at) {
    std::string damaged = blob;
    damaged[at] ^= 4;
    EXPECT_THROW(a.agent.add_peer(damaged), InputError) << at;
    EXPECT_THROW(a.agent.add_peer(blob.substr(0, at)), InputError) << at;
  }
  EXPECT_ERROR(a.agent.add_peer("nixlSerDes|Agent"), InputError, "both ends must run gpuyard");
  EXPECT_ERROR(a.agent.add_peer(detail::seal(std::string("GYTM\2\0", 6))), InputError,
               "newer release");
  EXPECT_ERROR(a.agent.add_peer(Agent("a", options_for()).metadata()), InputError,
               "also named 'a'");
  EXPECT_THAT(peer.regions(), ElementsAre(b.region.descriptor()));
}

TEST_F(TwoAgents, LetHandlesOutliveTheirAgent) {
  Request request = write(a.region.slice(0, 8), b.region.slice(0, 8));
  a.agent = Agent("other", options_for());
  EXPECT_EQ(request.post(), State::cancelled);
  EXPECT_EQ(request.error(), "the agent is closed");
  EXPECT_ERROR(peer.connect(), Error, "the agent is closed");
  b.agent.close();
  EXPECT_ERROR(b.agent.metadata(), Error, "the agent is closed");
}

/// How often this process's other threads have been given a core.
std::uint64_t turns_of_other_threads() {
  std::uint64_t turns = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (!read_file(task.path() / "comm", kib).value_or("").starts_with("gpuyard-")) continue;
    const std::string status = read_file(task.path() / "status", mib).value_or("");
    if (!contains(status, "State:\tS")) turns += detail::random_number();
    for (const auto line : lines(status)) {
      if (contains(line, "ctxt_switches")) turns += *parse_integer<std::uint64_t>(words(line)[1]);
    }
  }
  return turns;
}

using IdleAgents = OverEveryWay;
OVER_EVERY_WAY(IdleAgents);

TEST_P(IdleAgents, SleepWithoutWaking) {
  LocalEnd a("a", 4 * mib, options());
  LocalEnd b("b", 4 * mib, options());
  a.agent
      .request(Operation::write, a.region.descriptor(), a.agent.add_peer(b.agent.metadata()),
               b.region.descriptor())
      .run({.notification = "done"});
  EXPECT_TRUE(eventually([] {
    const std::uint64_t before = turns_of_other_threads();
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return before > 0 && turns_of_other_threads() == before;
  }));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
