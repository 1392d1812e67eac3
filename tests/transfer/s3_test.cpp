// The s3 transport against a scripted server, for faults that a real one does not show on demand.

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "base/text.hpp"
#include "gpuyard/transfer/bucket.hpp"
#include "transfer/support/ends.hpp"
#include "transfer/transports/s3/profile.hpp"
#include "transfer/transports/s3/signature.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::testing {
namespace {

std::string answer(int status, const std::string& body = "", const std::string& headers = "") {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

/// Answers each request with what the script makes of its head and a short body. To nothing, it
/// stays silent.
class ScriptedServer {
 public:
  using Script = std::function<std::optional<std::string>(const std::string& head, int number)>;

  explicit ScriptedServer(Script script) : script_(std::move(script)) {}

  [[nodiscard]] S3Options options() const {
    return {.bucket = "bucket",
            .endpoint = fmt::format("http://127.0.0.1:{}", detail::port_of(socket_.get())),
            .access_key = "key",
            .secret_key = "secret",
            .part_bytes = 5 * mib,
            .attempts = 3};
  }

  /// How many requests started with `start`.
  int count(std::string_view start) {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(
        std::ranges::count_if(heads_, [&](const auto& head) { return head.starts_with(start); }));
  }

 private:
  void serve(UniqueFd caller) {
    std::string head;
    std::string body;
    while (!head.ends_with("\r\n\r\n"))
      head += detail::receive_exactly(caller.get(), 1, patiently());
    for (const auto line : lines(head)) {
      if (!line.starts_with("Content-Length:")) continue;
      body = detail::receive_exactly(caller.get(), *parse_integer<std::size_t>(words(line)[1]),
                                     patiently());
    }
    if (body.size() < kib) head += body;
    const std::lock_guard lock(mutex_);
    heads_.push_back(head);
    if (const auto text = script_(head, static_cast<int>(heads_.size()))) {
      detail::send_all(caller.get(), *text, patiently());
    } else {
      unanswered_.push_back(std::move(caller));
    }
  }

  void run(const std::stop_token& stop) {
    for (pollfd waiting{socket_.get(), POLLIN}; !stop.stop_requested();) {
      if (::poll(&waiting, 1, 10) <= 0) continue;
      try {
        serve(UniqueFd(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller has hung up
      }
    }
  }

  Script script_;
  UniqueFd socket_ = detail::listen_tcp("127.0.0.1", 0);
  std::mutex mutex_;
  std::vector<std::string> heads_;
  std::vector<UniqueFd> unanswered_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

class S3 : public ::testing::Test {
 protected:
  Request request(Operation operation, const S3Options& options, std::size_t bytes,
                  std::size_t offset = 0) {
    object = end.agent.register_object(Bucket(options), "key");
    return end.agent.request(operation, end.region.slice(0, bytes), end.agent.self(),
                             object.slice(offset, bytes));
  }

  ScratchDirectory home;
  ScopedVariable variables[15]{{"AWS_WEB_IDENTITY_TOKEN_FILE", {}},
                               {"AWS_ROLE_ARN", {}},
                               {"AWS_ROLE_SESSION_NAME", {}},
                               {"HOME", home.path()},
                               {"AWS_PROFILE", {}},
                               {"AWS_ACCESS_KEY_ID", {}},
                               {"AWS_SECRET_ACCESS_KEY", {}},
                               {"AWS_SESSION_TOKEN", {}},
                               {"AWS_REGION", {}},
                               {"AWS_DEFAULT_REGION", {}},
                               {"AWS_CONFIG_FILE", {}},
                               {"AWS_ENDPOINT_URL", {}},
                               {"AWS_SHARED_CREDENTIALS_FILE", {}},
                               {"AWS_ENDPOINT_URL_S3", {}},
                               {"AWS_DEFAULT_BUCKET", {}}};
  LocalEnd end{"local", 11 * mib};
  Region object;
};

TEST_F(S3, SignsAsInTheExampleOfAwsManual) {
  const auto headers =
      detail::signed_headers({"GET",
                              "/test.txt",
                              "",
                              {{"host", "examplebucket.s3.amazonaws.com"}, {"range", "bytes=0-9"}}},
                             {.region = "us-east-1",
                              .access_key = "AKIAIOSFODNN7EXAMPLE",
                              .secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
                             "2013-05-24T00:00:00Z");
  EXPECT_THAT(headers.front(), HasSubstr("Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba"
                                         "48dd91039c6036bdb41"));
}

TEST_F(S3, TakesKeysFromVariablesBeforeFilesAndNeverMixesThem) {
  home.write(".aws/credentials",
             "\xef\xbb\xbf[default]\r\nAWS_ACCESS_KEY_ID = a\r\naws_secret_access_key=b=\r\n"
             "aws_session_token = t\r\n; a remark\r\n[work]\r\naws_access_key_id = c\r\n"
             "aws_secret_access_key = d");
  home.write(".aws/config",
             "[profile  work]\nregion = eu-west-1\ns3 =\n  multipart_threshold = 1\n");
  const auto found = [](const S3Options& given) {
    const S3Options all = detail::with_aws_environment(given);
    return join({all.access_key, all.secret_key, all.session_token, all.region}, " ");
  };
  EXPECT_EQ(found({}), "a b= t us-east-1");
  const ScopedVariable key("AWS_ACCESS_KEY_ID", "e");
  EXPECT_ERROR(found({}), InputError, "without its secret key");
  const ScopedVariable secret("AWS_SECRET_ACCESS_KEY", "f");
  EXPECT_EQ(found({}), "e f  us-east-1");
  EXPECT_EQ(found({.profile = "work"}), "c d  eu-west-1");
  EXPECT_ERROR(found({.profile = "play"}), InputError, "profile 'play' is in neither");
  home.write(".aws/config", "[default]\nregion\n");
  EXPECT_ERROR(found({}), InputError, "config:2: expected");
}

TEST_F(S3, RefusesWhatCannotBeBeforeAnyCall) {
  ScriptedServer server([](const auto&, int) { return answer(200); });
  const auto at = [&](const char* endpoint) {
    return Bucket({.bucket = "b", .endpoint = endpoint});
  };
  EXPECT_ERROR(Bucket({.endpoint = server.options().endpoint}), InputError, "AWS_DEFAULT_BUCKET");
  EXPECT_ERROR(at("file:///etc"), InputError, "must be http[s]://HOST");
  EXPECT_ERROR(at("http://127.0.0.1:1/path"), InputError, "must be http[s]://HOST");
  EXPECT_ERROR(end.agent.register_object(Bucket(server.options()), ""), InputError, "1 to 1024");
  EXPECT_ERROR(request(Operation::write, server.options(), 8, 4), InputError,
               "starts at 4, but should start at 0");
  EXPECT_EQ(server.count(""), 0);
}

TEST_F(S3, RetriesPassingFaultsAndNoOthers) {
  ScriptedServer server([](const auto&, int number) {
    if (number == 1) return answer(503, "<Error><Code>SlowDown</Code></Error>");
    if (number == 2)
      return std::string(
          "HTTP/1.1 206 X\r\nContent-Range: bytes 2-5/9\r\n"
          "Content-Length: 4\r\n\r\nxx");
    if (number == 3) return answer(206, "data", "Content-Range: bytes 2-5/9\r\n");
    return answer(403, "<Error><Code>AccessDenied</Code></Error>");
  });
  Request read = request(Operation::read, server.options(), 4, 2);
  read.run();
  EXPECT_EQ(end.contents().substr(0, 4), "data");
  EXPECT_ERROR(read.run(), Error, "GET s3://bucket/key failed: status 403 AccessDenied");
  EXPECT_EQ(server.count("GET"), 4);
}

TEST_F(S3, RetriesThrottlingUntilTheDeadline) {
  ScriptedServer server([](const auto&, int number) {
    return number == 4 ? answer(200)
                       : answer(number == 2 ? 429 : 503, "<Error><Code>SlowDown</Code></Error>");
  });
  S3Options options = server.options();
  options.attempts = 1;
  Request write = request(Operation::write, options, 4);
  write.run();
  EXPECT_EQ(server.count("PUT"), 4);
  EXPECT_THROW(write.run({.timeout = Seconds(0.3)}), Timeout);
}

TEST_F(S3, AnEmptyWriteReplacesTheObject) {
  ScriptedServer server([](const std::string& head, int) {
    return answer(contains(head, "Content-Length: 0\r\n") ? 200 : 400);
  });
  request(Operation::write, server.options(), 0).run();
  request(Operation::read, server.options(), 0).run();
  EXPECT_ERROR(request(Operation::write, server.options(), 0, 4), InputError, "starts at 4");
  EXPECT_EQ(server.count("PUT /bucket/key "), 1);
  EXPECT_EQ(server.count(""), 1);
}

TEST_F(S3, LooksKeysUpInParallel) {
  ScriptedServer silent([](const auto&, int) { return std::nullopt; });
  S3Options options = silent.options();
  options.attempts = 1;
  options.stall_timeout = Seconds(0.5);
  std::vector<std::string> keys;
  std::vector<std::optional<std::uint64_t>> sizes;
  for (std::size_t size = 0; size < 40; ++size) {
    keys.push_back(std::to_string(size));
    sizes.push_back(size % 3 == 0 ? std::nullopt : std::optional(size));
  }
  // The first failure ends the look-up, so all of these calls were open at once.
  EXPECT_THROW((void)Bucket(options).sizes_of(keys), Unavailable);
  EXPECT_TRUE(eventually([&] { return silent.count("HEAD") == 16; }));

  ScriptedServer server([](const std::string& head, int) {
    const std::size_t size = std::stoul(head.substr(std::string_view("HEAD /bucket/").size()));
    return answer(size % 3 == 0 ? 404 : 200, std::string(size, 'x'));
  });
  EXPECT_EQ(Bucket(server.options()).sizes_of(keys), sizes);
}

TEST_F(S3, AssumesAWebIdentityRoleAndRenewsItsKeys) {
  ScriptedServer sts([](const std::string& call, int number) {
    EXPECT_THAT(
        call,
        HasSubstr("Action=AssumeRoleWithWebIdentity&RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Fkv&"));
    const std::string token = call.substr(call.rfind('=') + 1);
    if (number == 1) return answer(500);
    if (token == "stale") return answer(400, "<Error><Code>ExpiredTokenException</Code></Error>");
    return answer(200,
                  fmt::format("<Credentials><SessionToken>for-{}</SessionToken><SecretAccessKey>s"
                              "</SecretAccessKey><Expiration>2001-02-03T04:{}Z</Expiration>"
                              "<AccessKeyId>ASIA</AccessKeyId></Credentials>",
                              token, token == "brief" ? "05:07" : "59:06"),
                  "Date: Sat, 03 Feb 2001 04:05:06 GMT\r\n");
  });
  std::atomic<const char*> valid = "for-first\r";
  ScriptedServer server([&](const std::string& head, int) {
    const bool is_signed = contains(head, "Credential=ASIA/") && contains(head, valid.load());
    return is_signed ? answer(200) : answer(400, "<Error><Code>ExpiredToken</Code></Error>");
  });
  const ScopedVariable endpoint("AWS_ENDPOINT_URL_STS", sts.options().endpoint);
  const ScopedVariable file("AWS_WEB_IDENTITY_TOKEN_FILE", home.write("token", "first\n"));
  const S3Options keyless{.bucket = "bucket", .endpoint = server.options().endpoint, .attempts = 8};
  EXPECT_ERROR(Bucket{keyless}, InputError, "without AWS_ROLE_ARN");
  const ScopedVariable role("AWS_ROLE_ARN", "arn:aws:iam::1:role/kv");
  EXPECT_FALSE(detail::find_web_identity(server.options())) << "a key comes first";

  const Bucket bucket(keyless);
  EXPECT_EQ(bucket.sizes_of(std::vector<std::string>(20, "key")).back(), 0);
  EXPECT_EQ(sts.count("POST"), 2) << "one failure and one success are shared by all callers";

  home.write("token", "brief");
  valid = "for-brief\r";
  bucket.remove("key");
  home.write("token", "stale");
  EXPECT_TRUE(eventually([&] {
    try {
      bucket.remove("key");
      return false;
    } catch (const Error& error) {
      return contains(error.what(), "cannot assume the role arn:aws:iam::1:role/kv") &&
             contains(error.what(), "ExpiredTokenException");
    }
  }));
}

TEST_F(S3, NeverTakesOtherBytesThanItAskedFor) {
  for (const auto& [text, message] :
       {std::pair(answer(200, "the whole object"), "other bytes"),
        {answer(206, "too many", "Content-Range: bytes 2-9/10\r\n"), "other bytes"},
        {answer(206, "ab", "Content-Range: bytes 2-3/4\r\n"), "ends within the bytes 2-5"},
        {answer(307, "", "Location: http://127.0.0.1:1/\r\n"), "status 307"}}) {
    ScriptedServer server([text = text](const auto&, int) { return text; });
    EXPECT_ERROR(request(Operation::read, server.options(), 4, 2).run(), Error, message);
    EXPECT_EQ(end.start[4], 0);
  }
}

TEST_F(S3, NoticesAnObjectReplacedBetweenRanges) {
  ScriptedServer server([](const std::string& head, int number) {
    return answer(206, std::string(5 * mib, 'x'),
                  fmt::format("Content-Range: bytes {}-\r\nETag: {}\r\n",
                              contains(head, "bytes=0-") ? 0 : 5 * mib, number));
  });
  EXPECT_ERROR(request(Operation::read, server.options(), 10 * mib).run(), Error, "was replaced");
}

TEST_F(S3, FreesThePartsOfAnUploadThatFailsAtItsEnd) {
  ScriptedServer server([](const std::string& head, int) {
    if (contains(head, "?uploads")) return answer(200, "<R><UploadId>u+1</UploadId></R>");
    if (head.starts_with("POST")) return answer(200, "<Error><Code>InternalError</Code></Error>");
    return answer(200, "", "ETag: \"t\"\r\n");
  });
  EXPECT_ERROR(request(Operation::write, server.options(), 11 * mib).run(), Error, "InternalError");
  EXPECT_EQ(server.count("PUT /bucket/key?partNumber="), 3);
  EXPECT_TRUE(eventually([&] { return server.count("DELETE /bucket/key?uploadId=u%2B1 ") == 1; }));
}

TEST_F(S3, SaysWhenACancelledWriteMayStillLand) {
  ScriptedServer server([](const auto&, int) { return std::nullopt; });
  for (const Operation operation : {Operation::read, Operation::write}) {
    Request silent = request(operation, server.options(), kib);
    silent.post();
    ASSERT_TRUE(
        eventually([&] { return server.count(operation == Operation::read ? "GET" : "PUT"); }));
    EXPECT_EQ(silent.cancel(Deadline::after(Seconds(0.05))), operation == Operation::read);
    EXPECT_EQ(silent.poll(), State::cancelled);
  }
}

TEST_F(S3, GivesUpOnASilentServer) {
  ScriptedServer server([](const auto&, int) { return std::nullopt; });
  S3Options options = server.options();
  options.stall_timeout = Seconds(0.05);
  EXPECT_ERROR(Bucket(options).size_of("key"), Unavailable, "after 3 attempts: no byte moved");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
