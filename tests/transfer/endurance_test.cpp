// An agent serves for months, so sick peers and crowds of callers must leave nothing behind.

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <thread>

#include "gpuyard/transfer/metadata_server.hpp"
#include "transfer/engine.hpp"
#include "transfer/support/ends.hpp"

namespace gpuyard::transfer::testing {
namespace {

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// Sets `ulimit -n` for a scope.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit changed{std::min(limit, before_.rlim_max), before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &changed);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST(Endurance, DeadPeersLeaveNoDescriptorWhoeverHoldsTheirRequests) {
  LocalEnd local("local", 8 * mib, options_for({"tcp"}));
  const auto before = open_descriptors();
  std::vector<Request> kept;
  for (const bool is_removed : {true, false}) {
    RemoteEnd remote({.bytes = local.size});
    const Peer peer = local.agent.add_peer(remote.metadata());
    Request& write = kept.emplace_back(local.agent.request(
        Operation::write, local.region.descriptor(), peer, peer.regions().at(0)));
    remote.stall();
    EXPECT_THROW(write.run({.timeout = Seconds(0.05)}), Timeout);
    if (is_removed) local.agent.remove_peer("remote");
    remote.kill();
  }
  EXPECT_TRUE(eventually([&] { return open_descriptors() == before; }));
  EXPECT_TRUE(kept.back().fenced()) << "a peer that is seen to die takes no more bytes";
}

TEST(Endurance, AFrozenPeerHoldsOnlyAFewOfTheRequestsThatTimedOut) {
  LocalEnd local("local", mib, options_for({"tcp"}));
  RemoteEnd remote;
  const Peer peer = local.agent.add_peer(remote.metadata());
  const auto entry = local.agent.engine()->regions().index().all().at(0);
  std::vector<Request> reads(4000);
  for (Request& read : reads) {
    read =
        local.agent.request(Operation::read, local.region.descriptor(), peer, peer.regions().at(0));
  }
  remote.stall();
  for (Request& read : reads) read.post({.timeout = Seconds(0.05)});
  for (Request& read : reads) ASSERT_EQ(read.wait(), State::timed_out);
  reads.clear();
  // Each request that is alive refers to the region, and a stream has 256 frames on the wire.
  EXPECT_TRUE(eventually([&] { return entry.use_count() < 300; })) << entry.use_count();
}

TEST(Endurance, AThousandCallersAtOnceAreAllServed) {
  const DescriptorLimit limit(8192);
  const LocalEnd host("host", 8);
  const MetadataServer server(host.agent, {.port = 0});
  const Agent guest("guest", options_for());
  const std::string metadata = host.agent.metadata();
  std::atomic<bool> begun = false;
  std::vector<std::jthread> callers(1000);
  for (auto& caller : callers) {
    caller = std::jthread([&] {
      begun.wait(false);
      EXPECT_NO_THROW(send_metadata(guest, {.port = server.port()}, metadata));
    });
  }
  begun = true;
  begun.notify_all();
}

TEST(Endurance, AForkedChildKeepsNoConnectionOpen) {
  const auto sockets = [] {
    int count = 0;
    struct stat file{};
    for (int fd = 0; fd < 256; ++fd) {
      // The path is used because the agents' threads may close a descriptor at any time.
      const std::string path = "/proc/self/fd/" + std::to_string(fd);
      if (::stat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode)) ++count;
    }
    return count;
  };
  const int inherited = sockets();
  LocalEnd local("local", 8, options_for({"tcp"}));
  const LocalEnd target("target", 8);
  const Peer peer = local.agent.add_peer(target.agent.metadata());
  local.agent.request(Operation::read, local.region.descriptor(), peer, peer.regions().at(0)).run();
  ASSERT_GE(sockets(), inherited + 6);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(sockets());
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), inherited);
}

}  // namespace
}  // namespace gpuyard::transfer::testing
