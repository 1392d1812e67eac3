#include "fleet/run/rail_test.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "node/discovery.hpp"
#include "prove/rdma/connection.hpp"
#include "prove/rdma/ports.hpp"
#include "prove/workloads/pattern.hpp"

namespace gpuyard::fleet {
namespace {

namespace rdma = proving::rdma;

constexpr Seconds answer_timeout{60};

/// Other pairs share the switches, so the threshold is low. A port at half speed is still below it.
constexpr double least_fraction_of_peak = 0.5;

/// A RailEnd is a queue pair with one block of host memory.
struct RailEnd {
  explicit RailEnd(const std::string& rail)
      : near(rdma::PortName::parse(rail)), port(rdma::PortName::parse(rail)) {}

  rdma::NearPort near;
  std::unique_ptr<rdma::HostBlock> memory = std::make_unique<rdma::HostBlock>();
  std::unique_ptr<rdma::HostBlock> returned = std::make_unique<rdma::HostBlock>();
  rdma::OpenPort port;
  rdma::Block block = port.register_block(memory.get());
  rdma::QueuePair pair{port};
};

/// Sends a question to the receiver. Throws Unavailable if it refuses, is lost or does not answer.
Json ask(transfer::Agent& agent, const transfer::Peer& peer, Json question) {
  try {
    agent.notify(peer, question.set("metadata", to_base64(agent.partial_metadata({}))).dump());
  } catch (const Error& error) {
    throw Unavailable(error.what());
  }
  const auto answers = agent.take_notifications(answer_timeout);
  if (answers.empty()) throw Timeout("the receiving end did not answer");
  Json answer = Json::parse(answers.back().message, "the receiving end's answer");
  if (answer.contains("error")) {
    throw Unavailable("at the receiving end, " + answer.get<std::string>("error"));
  }
  return answer;
}

/// Throws Unavailable if the rail cannot be tested. A failure is in the result.
LinkResult test_rail(transfer::Agent& agent, const transfer::Peer& peer, const Rail& rail,
                     double seconds) {
  RailEnd end(rail.name);
  const rdma::Block returned = end.port.register_block(end.returned.get());
  const Json answer = ask(
      agent, peer, Json::object({{"rail", rail.name}, {"address", to_json(end.pair.address())}}));
  end.pair.connect(from_json<rdma::Address>(answer["address"]));
  const auto remote = from_json<rdma::Block>(answer["block"]);

  // Each sample carries new data, so that one whose bytes went nowhere cannot pass on old ones.
  proving::Pattern pattern{.seed = 0x5241494c};
  proving::write_pattern(end.memory->words, pattern);
  const auto verify_read = [&] {
    proving::verify_pattern(end.returned->words, pattern, "what came back over " + rail.name);
    end.returned->words.fill(0);
  };
  const auto verify_write = [&] {
    end.pair.move(rdma::verbs::rdma_read, returned, remote);
    verify_read();
    ++pattern.seed;
    proving::write_pattern(end.memory->words, pattern);
  };
  LinkResult result{.verdict = Verdict::fail, .rail = rail.name};
  try {
    const double outward =
        median(end.pair.measure(rdma::verbs::rdma_write, end.block, remote, seconds, verify_write));
    end.pair.move(rdma::verbs::rdma_write, end.block, remote);
    result.inward_gb_per_s =
        median(end.pair.measure(rdma::verbs::rdma_read, returned, remote, seconds, verify_read));
    result.outward_gb_per_s = outward;
    result.verdict = Verdict::pass;
    result.detail = format_bytes(rdma::block_bytes) + " were written and read back intact";
    if (rail.peak_gb_per_s) result.threshold = least_fraction_of_peak * *rail.peak_gb_per_s;
  } catch (const Error& error) {
    result.detail = error.what();
    (void)ask(agent, peer, Json::object());  // a transfer also fails if the receiver has died
  }
  return result;
}

LinkResult sum_up(const std::vector<LinkResult>& rails) {
  const auto rank = [](const LinkResult& rail) {
    return std::pair(rail.verdict, -rail.speed().value_or(0));
  };
  const LinkResult& worst = *std::ranges::max_element(rails, {}, rank);
  return {.verdict = worst.verdict,
          .outward_gb_per_s = worst.outward_gb_per_s,
          .inward_gb_per_s = worst.inward_gb_per_s,
          .transport = std::string(verbs_transport),
          .detail = fmt::format("{}: {}", worst.rail, worst.detail),
          .rails = rails};
}

}  // namespace

void describe(JsonFields& field, Rail& rail) {
  field.required("name", rail.name);
  field("peak_gb_per_s", rail.peak_gb_per_s);
}

Reading<std::vector<Rail>> find_rails() {
  const Root root = Root::live();
  Inventory inventory;
  node::discover_nics(root, inventory);
  auto ports = rdma::choose_ports(root, inventory, {}).chosen;
  // The default route's NIC is a rail on a node that has no other.
  if (ports.empty()) ports = rdma::choose_ports(root, inventory, {"all"}).chosen;

  Absence obstacle{Absence::Cause::missing,
                   "the node has no active RDMA port with reliable-connection queue pairs"};
  std::vector<Rail> rails;
  bool any_opens = false;
  for (const rdma::PortName& port : ports) {
    rails.push_back({port.text(), rdma::peak_gb_per_s(inventory, port)});
    try {
      const rdma::OpenPort opened(port);
      const rdma::QueuePair pair(opened);
      any_opens = true;
    } catch (const proving::LeftOut&) {
      rails.pop_back();
    } catch (const Unavailable& error) {
      obstacle.detail = error.what();
    }
  }
  if (!any_opens) return obstacle;
  return rails;
}

Reading<std::vector<Rail>> shared_rails(const std::vector<Rail>& offered) {
  const auto own = find_rails();
  if (!own) return own.absence();
  std::vector<Rail> shared;
  for (const Rail& rail : *own) {
    const auto other = std::ranges::find(offered, rail.name, &Rail::name);
    if (other == offered.end()) continue;
    shared.push_back({rail.name, std::min(rail.peak_gb_per_s, other->peak_gb_per_s)});
  }
  if (!shared.empty()) return shared;
  return Absence{Absence::Cause::missing, "no active RDMA port has the same name on both nodes"};
}

void serve_rails(transfer::Agent& agent, Deadline deadline) {
  std::optional<RailEnd> end;
  while (!deadline.passed()) {
    for (const auto& notification : agent.take_notifications(deadline.remaining())) {
      if (notification.message == end_of_test) return;
      const Json question = Json::parse(notification.message, "the sending end's question");
      Json answer = Json::object();
      try {
        if (question.contains("rail")) {
          RailEnd& opened = end.emplace(question.get<std::string>("rail"));
          opened.pair.connect(from_json<rdma::Address>(question["address"]));
          answer.set("address", to_json(opened.pair.address())).set("block", to_json(opened.block));
        }
      } catch (const Unavailable& error) {
        answer.set("error", error.what());
      }
      agent.notify(agent.add_peer(from_base64(question.get<std::string>("metadata"))),
                   answer.dump());
    }
  }
  throw Timeout("the sending end of the link did not finish in time");
}

LinkResult test_rails(transfer::Agent& agent, const transfer::Peer& peer,
                      const std::vector<Rail>& rails, double seconds,
                      const std::function<void(const LinkResult&)>& report) {
  std::vector<LinkResult> results;
  for (const Rail& rail : rails) {
    try {
      results.push_back(test_rail(agent, peer, rail, seconds));
    } catch (const Unavailable& error) {
      results.push_back({.detail = error.what(), .rail = rail.name});
    }
    if (results.back().verdict == Verdict::fail) report(sum_up(results));
  }
  return sum_up(results);
}

}  // namespace gpuyard::fleet
