// Runs inside the test bed, against its API server.

#include <atomic>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "kube/api/mirror.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gpuyard::kube_api {
namespace {

std::string shell(const std::string& script) {
  const auto outcome = testing::run_program({"bash", "-ec", script});
  EXPECT_EQ(outcome.status, 0) << outcome;
  return std::string(trim(outcome.out));
}

template <class Condition>
bool soon(Condition holds) {
  const Deadline deadline = Deadline::after(Seconds(90));
  while (!holds() && !deadline.passed()) pause_until(Deadline::after(Seconds(0.02)), {});
  return holds();
}

class Server : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(environment("KUBECONFIG"), "/run/kube/admin.conf") << "this is not the test bed";
    client.emplace(load_config());
  }

  Json put(const std::string& name, const std::string& group, const std::string& value = "1") {
    const Json metadata = Json::object({{"labels", Json::object({{"group", group}})}});
    return client->apply(
        {kinds::config_map, "default", name},
        Json::object({{"metadata", metadata}, {"data", Json::object({{"v", value}})}}), "test");
  }

  const Ref maps{kinds::config_map, "default"};
  std::optional<Client> client;
};

TEST_F(Server, AppliesPatchesAndDeletes) {
  const Ref ref{kinds::config_map, "default", "one"};
  const std::string awkward = "caf\u00e9 \"x\": \U0001F600\n\t/";
  const Json first = put("one", "crud", awkward);
  EXPECT_EQ(client->get(ref)["data"]["v"], Json(awkward));
  client->patch(ref, Json::parse(R"({"data": {"theirs": "2"}})", ""));
  EXPECT_ERROR(client->replace(ref, first), ApiError, "cannot update ConfigMap default/one");
  EXPECT_EQ(client->apply(ref, {}, "test")["data"].dump(), R"({"theirs":"2"})");
  EXPECT_TRUE(client->remove(ref));
  EXPECT_FALSE(client->remove(ref));
  EXPECT_FALSE(client->find(ref));
  EXPECT_ERROR(client->remove(maps), InputError, "refusing to delete all");
}

TEST_F(Server, ListsEveryPage) {
  for (int i = 0; i < 260; ++i) put("page" + std::to_string(i), "paged");
  EXPECT_EQ(client->list(maps, {"group in (paged)"}).size(), 260U);
}

TEST_F(Server, VerifiesTheServer) {
  Config config = client->config();
  config.authority = {.text = shell("cat /run/kube/ca.crt")};
  config.key = {.text = shell("cat /run/kube/admin.key")};
  config.tls_server_name = "node1";
  EXPECT_FALSE(Client(config).list({kinds::name_space}).empty());
  config.tls_server_name = "other.invalid";
  EXPECT_ERROR(Client(config).list(maps), Unavailable, "other.invalid");
  config.tls_server_name = "";
  config.authority = {};
  EXPECT_ERROR(Client(config).list(maps), Unavailable, "certificate");
}

TEST_F(Server, FollowsARotatedToken) {
  const testing::ScratchDirectory directory;
  Config config = client->config();
  config.certificate = config.key = {};
  config.token_file = directory.write("token", "expired");
  const Client account(config);
  EXPECT_ERROR(account.list(maps), ApiError, "Unauthorized");
  directory.write("token", shell("kubectl create serviceaccount a >&2; kubectl create token a"));
  EXPECT_ERROR(account.list(maps), ApiError, "system:serviceaccount:default:a\" cannot list");
}

