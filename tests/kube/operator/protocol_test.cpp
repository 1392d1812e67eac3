#include "fixtures.hpp"
#include "kube/common/node_protocol.hpp"

namespace gpuyard::kube {
namespace {

TEST(NodeProtocol, AMessageReadsBackAsItWasWritten) {
  Annotations node;
  const std::vector<CardModes> cards{{"0000:05:00.0", "cpx", "nps4"}, {"0000:06:00.0", "", ""}};
  write_message(node, PartitionRequest{"7", cards, true});
  write_message(node, PartitionResult{"7", PartitionResult::Outcome::reload_needed, "why"});
  write_message(node, TestResult{"8", Verdict::fail, "replace", "ECC", "/r"});
  const auto request = read_message<PartitionRequest>(node).value_or(PartitionRequest{});
  EXPECT_EQ(request.cards, cards);
  EXPECT_TRUE(request.may_reload_driver);
  EXPECT_EQ(node[PartitionResult::annotation],
            R"({"id":"7","outcome":"reload-needed","message":"why"})");
  EXPECT_EQ(read_message<TestResult>(node).value_or(TestResult{}).verdict, Verdict::fail);
}

TEST(NodeProtocol, AMalformedMessageIsNoAnswer) {
  for (const char* text : {"", "pass", "[]", R"({"id": "1"})", R"({"id": "1", "verdict": "ok"})"}) {
    EXPECT_FALSE(read_message<TestResult>({{TestResult::annotation, text}})) << text;
  }
}

}  // namespace
}  // namespace gpuyard::kube
