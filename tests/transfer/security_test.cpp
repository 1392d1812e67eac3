#include <sys/socket.h>

#include <thread>

#include "base/base64.hpp"
#include "gpuyard/transfer/metadata_server.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/support/ends.hpp"
#include "transfer/wire/challenge.hpp"
#include "transfer/wire/frames.hpp"
#include "transfer/wire/libcrypto.hpp"
#include "transfer/wire/socket.hpp"

#if __has_include(<openssl/hmac.h>)
#include <openssl/hmac.h>
#include <openssl/sha.h>
static_assert(
    std::is_same_v<decltype(gpuyard::transfer::detail::Libcrypto::hmac), decltype(&HMAC)>);
static_assert(
    std::is_same_v<decltype(gpuyard::transfer::detail::Libcrypto::sha256), decltype(&EVP_sha256)>);
static_assert(
    std::is_same_v<decltype(gpuyard::transfer::detail::Libcrypto::digest), decltype(&SHA256)>);
#endif

namespace gpuyard::transfer::testing {
namespace {

using namespace transfer::detail;

AgentOptions with_token(const std::string& token) {
  AgentOptions options = options_for();
  options.token = token;
  return options;
}

/// Reads to the end. False if the other side keeps the connection open.
bool is_closed_by_peer(int socket) {
  std::array<char, 256> ignored{};
  while (wait_readable(socket, patiently())) {
    if (::recv(socket, ignored.data(), ignored.size(), 0) <= 0) return true;
  }
  return false;
}

/// Our own agent, spoken to without the library's checks on the initiator's side.
struct RawFrames : ::testing::Test {
  UniqueFd dial() const { return connect_tcp({"127.0.0.1"}, known.identity.port, patiently()); }

  UniqueFd log_in() const {
    UniqueFd socket = dial();
    answer_challenge(socket.get(), {known.identity.incarnation, known.identity.secret}, "raw",
                     patiently());
    return socket;
  }

  static std::string refusal(int socket, FrameKind kind, Extent extent) {
    const std::string data(kind == FrameKind::write ? extent.bytes : 0, 'x');
    send_all(socket, std::string(bytes_of(Frame{kind, {extent}}.header())) + data, patiently());
    const auto bytes = receive_exactly(socket, sizeof(ReplyHeader), patiently());
    const auto header = Decoder(bytes, "the reply").get<ReplyHeader>();
    return header.kind == ReplyKind::refused ? receive_exactly(socket, header.value, patiently())
                                             : "";
  }

