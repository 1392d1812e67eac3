#include <fmt/format.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "fleet/run/protocol.hpp"
#include "fleet/run/rail_test.hpp"
#include "gpuyard/transfer/agent.hpp"
#include "prove/workloads/pattern.hpp"

namespace gpuyard::fleet {
namespace {

using namespace transfer;

constexpr std::size_t block_bytes = 16U << 20U;

/// Where the rails are tested, the agent carries only the messages that set them up.
Agent make_agent(const Json& request, bool for_rails) {
  const auto transport =
      for_rails ? std::string(tcp_transport) : request.get<std::string>("transport");
  AgentOptions options{.address = request.get<std::string>("interface"),
                       .on_warning = [](std::string_view) {}};
  if (!transport.empty()) options.transports = {transport};
  return Agent(request.get<std::string>("host"), std::move(options));
}

/// Returns how many TCP segments this network namespace has sent.
std::optional<std::uint64_t> tcp_segments_sent() {
  const std::string text = Root::live().read("/proc/self/net/snmp").value_or("");
  std::vector<std::string_view> names;
  for (const auto line : lines(text)) {
    if (!line.starts_with("Tcp:")) continue;
    const auto values = words(line);
    const auto column =
        static_cast<std::size_t>(std::ranges::find(names, "OutSegs") - names.begin());
    if (column < std::min(names.size(), values.size()))
      return parse_integer<std::uint64_t>(values[column]);
    names = values;
  }
  return std::nullopt;
}

/// UCX falls back to TCP by itself. A segment holds under 64 KiB, so the kernel's count shows that.
/// Other traffic can only add to the count, so one quiet transfer shows the opposite.
bool moves_over_tcp(transfer::Request& write) {
  for (int attempt = 0; attempt < 5; ++attempt) {
    const auto before = tcp_segments_sent();
    write.run();
    const auto after = tcp_segments_sent();
    if (!before || !after || *after - *before < block_bytes >> 16U) return false;
  }
  return true;
}

std::span<std::uint32_t> words_of(const Region& region) {
  return {reinterpret_cast<std::uint32_t*>(region.data()), region.size() / sizeof(std::uint32_t)};
}

double gigabytes_per_second(transfer::Request& request, double seconds) {
  request.run();  // connects, and touches the pages
  std::vector<double> samples;
  for (const Stopwatch all; samples.size() < 3 || all.seconds() < seconds;) {
    const Stopwatch one;
    request.run();
    samples.push_back(1e-9 * block_bytes / one.seconds());
  }
  return median(std::move(samples));
}

LinkResult test_one_path(Agent& agent, const Peer& peer, double seconds) {
  const Region sent = agent.allocate(block_bytes);
  const Region returned = agent.allocate(block_bytes);
  const proving::Pattern pattern{.seed = 0x4c494e4b};
  proving::write_pattern(words_of(sent), pattern);
  const Descriptor remote = peer.regions().at(0);

  LinkResult result{.verdict = Verdict::pass};
  try {
    transfer::Request write = agent.request(Operation::write, sent.descriptor(), peer, remote);
    transfer::Request read = agent.request(Operation::read, returned.descriptor(), peer, remote);
    result.transport = write.route().transport;
    const double outward = gigabytes_per_second(write, seconds);
    const double inward = gigabytes_per_second(read, seconds);
    proving::verify_pattern(words_of(returned), pattern, "what came back");
    if (result.transport == "ucx" && moves_over_tcp(write))
      result.transport = ucx_over_tcp_transport;
    result.outward_gb_per_s = outward;
    result.inward_gb_per_s = inward;
    result.detail = format_bytes(block_bytes) + " were written and read back intact";
  } catch (const Error& error) {
    result.verdict = Verdict::fail;
    result.detail = error.what();
  }
  return result;
}

}  // namespace

void receive_link_test(const Json& request, const std::function<void(const Json&)>& invite) {
  const auto transport = request.get<std::string>("transport");
  Reading<std::vector<Rail>> rails;
  if (transport.empty() || transport == verbs_transport) rails = find_rails();
  if (transport == verbs_transport && !rails) throw Unavailable(rails.absence().detail);

  Agent agent = make_agent(request, rails.has_value());
  const Region block = agent.allocate(block_bytes);
  invite(Json::object(
      {{"invitation", to_base64(agent.metadata())}, {"rails", to_json(rails.value_or({}))}}));
  serve_rails(agent, Deadline::after(Seconds(request.get<double>("patience_seconds"))));
}

void run_link_test(const Json& request, const std::function<void(const LinkResult&)>& report) {
  const auto offered = from_json<std::vector<Rail>>(request["rails"]);
  Agent agent = make_agent(request, !offered.empty());
  const Peer peer = agent.add_peer(from_base64(request.get<std::string>("invitation")));
  const auto seconds = request.get<double>("seconds");

  Reading<std::vector<Rail>> rails;
  if (!offered.empty()) rails = shared_rails(offered);
  if (rails) {
    report(test_rails(agent, peer, *rails, seconds, report));
  } else if (request["transport"] == Json(verbs_transport)) {
    report({.transport = std::string(verbs_transport), .detail = rails.absence().detail});
  } else {
    const LinkResult result = test_one_path(agent, peer, seconds);
    report(result);
    if (result.verdict == Verdict::fail) return;
  }
  try {
    agent.notify(peer, std::string(end_of_test));
  } catch (const PeerLost&) {
    return;  // the receiver may exit before it has confirmed the notification
  }
}

}  // namespace gpuyard::fleet
