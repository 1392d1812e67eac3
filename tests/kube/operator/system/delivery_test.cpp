// What the chart renders for clusters that the test bed cannot be.

#include "bed.hpp"
#include "kube/api/yaml.hpp"
#include "kube/operator/objects.hpp"

namespace gpuyard::testing {
namespace {

using kube_operator::at;
using kube_operator::text_at;

std::filesystem::path helm() {
  return tool_directory("kube") / "bin/helm";
}

Outcome render(std::vector<std::string> flags) {
  flags.insert(flags.begin(),
               {helm(), "template", "g", source_directory() / "deploy/helm/gpuyard"});
  return run_program(flags);
}

TEST(Delivery, TheChartFitsTheCluster) {
  NEEDS(exists(helm()), "helm");
  EXPECT_THAT(render({}).err, HasSubstr("set image.repository"));
  EXPECT_THAT(render({"--set=image.repository=r,agent.arg=x"}).err, HasSubstr("arg"));

  const std::string old =
      render({"--set=image.repository=h:1/r,image.tag=7", "--kube-version=1.27.0"}).out;
  EXPECT_THAT(old, HasSubstr("--image=h:1/r:7\""));
  EXPECT_THAT(old, Not(HasSubstr("ValidatingAdmissionPolicy")));
  EXPECT_THAT(old, Not(HasSubstr("SecurityContextConstraints")));
  EXPECT_THAT(old, Not(HasSubstr("openshift-amd-gpu")));
  EXPECT_THAT(old, Not(HasSubstr("machineconfigs")));

  const std::string openshift =
      render({"--set=image.repository=r:v", "--api-versions=security.openshift.io/v1"}).out;
  EXPECT_THAT(openshift, HasSubstr("--image=r:v\""));
  EXPECT_THAT(openshift, HasSubstr("--namespaces=default,kube-amd-gpu,openshift-amd-gpu"));
  EXPECT_THAT(openshift, HasSubstr("kind: SecurityContextConstraints"));
  EXPECT_THAT(openshift, Not(HasSubstr("runAsUser: 65532")));  // OpenShift chooses the user
}

TEST(Delivery, TheBundleGrantsWhatTheChartDoes) {
  NEEDS(exists(helm()), "helm");
  const ScratchDirectory directory;
  const Outcome made =
      run_program({source_directory() / "scripts/olm-bundle", "r@sha256:0", directory.path()});
  ASSERT_EQ(made.status, 0) << made;
  const Json csv =
      kube_api::parse_yaml(directory.read("manifests/gpuyard.clusterserviceversion.yaml"), "CSV")
          .at(0);
  EXPECT_EQ(text_at(csv, "metadata.annotations.containerImage"), "r@sha256:0");
  EXPECT_EQ(
      Json::parse(text_at(csv, "metadata.annotations.alm-examples"), "examples").items().size(),
      2U);
  for (const auto& owned : at(csv, "spec.customresourcedefinitions.owned").items()) {
    EXPECT_TRUE(exists(directory / "manifests" / (text_at(owned, "name") + ".yaml")));
  }
  std::map<std::string, Json> chart_rules;
  for (const auto& manifest :
       kube_api::parse_yaml(render({"--set=image.repository=r"}).out, "chart")) {
    if (text_at(manifest, "kind") != "ClusterRole") continue;
    chart_rules[text_at(manifest, "metadata.name")] = manifest["rules"];
  }
  std::map<std::string, Json> bundle_rules;
  for (const auto& grant : at(csv, "spec.install.spec.clusterPermissions").items()) {
    bundle_rules[text_at(grant, "serviceAccountName")] = grant["rules"];
  }
  EXPECT_EQ(bundle_rules.size(), 2U);
  EXPECT_EQ(bundle_rules, chart_rules);
}

}  // namespace
}  // namespace gpuyard::testing