TEST_F(Server, TellsFlowControlFromADisruptionBudget) {
  // A priority level with no share of the server takes one request of this user at a time, and a
  // slow upload occupies that place.
  shell(R"(kubectl create -f - <<END
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: none},
 spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0,
  limitResponse: {type: Reject}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: none},
 spec: {priorityLevelConfiguration: {name: none}, matchingPrecedence: 2, rules: [{
  subjects: [{kind: User, user: {name: throttled}}],
  resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"]}]}]}}
END
    kubectl wait flowschema/none --for condition=Dangling=False
    kubectl create clusterrolebinding throttled --user throttled --clusterrole cluster-admin
    wait_for test -e /run/kube/uploaded 2>/dev/null |
      curl -s --cacert /run/kube/ca.crt --cert /run/kube/admin.crt --key /run/kube/admin.key \
      -H 'Impersonate-User: throttled' -H 'Content-Type: application/json' -X POST -T - \
      https://127.0.0.1/api/v1/namespaces/default/configmaps &>/dev/null &
    occupied() { kubectl get --raw /metrics | grep 'current_executing_requests.*="none"} 1'; }
    wait_for occupied)");
  Config config = client->config();
  config.headers = {"Impersonate-User: throttled"};
  const Client throttled(config);
  const Ref eviction{kinds::pod, "default", "job", "eviction"};
  const auto refusal = [&](Seconds timeout) {
    try {
      throttled.within(timeout).create(eviction, Json::object());
    } catch (const ApiError& error) {
      return error;
    }
    return ApiError("the eviction was not refused", 0);
  };
  const ApiError busy = refusal(Seconds(1.9));
  EXPECT_EQ(busy.status, 429);
  EXPECT_FALSE(busy.disruption_budget);
  EXPECT_GE(busy.retry_after, Seconds(1));
  // With time to spare, the client tries again until the server looks at the request.
  const std::jthread ending([] { shell("sleep 0.3; touch /run/kube/uploaded"); });
  EXPECT_EQ(refusal(Seconds(60)).status, 400);
}

TEST_F(Server, AMirrorAnnouncesOnlyWhatItKeeps) {
  std::atomic<int> changes = 0;
  put("kept", "trimmed");
  const Mirror mirror(*client, maps,
                      {.selector = {"group=trimmed"},
                       .trim = [](const Json&) { return Json(); },
                       .on_change = [&] { ++changes; }});
  ASSERT_TRUE(soon([&] { return changes == 1; }));
  put("kept", "trimmed", "2");
  put("kept", "elsewhere");
  EXPECT_TRUE(soon([&] { return mirror.objects().empty() && changes > 1; }));
  EXPECT_EQ(changes, 2);
}

TEST_F(Server, AMirrorSurvivesARestartAndFindsANewKind) {
  std::atomic<int> errors = 0;
  const Ref configs{{"amd.io/v1alpha1", "DeviceConfig", "deviceconfigs"}};
  const Mirror later(*client, configs);
  ASSERT_TRUE(later.wait_until_synced(Deadline::after(Seconds(60))));
  EXPECT_FALSE(later.served());
  put("before", "restart");
  const Mirror mirror(*client, maps,
                      {.selector = {"group=restart"}, .on_error = [&](auto&) { ++errors; }});
  ASSERT_TRUE(soon([&] { return mirror.find("default", "before") != nullptr; }));
  // These changes leave the mirror's version behind what the restarted server remembers.
  put("unseen", "other");
  shell("kubectl create -f deploy/helm/gpuyard/crds; stop_server apiserver");
  EXPECT_ERROR(client->list(maps), Unavailable, "cannot reach the API server");
  shell("start_server apiserver");
  client->remove({kinds::config_map, "default", "before"});
  put("after", "restart");
  EXPECT_TRUE(
      soon([&] { return mirror.find("default", "after") && mirror.objects().size() == 1; }));
  EXPECT_TRUE(soon([&] { return later.served(); }));
  EXPECT_GT(errors, 0);
}

TEST_F(Server, AStopEndsAWatch) {
  std::stop_source source;
  const std::string version = client->for_each(maps, {}, [](auto&) {});
  put("watched", "stop");
  EXPECT_ERROR(
      client->stopped_by(source.get_token())
          .watch(maps, {}, version, Seconds(3000), [&](auto, auto&) { source.request_stop(); }),
      Unavailable, "cancelled");
}

}  // namespace
}  // namespace gpuyard::kube_api
