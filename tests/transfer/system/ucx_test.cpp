// These tests look at what gpuyard asks of the real UCX.

#include <mutex>
#include <set>

#include "base/text.hpp"
#include "support/gpu_doubles.hpp"
#include "transfer/support/ends.hpp"
#include "transfer/support/ucx_spy.hpp"

namespace gpuyard::transfer::testing {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;

class UcxCalls : public ::testing::Test {
 protected:
  void SetUp() override { NEEDS(static_cast<bool>(spy_), "UCX"); }

  static std::set<std::string> calls() {
    const std::lock_guard lock(calls_mutex);
    return recorded;
  }

  static inline std::atomic<bool> reads_fail = false;
  static inline int (*hip_get_device)(int*) = nullptr;

 private:
  static bool record(const char* call) {
    int gpu = -1;
    if (hip_get_device != nullptr) hip_get_device(&gpu);
    const std::lock_guard lock(calls_mutex);
    recorded.insert(gpu < 0 ? call : call + (" on GPU " + std::to_string(gpu)));
    return reads_fail && std::string_view(call) == "ucp_get_nbx";
  }

  static inline std::mutex calls_mutex;
  static inline std::set<std::string> recorded;
  UcxSpy spy_{record};
};

TEST_F(UcxCalls, StartAndPinAtRegistrationWithNixlsTuningAndTheCallersSettings) {
  const ScopedVariable variable("UCX_RNDV_THRESH", "1M");
  AgentOptions options = options_for({"ucx"});
  options.network = {{"lo"}, "ZCOPY_THRESH=4K, RNDV_THRESH=8K"};
  ::testing::internal::CaptureStdout();
  const LocalEnd local("local", mib, options);
  ASSERT_TRUE(eventually([] { return calls().contains("ucp_worker_arm"); }));
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "") << "UCX warns of a setting it ignores";
  EXPECT_THAT(calls(), IsSupersetOf({"ADDRESS_VERSION=v2", "NET_DEVICES=lo", "ZCOPY_THRESH=4K",
                                     "ucp_mem_map"}));
  EXPECT_THAT(calls(), Not(Contains(AnyOf("MM_ERROR_HANDLING=y", "RNDV_THRESH=8K"))));
}

TEST_F(UcxCalls, DoNotTakeOneExcludedTransportForAllOfVerbs) {
  const ScopedVariable transports("UCX_TLS", "^rc_gda,tcp");
  const LocalEnd local("local", mib, options_for({"ucx"}));
  ASSERT_TRUE(eventually([] { return calls().contains("ucp_init"); }));
  EXPECT_THAT(calls(), Not(Contains("MM_ERROR_HANDLING=y")));
}

TEST_F(UcxCalls, RefuseAnEndpointThatFailsItsFirstRead) {
  reads_fail = true;
  LocalEnd local("local", mib, options_for({"ucx"}));
  const RemoteEnd remote({.transports = {"ucx"}, .variables = UcxSpy::without()});
  const Peer peer = local.agent.add_peer(remote.metadata());
  EXPECT_ERROR(
      local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0)),
      Unavailable, "cannot read a word of the peer over tcp/lo");
}

TEST_F(UcxCalls, ThatFailLoseTheConnectionAndTheNextRequestMakesAnother) {
  LocalEnd local("local", mib, options_for({"ucx"}));
  const RemoteEnd remote({.transports = {"ucx"}, .variables = UcxSpy::without()});
  const Peer peer = local.agent.add_peer(remote.metadata());
  const auto read = [&] {
    return local.agent.request(Operation::read, local.region.descriptor(), peer,
                               peer.regions().at(0));
  };
  Request doomed = read();
  reads_fail = true;
  EXPECT_ERROR(doomed.run(), PeerLost, "UCX failed with peer 'remote': Input/output error");
  reads_fail = false;
  read().run();
}

TEST_F(UcxCalls, AreTriedAgainAfterAnEndpointHasFailed) {
  reads_fail = true;
  AgentOptions options = options_for({"ucx"});
  options.connect_timeout = Seconds(2);  // this is also the pause before the first retry
  LocalEnd local("local", mib, options);
  RemoteEnd remote({.transports = {"ucx"}, .variables = UcxSpy::without()});
  local.load(random_text(mib, 1));
  const Peer peer = local.agent.add_peer(remote.metadata());
  const auto outcome_of_a_write = [&]() -> std::string {
    try {
      local.agent.request(Operation::write, local.region.descriptor(), peer, peer.regions().at(0))
          .run();
      return "done";
    } catch (const Error& error) {
      return error.what();
    }
  };
  ASSERT_TRUE(eventually([&] { return contains(outcome_of_a_write(), "cannot read a word"); }));
  reads_fail = false;
  EXPECT_TRUE(eventually([&] { return outcome_of_a_write() == "done"; }));
  EXPECT_TRUE(remote.contents() == local.contents());
}

TEST_F(UcxCalls, AreMadeWithTheRegionsGpuCurrent) {
  NEEDS(have_double(Api::hip), "HIP's header");
  use_doubles();
  const Device gpu = Device::open("hip:1");
  void* hip = ::dlopen((double_directory("gpu") / "lib/libamdhip64.so").c_str(), RTLD_NOW);
  ASSERT_NE(hip, nullptr);
  hip_get_device = reinterpret_cast<int (*)(int*)>(::dlsym(hip, "hipGetDevice"));
  Agent agent("local", options_for({"ucx"}));
  const Region region = agent.register_device(gpu, gpu.allocate(mib));
  const RemoteEnd remote({.transports = {"ucx"}, .variables = UcxSpy::without()});
  const Peer peer = agent.add_peer(remote.metadata());
  agent.request(Operation::read, region.descriptor(), peer, peer.regions().at(0)).run();
  EXPECT_THAT(calls(), IsSupersetOf({"ucp_init on GPU 1", "ucp_worker_progress on GPU 1",
                                     "ucp_worker_arm on GPU 1", "ucp_get_nbx on GPU 1"}));
  EXPECT_THAT(calls(), Not(Contains(AnyOf("ucp_worker_progress on GPU 0", "ucp_worker_arm on GPU 0",
                                          "ucp_get_nbx on GPU 0"))));
}

}  // namespace
}  // namespace gpuyard::transfer::testing