  LocalEnd target{"target", 4096};
  Region readable = target.agent.allocate(64, Access::read_only);
  Metadata known = decode(target.agent.metadata());
  std::uint64_t id = known.regions.at(0).id;
};

TEST_F(RawFrames, TheTargetChecksRegionBoundsAndRights) {
  const UniqueFd socket = log_in();
  for (const auto kind : {FrameKind::write, FrameKind::read}) {
    EXPECT_THAT(refusal(socket.get(), kind, {id, 4090, 7}), HasSubstr("outside the region"));
    EXPECT_THAT(refusal(socket.get(), kind, {id, UINT64_MAX - 3, 8}),
                HasSubstr("outside the region"));
    EXPECT_THAT(refusal(socket.get(), kind, {id ^ 1ULL << 40U, 0, 8}), HasSubstr("not registered"));
  }
  EXPECT_THAT(refusal(socket.get(), FrameKind::write, {known.regions.at(1).id, 0, 8}),
              HasSubstr("read-only"));
  EXPECT_EQ(refusal(socket.get(), FrameKind::write, {id, 4090, 6}), "");
  EXPECT_EQ(target.contents(), std::string(4090, '\0') + "xxxxxx");
  EXPECT_EQ(readable.data()[0], std::byte{0});
}

TEST_F(RawFrames, GarbageAndOversizedFramesCloseThatConnectionAlone) {
  const UniqueFd bystander = log_in();
  for (const FrameHeader& header :
       {FrameHeader{.magic = 1}, FrameHeader{.kind = static_cast<FrameKind>(99)},
        FrameHeader{.extent_count = max_extents + 1},
        FrameHeader{.kind = FrameKind::notify, .body_bytes = max_body_bytes + 1},
        FrameHeader{.extent_count = 1, .first = {id, 0, UINT64_MAX}},
        FrameHeader{.kind = FrameKind::release}}) {
    const UniqueFd socket = log_in();
    send_all(socket.get(), bytes_of(header), patiently());
    EXPECT_TRUE(is_closed_by_peer(socket.get()));
  }
  const UniqueFd browser = dial();
  send_all(browser.get(), "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: text/html\r\n\r\n",
           patiently());
  EXPECT_TRUE(is_closed_by_peer(browser.get()));
  EXPECT_EQ(refusal(bystander.get(), FrameKind::write, {id, 0, 1}), "");
}

TEST_F(RawFrames, SilentCallersLockNobodyOut) {
  std::vector<UniqueFd> silent(300);
  for (UniqueFd& socket : silent) socket = dial();
  EXPECT_EQ(refusal(log_in().get(), FrameKind::write, {id, 0, 1}), "");
  EXPECT_TRUE(is_closed_by_peer(silent.front().get()));
}

TEST_F(RawFrames, MetadataWithoutTheSecretOpensNothing) {
  known.identity.secret.front() ^= 1;
  Agent stranger("stranger", options_for());
  EXPECT_ERROR(stranger.notify(stranger.add_peer(encode(known)), "hello"), PeerLost,
               "refused this agent's credentials");
  EXPECT_THAT(target.agent.take_notifications(), IsEmpty());
}

TEST_F(RawFrames, AServerWithoutTheSecretIsNotBelieved) {
  const UniqueFd listening = listen_tcp("127.0.0.1", 0);
  std::jthread impostor([&] {
    wait_readable(listening.get(), patiently());
    const UniqueFd socket(::accept(listening.get(), nullptr, nullptr));
    send_all(socket.get(),
             "gpuyard1" + std::string(bytes_of(known.identity.incarnation)) + std::string(64, 'n'),
             patiently());
    is_closed_by_peer(socket.get());
  });
  const UniqueFd socket = connect_tcp({"127.0.0.1"}, port_of(listening.get()), patiently());
  EXPECT_ERROR(answer_challenge(socket.get(), {known.identity.incarnation, known.identity.secret},
                                "a", patiently()),
               Error, "failed the challenge");
}

TEST(Challenge, UsesHmacSha256) {
  // Test case 2 of RFC 4231.
  EXPECT_EQ(to_base64(hmac_sha256("Jefe", "what do ya want for nothing?")),
            "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM=");
}

TEST(Challenge, TakesTheTokenBesidesTheMetadata) {
  Agent target("target", with_token("open sesame"));
  const std::string metadata = target.metadata();
  EXPECT_THAT(metadata, ::testing::Not(HasSubstr("sesame")));
  for (const char* wrong : {"", "open"}) {
    EXPECT_ERROR(Agent("a", with_token(wrong)).add_peer(metadata).connect(), PeerLost,
                 "GPUYARD_TRANSFER_TOKEN");
  }
  const ScopedVariable token("GPUYARD_TRANSFER_TOKEN", "open sesame");
  Agent member("member", options_for());
  member.notify(member.add_peer(metadata), "hello");
  EXPECT_THAT(target.take_notifications(), ElementsAre(Notification{"member", "hello"}));
}

TEST(MetadataServer, ExchangesMetadataBothWays) {
  LocalEnd host("host", 8);
  LocalEnd guest("guest", 8);
  const MetadataServer server(host.agent, {.port = 0});
  const MetadataAddress address{.port = server.port()};
  EXPECT_THAT(fetch_metadata(guest.agent, address).regions(),
              ElementsAre(host.region.descriptor()));

  send_metadata(guest.agent, address, guest.agent.metadata());
  host.agent.notify(host.agent.find_peer("guest").value(), "welcome");
  EXPECT_THAT(guest.agent.take_notifications(), ElementsAre(Notification{"host", "welcome"}));
  EXPECT_ERROR(send_metadata(guest.agent, address, "nonsense"), InputError,
               "not made by a gpuyard");

  withdraw_metadata(Agent("guest", options_for()), address);  // another incarnation
  EXPECT_TRUE(host.agent.find_peer("guest"));
  withdraw_metadata(guest.agent, address);
  EXPECT_FALSE(host.agent.find_peer("guest"));
  EXPECT_ERROR(MetadataServer(guest.agent, address), Unavailable, "Address already in use");
}

TEST(MetadataServer, AdmitsOnlyHoldersOfItsToken) {
  const Agent guarded("guarded", with_token("secret"));
  const MetadataServer server(guarded, {.port = 0});
  Agent stranger("stranger", with_token("guess"));
  EXPECT_ERROR(fetch_metadata(stranger, {.port = server.port()}), Unavailable,
               "refused this agent's credentials");
  Agent member("member", with_token("secret"));
  EXPECT_EQ(fetch_metadata(member, {.port = server.port()}).name(), "guarded");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
