#include "kube/api/config.hpp"

#include "kube/api/credentials.hpp"
#include "kube/api/kinds.hpp"
#include "kube/api/yaml.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gpuyard::kube_api {
namespace {

using testing::ScopedVariable;
using testing::ScratchDirectory;

std::string kubeconfig(const std::string& user) {
  return "current-context: one\n"
         "clusters:\n"
         "- name: one\n"
         "  cluster: {server: 'https://127.0.0.1:1/', certificate-authority: pki/ca.crt}\n"
         "contexts:\n"
         "- {name: one, context: {cluster: one, user: 7, namespace: gpus}}\n"
         "users:\n"
         "- {name: 7, user: {" +
         user + "}}\n";
}

TEST(Kubeconfig, ReadsTheCurrentContext) {
  const ScratchDirectory directory;
  const Config config =
      load_config(directory.write("config", kubeconfig("token: abc, client-key-data: aGVs bG8=")));
  EXPECT_EQ(config.server, "https://127.0.0.1:1");
  EXPECT_EQ(config.default_namespace, "gpus");
  EXPECT_EQ(config.authority.file, directory / "pki/ca.crt");
  EXPECT_EQ(config.token, "abc");
  EXPECT_EQ(config.key.text, "hello");
}

TEST(Kubeconfig, ReadsTheSameAsWindowsSavesIt) {
  std::string utf8 = "\xEF\xBB\xBF";
  std::string utf16 = "\xFF\xFE";
  for (const char c : kubeconfig("token: abc")) {
    if (c == '\n') utf8 += '\r';
    utf8 += c;
    utf16 += {c, '\0'};
  }
  const ScratchDirectory directory;
  EXPECT_EQ(load_config(directory.write("config", utf8)).token, "abc");
  EXPECT_ERROR(load_config(directory.write("config", utf16)), InputError, "save it as UTF-8");
}

TEST(Kubeconfig, TheFirstFileToNameSomethingWins) {
  const ScratchDirectory directory;
  const std::string first = directory.write("first", "users: [{name: 7, user: {token: first}}]");
  const std::string second = directory.write("second", kubeconfig("token: second"));
  const ScopedVariable list("KUBECONFIG", first + "::" + first + ".missing:" + second);
  EXPECT_EQ(load_config().token, "first");
}

TEST(Kubeconfig, SaysWhatIsWrong) {
  const ScratchDirectory directory;
  const auto load = [&](const std::string& text, const std::string& context = "") {
    return load_config(directory.write("config", text), context);
  };
  EXPECT_ERROR(load("a: b\nc: [d"), InputError, "line 2");
  EXPECT_ERROR(load(""), InputError, "no current-context");
  EXPECT_ERROR(load("a-bare-secret"), InputError,
               "is not a valid kubeconfig: its top level is not a YAML mapping");
  EXPECT_ERROR(load(kubeconfig(""), "two"), InputError, "no context \"two\"");
  EXPECT_ERROR(load(kubeconfig("client-key-data: '%'")), InputError, "client-key-data");
  EXPECT_ERROR(load(kubeconfig("auth-provider: {name: oidc}")), InputError, "exec");
}

TEST(Kubeconfig, APodUsesItsServiceAccount) {
  const ScratchDirectory directory;
  const ScopedVariable host("KUBERNETES_SERVICE_HOST", "::1");
  const ScopedVariable port("KUBERNETES_SERVICE_PORT", "6443");
  EXPECT_FALSE(in_cluster_config(directory.path()));
  directory.write("token", "abc\n");
  directory.write("namespace", "gpus");
  const auto config = in_cluster_config(directory.path());
  EXPECT_EQ(config->server, "https://[::1]:6443");
  EXPECT_EQ(config->default_namespace, "gpus");
  EXPECT_EQ(Credentials(*config).current(Deadline::never()).token, "abc");
}

TEST(Credentials, APluginIsAskedAgainOnlyAfterARefusal) {
  const ScratchDirectory directory;
  directory.write(
      "plugin",
      R"sh(echo >>"$CALLS"; echo "{\"status\": {\"token\": \"t$(wc -l <"$CALLS")\"}}")sh");
  const std::string path = directory.path();
  const Config config = load_config(directory.write(
      "config", kubeconfig("exec: {command: sh, args: [" + path +
                           "/plugin], env: [{name: CALLS, value: " + path + "/calls}]}")));
  Credentials credentials(config);
  const Deadline deadline = Deadline::after(Seconds(60));
  EXPECT_EQ(credentials.current(deadline).token, "t1");
  EXPECT_EQ(credentials.current(deadline).token, "t1");
  credentials.refused();
  EXPECT_EQ(credentials.current(deadline).token, "t2");
}

TEST(Yaml, KeepsTypesAndMergesAnchors) {
  const auto documents =
      parse_yaml("---\n---\na: &x {b: 1, c: '1'}\nd: {<<: *x, b: 007, e: true}", "");
  ASSERT_EQ(documents.size(), 1U);
  EXPECT_EQ(documents[0].dump(), R"({"a":{"b":1,"c":"1"},"d":{"b":"007","e":true,"c":"1"}})");
}

TEST(Yaml, RefusesWhatWouldNotFitInMemory) {
  std::string bomb = "a: &a [1,1,1,1,1,1,1,1]\n";
  for (char name = 'b'; name < 'p'; ++name) {
    bomb += std::string{name, ':', ' ', '&', name, ' ', '['};
    for (int i = 0; i < 8; ++i) bomb += std::string{'*', static_cast<char>(name - 1), ' ', ','};
    bomb += "1]\n";
  }
  EXPECT_ERROR(parse_yaml(bomb, "bomb"), InputError, "a million values");
  EXPECT_ERROR(parse_yaml("&a [*a]", "loop"), InputError, "nested deeper");
}

TEST(Ref, ANameCannotReachAnotherObject) {
  EXPECT_EQ((Ref{kinds::pod, "a", "../b?c", "log"}.path()),
            "/api/v1/namespaces/a/pods/..%2Fb%3Fc/log");
  EXPECT_ERROR((Ref{kinds::node, "", ".."}.path()), InputError, "not a valid name");
}

TEST(Yaml, AStrayCommaIsASyntaxErrorAndOwnKeysWinAMerge) {
  for (const char* text : {",", "{a: 1},", "[1], [2]", "a: 1\n---\n,\n", "\"a\",\n"})
    EXPECT_THROW(kube_api::parse_yaml(text, "config"), InputError) << text;
  const auto documents =
      kube_api::parse_yaml("---\n---\nb: &b {k: 1, l: 2}\nc: {<<: *b, k: 3}\n---\n", "config");
  ASSERT_EQ(documents.size(), 1U);
  EXPECT_EQ(documents[0]["c"].dump(), R"({"k":3,"l":2})");
}

}  // namespace
}  // namespace gpuyard::kube_api
